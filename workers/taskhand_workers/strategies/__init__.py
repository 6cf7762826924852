"""Strategies: what a job does, written as plain code over journaled steps.

A strategy runs again from its start at every resume, so all that it reads must come through the journal.
"""

from functools import partial

from taskhand.errors import TaskhandError
from taskhand.store import runs
from taskhand_workers import prompts
from taskhand_workers.run import Run
from taskhand_workers.steps.model import was_steered
from taskhand_workers.steps.tool import call_tool
from taskhand_workers.strategies import tools


async def perform(run: Run) -> None:
    """Take the job to its success. Raises `TaskhandError` to fail it, and `Suspend`."""
    if run.job.kind == "action":
        return await _perform_action(run)
    thread = await tools.open_thread(run, await prompts.read_input(run))
    while True:
        output = await tools.tool_loop(thread)
        # Finishing is a step: it ends the job, or finds steering that the model has yet to see.
        if not was_steered(thread) and await run.journal.commit(partial(runs.succeed, output=output)):
            return None


async def _perform_action(run: Run) -> None:
    offered = {action.name: action for action in run.spec.actions}
    step = await call_tool(run, "action", run.job.input["name"], run.job.input["arguments"], offered=offered)
    if step.status != "succeeded":
        raise TaskhandError(step.error["message"], code=step.error["code"])
    await run.journal.commit(partial(runs.succeed, output=step.output))
