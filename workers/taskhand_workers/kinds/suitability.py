"""A job of the kind `suitability`: an agent's own function scores a request that is being routed."""

import logging
from functools import partial
from numbers import Real

from taskhand._store.jobs import lifecycle
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.run.run import Run

log = logging.getLogger(__name__)


async def perform(run: Run) -> None:
    function, asked = run.agent.suitability, run.job.input
    if function is None:
        raise TaskhandError("This worker lacks the agent's suitability function.", code="missing_code")
    try:
        call = partial(function, asked["job"], asked["score"])
        score = await user_code.call(call, {}, timeout_seconds=run.seconds_left)
        if not (isinstance(score, Real) and 0 <= float(score) <= 1):
            raise ValueError(f"it must return a number from 0 to 1, not {score!r}")
    except Exception as error:
        log.exception('The suitability function of "%s" failed.', run.job.agent)
        raise TaskhandError(
            "The suitability function failed; see the worker's log.", code="tool_error"
        ) from error
    await run.journal.commit(partial(lifecycle.succeed, output=float(score)))
