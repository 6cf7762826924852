"""Strategies: what a job does, written as plain code over journaled steps.

A strategy runs again from its start at every resume, so all that it reads must come through the journal.
Each is a module with `drafts(run, brief)`; what belongs to every agent happens here, around it.
"""

from contextlib import aclosing
from functools import cache, partial
from importlib import import_module
from itertools import count
from types import ModuleType
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jsonio import Message
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import runs
from taskhand._store.records import inbox, messages
from taskhand.errors import TaskhandError
from taskhand_workers.kinds import delivery, suitability
from taskhand_workers.run.run import Run
from taskhand_workers.steps.tool import call_tool
from taskhand_workers.strategies import steering
from taskhand_workers.strategies.brief import Draft, Drafts, hands_off, prepare


async def perform(run: Run) -> None:
    """Take the job to its success. Raises `TaskhandError` to fail it, and `Suspend`."""
    if run.job.kind == "action":
        return await _perform_action(run)
    if run.job.kind == "suitability":
        return await suitability.perform(run)
    await delivery.check(run)
    brief = await prepare(run)
    steering.inherit(run)
    is_split = run.spec.chunking is not None and run.job.options.chunk is None
    drafts: Drafts = _strategy("mapping" if is_split else run.spec.strategy).drafts(run, brief)
    async with aclosing(drafts):
        for number in count():
            draft = await anext(drafts)
            output = draft.output if is_split else delivery.compiled(run, brief, draft)
            if await _conclude(run, f"draft:{number}", draft, output):
                break
    return None


@cache
def _strategy(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


async def _conclude(run: Run, key: str, draft: Draft, output: Any) -> bool:
    """Finishing is a step: it ends the job, or records steering that the model has yet to see."""
    journal, prefix = run.journal, f"{key}/steer"
    if steering.hear(run, prefix, {}):
        return False
    if delivery.is_needed(run):
        # Look first, so that no handoff is paid for on a draft that is already out of date.
        if steering.hear(
            run, prefix, await journal.commit(partial(inbox.take, prefix=prefix, in_history=True))
        ):
            return False
        output = await delivery.deliver(run, key, output)
    in_history = draft.in_history and not hands_off(run)
    taken = await journal.commit(partial(_succeed, output=output, in_history=in_history, prefix=prefix))
    return not steering.hear(run, prefix, taken)


def _succeed(
    tx: Transaction, job: JobRow, *, output: Any, in_history: bool, prefix: str
) -> dict[str, Message]:
    if taken := inbox.take(tx, job, prefix, in_history=True):
        return taken
    if not in_history and job.turn is not None:
        answer = {"role": "assistant", "content": jsonio.as_text(output)}
        messages.add(tx, job, key="answer", body=answer, in_history=True)
    runs.succeed(tx, job, output)
    return {}


async def _perform_action(run: Run) -> None:
    offered = {action.name: action for action in run.spec.actions}
    step = await call_tool(run, "action", run.job.input["name"], run.job.input["arguments"], offered=offered)
    if step.status != "succeeded":
        raise TaskhandError(step.failure["message"], code=step.failure["code"])
    await run.journal.commit(partial(runs.succeed, output=step.output))
