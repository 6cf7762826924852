"""Acting on live work, for the HTTP routes and the WebSocket alike."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from taskhand._core import validation
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._store import Transaction, conversations, jobs, lifecycle
from taskhand._store.submission import PRIORITIES, NewJob
from taskhand._store.tables.conversations import ConversationRow
from taskhand._store.tables.jobs import JobRow
from taskhand.errors import ForbiddenError, InvalidInputError, NotFoundError, TaskhandError, UnavailableError
from taskhand_api import intake
from taskhand_api.auth import Caller
from taskhand_api.services import Services

ACTION_START_SECONDS = 30
"""How long an action may wait for a worker, beyond its own time limit."""


async def find_job(api: Services, caller: Caller, job_id: str) -> JobRow:
    job = await api.store.read(jobs.get, job_id)
    await _require_job(api, caller, job)
    return job


async def _require_job(api: Services, caller: Caller, job: JobRow) -> None:
    """A child is seen by whoever may see its root."""
    while caller.agents is not None and job.parent_id is not None:
        job = await api.store.read(jobs.get, job.parent_id)
    caller.require_access(job.agent, job.conversation_id)


async def change_job(
    api: Services, caller: Caller, job_id: str, change: Callable[[Transaction, JobRow], object]
) -> JobRow:
    """Apply a change under the job's lock, and give the job as that left it."""
    job = await find_job(api, caller, job_id)

    def apply(tx: Transaction) -> JsonObject:
        change(tx, tx.job(job_id))
        return dict(vars(tx.job(job_id)))

    vars(job).update(await api.store.write(apply, job_id=job_id))
    return job


async def find_conversation(
    api: Services, caller: Caller, conversation_id: str, agent: str | None = None
) -> tuple[ConversationRow | None, AgentSpec | None]:
    """The conversation, if it exists yet, and its agent: that of its latest job, else the one named."""
    conversation = await api.store.read(conversations.find, conversation_id)
    name = stored = conversation.agent if conversation else None
    if conversation is None or not conversation.turns:
        name = (caller.grant.agent if caller.grant else agent) or name
    caller.require_access(stored, conversation_id)
    caller.require_access(name, conversation_id)
    if name is None:
        return conversation, None
    if conversation and conversation.spec_hash and name == stored and name not in await api.catalog.agents():
        return conversation, await api.catalog.pinned(conversation.spec_hash)  # the agent has been removed
    return conversation, await api.catalog.current(name)


async def run_action(
    api: Services,
    caller: Caller,
    conversation_id: str,
    name: str,
    arguments: JsonObject,
    agent: str | None = None,
) -> Any:
    """An action is a job that takes no turn."""
    if caller.grant is not None and name not in caller.grant.actions:
        raise ForbiddenError(f'This token was not minted with the action "{name}".')
    _, spec = await find_conversation(api, caller, conversation_id, agent)
    if spec is None:
        raise NotFoundError(
            "The conversation has no agent yet. Add ?agent=NAME.", code="unknown_conversation"
        )
    actions = {action.name: action for action in spec.actions}
    if name not in actions:
        message = f'"{spec.name}" has no action "{name}".{did_you_mean(name, actions)}'
        raise NotFoundError(message, code="unknown_action")
    if fault := validation.violation(actions[name].parameters, arguments):
        raise InvalidInputError(f"Invalid arguments: {fault}", code="invalid_arguments")
    new = NewJob(
        spec=spec,
        kind="action",
        input={"name": name, "arguments": arguments},
        conversation_id=conversation_id,
        key_name=caller.name,
    )
    return await call_on_worker(api, caller, new, actions[name].timeout_seconds + ACTION_START_SECONDS)


async def call_on_worker(api: Services, caller: Caller, new: NewJob, seconds: float) -> Any:
    """Run a job that someone is waiting for, ahead of others, and give its output."""
    urgent = dataclasses.replace(new, priority=PRIORITIES["critical"], expires_at=time.time() + seconds + 60)
    job = await intake.wait_for_end(
        api, await intake.commit(api, caller, urgent), ACTION_START_SECONDS, just_read=True
    )
    if job.started_at is not None:
        job = await intake.wait_for_end(api, job, seconds - ACTION_START_SECONDS)
    if job.finished_at is None and job.started_at is not None and api.hub.closing:
        # Not a 503, which would invite a second call of something that may yet take effect.
        message = f"The API is stopping, and the call goes on without it. See GET /v1/jobs/{job.id}."
        raise _failure(message, "still_running", 409, job)
    if job.finished_at is None:
        job = await change_job(api, caller, job.id, lifecycle.cancel)
    if job.status == "succeeded":
        return job.output
    if job.started_at is None:
        raise UnavailableError(f'No worker took it from the queue "{job.queue}".', code="no_worker")
    raise _failure(job.error_message or "", job.error_code, 422, job)


def _failure(message: str, code: str | None, status: int, job: JobRow) -> TaskhandError:
    failure = TaskhandError(message, code=code, job_id=job.id)
    failure.status = status
    return failure
