"""A job of the kind `score`: a `@scorer` scores one answer of an eval."""

from functools import partial
from typing import Any

from taskhand._store.jobs import lifecycle
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.run.run import Run

TIMEOUT_SECONDS = 300


async def perform(run: Run) -> None:
    asked = run.job.input
    name = asked["scorer"]
    if name not in run.host.project.scorers:
        raise run.missing_code(f'scorer "{name}"')
    function = run.host.project.scorers[name].function
    await run.begin_step("score", "tool", name, {key: asked[key] for key in ("output", "expected")})
    try:
        call = partial(function, asked["output"], asked["expected"], asked["row"])
        score = _checked(await user_code.call(call, {}, timeout_seconds=TIMEOUT_SECONDS))
    except Exception as error:
        failure = user_code.describe(error, function)
        run.journal.finish("score", "failed", error=failure)
        message = f'The scorer "{name}" failed: {failure["message"]}'
        raise TaskhandError(message, code="scorer_failed") from error
    run.journal.finish("score", "succeeded", output=score)
    await run.journal.commit(partial(lifecycle.succeed, output=score))


def _checked(score: Any) -> float:
    # By `__float__`, since NumPy's truth values and `Decimal` are no `numbers.Real`.
    if not (hasattr(score, "__float__") and 0 <= float(score) <= 1):
        raise TaskhandError(f"it must return a number from 0 to 1, not {score!r:.100}")
    return float(score)
