"""An agent that is a Python function."""

import asyncio
from functools import partial
from typing import Any

from taskhand._core import validation
from taskhand._core.jobs import step_keys
from taskhand._tools import outside_a_step
from taskhand._workflow import Workflow
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.kinds.agent import succeed
from taskhand_workers.models.exchange import ModelError
from taskhand_workers.run.run import Run
from taskhand_workers.strategies import prompts
from taskhand_workers.workflows import client, functions
from taskhand_workers.workflows.context import WorkflowContext
from taskhand_workers.workflows.record import causes
from taskhand_workers.workflows.scheduler import Scheduler
from taskhand_workers.workflows.state import StateView


async def perform(run: Run) -> None:
    workflow = run.agent.workflow
    if workflow is None:
        raise run.missing_code(f'workflow "{run.spec.name}"')
    input = await prompts.read_input(run)
    arguments = workflow.arguments(input)
    state = await StateView.load(run)
    prompts.record_request(run, input)
    await client.load_for(workflow.function)
    scheduler = Scheduler(run)
    context = WorkflowContext(run, scheduler, state, await run.history())
    ended = await scheduler.run(_body(workflow, context, arguments))
    if ended.cancelled():
        raise TaskhandError("The workflow raised CancelledError.", code="workflow_error")
    if (error := ended.exception()) is not None:
        raise _failure(run, workflow, scheduler, error)
    context.require_all_awaited()
    output = run.secrets.blank(functions.stored_result(workflow.shape, ended.result()))
    if run.host.rehearses:
        scheduler.record.require_same_output(output)
    if (schema := run.job.options.output_schema) and (fault := validation.violation(schema, output)):
        raise TaskhandError(
            f"The result does not fit the job's output_schema: {fault}", code="invalid_output"
        )
    await run.journal.commit(partial(succeed, output=output, in_history=False))


async def _body(workflow: Workflow, context: WorkflowContext, arguments: dict[str, Any]) -> Any:
    outside_a_step.set(True)
    if workflow.shape.context_parameter is not None:
        arguments = arguments | {workflow.shape.context_parameter: context}
    if workflow.shape.is_async:
        return await workflow.function(**arguments)
    return await asyncio.to_thread(workflow.function, **arguments)


def _failure(run: Run, workflow: Workflow, scheduler: Scheduler, error: BaseException) -> TaskhandError:
    """The traceback goes on a step of its own, for the operator."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    described = user_code.describe(error, workflow.function)
    if (step := scheduler.record.step_that_raised(error)) is not None and step.error is not None:
        described["message"] = step.error["message"]  # which knows whose code raised it
        if described["message"].isidentifier():
            described["message"] += f' in the step "{step.name}"'
    elif isinstance(error, AttributeError) and scheduler.record.step_that_raised(error.obj):
        described["message"] += (
            ". An exception that leaves a step keeps only its JSON attributes: catch it inside the step."
        )
    if not isinstance(error, TaskhandError):
        described["code"] = "workflow_error"
        # The SDK and the framework have each wrapped it in an error of their own.
        if cause := next((one for one in causes(error) if isinstance(one, ModelError)), None):
            described |= {"code": cause.code, "message": cause.message}
    key = step_keys.of_attempt(run.job.attempt, "error")
    run.journal.failed(key, "workflow", run.spec.name, None, described)
    return TaskhandError(described["message"], code=described["code"])
