"""A call of one of an agent's actions."""

from functools import partial

from taskhand._store.jobs import lifecycle
from taskhand.errors import TaskhandError
from taskhand_workers.run.run import Run
from taskhand_workers.steps.tool import call_tool


async def perform(run: Run) -> None:
    offered = {action.name: action for action in run.spec.actions}
    step = await call_tool(run, "action", run.job.input["name"], run.job.input["arguments"], offered=offered)
    if step.status != "succeeded":
        raise TaskhandError(step.failure["message"], code=step.failure["code"])
    await run.journal.commit(partial(lifecycle.succeed, output=step.output))
