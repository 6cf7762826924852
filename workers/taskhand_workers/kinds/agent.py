"""What every agent does around its strategy: read the request, hear steering, and deliver the result."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from itertools import count
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jobs import step_keys
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import lifecycle
from taskhand._store.records import messages
from taskhand_workers.kinds import delivery
from taskhand_workers.run.run import Run
from taskhand_workers.steps import steering
from taskhand_workers.strategies.brief import Brief, Draft, Drafts, prepare


async def perform(strategy: Callable[[Run, Brief], Drafts], run: Run) -> None:
    await delivery.check(run)
    brief = await prepare(run)
    steering.inherit(run)
    async with aclosing(strategy(run, brief)) as drafts:
        for number in count():
            draft = await anext(drafts)
            if await _conclude(run, step_keys.draft(number), draft, delivery.compiled(run, brief, draft)):
                break


async def _conclude(run: Run, key: str, draft: Draft, output: Any) -> bool:
    """Finishing is a step: it ends the job, or records steering that the model has yet to see."""
    if steering.hear(run, key):
        return False
    if delivery.is_needed(run):
        # Look first, so that no handoff is paid for on a draft that is already out of date.
        if await steering.take(run, key):
            return False
        output = await delivery.deliver(run, key, output)
    in_history = draft.in_history and not run.hands_off
    return not await steering.take(run, key, otherwise=partial(succeed, output=output, in_history=in_history))


def succeed(tx: Transaction, job: JobRow, *, output: Any, in_history: bool) -> None:
    if job.turn is not None and not in_history:
        answer = {"role": "assistant", "content": jsonio.as_text(output)}
        messages.add(tx, job, key="answer", body=answer, in_history=True)
    lifecycle.succeed(tx, job, output)
