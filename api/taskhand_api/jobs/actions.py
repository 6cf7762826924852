"""Running an agent's `@action` for a caller who waits: a job that takes no turn, and goes ahead of others."""

import time
from typing import Any

from taskhand._core import validation
from taskhand._core.jsonio import JsonObject
from taskhand._core.spelling import did_you_mean
from taskhand._store.db import scope
from taskhand._store.db.tables.jobs import PRIORITIES, WholeJob
from taskhand._store.jobs import lifecycle
from taskhand._store.jobs.submission import NewJob
from taskhand.errors import (
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    TaskhandError,
    UnavailableError,
)
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import control, intake
from taskhand_api.services import Services

START_SECONDS = 30
"""How long an action may wait for a worker, beyond its own time limit."""


class _ActionFailedError(TaskhandError):
    status = 422


async def run(
    api: Services, caller: Caller, conversation_id: str, name: str, arguments: JsonObject, agent: str | None
) -> Any:
    if caller.grant is not None and name not in caller.grant.actions:
        raise ForbiddenError(f'This token was not minted with the action "{name}".')
    _, spec = await control.find_conversation(api, caller, conversation_id, agent)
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
    seconds = actions[name].timeout_seconds
    new = NewJob(
        spec=spec,
        tenant=caller.tenant,
        kind="action",
        input={"name": name, "arguments": arguments},
        conversation_id=conversation_id,
        priority=PRIORITIES["critical"],
        expires_at=time.time() + START_SECONDS + seconds + 60,  # should this process die first
        key_name=caller.name,
    )
    return await _result(api, caller, await intake.commit(api, caller, new), seconds)


async def _result(api: Services, caller: Caller, job: WholeJob, seconds: float) -> Any:
    job = await api.wait_for_end(job, START_SECONDS, just_read=True)
    if job.started_at is not None:
        job = await api.wait_for_end(job, seconds)
        if job.finished_at is None and api.hub.closing:
            # Not a 503, which would invite a second call of something that may yet take effect.
            message = f"The API is stopping, and the call goes on without it. See GET /v1/jobs/{job.id}."
            raise ConflictError(message, code="server_stopping", job_id=job.id)
    if job.finished_at is None:
        job = await control.change_job(api, caller, job.id, lifecycle.cancel)
    if job.status == "succeeded":
        return job.output
    if job.started_at is None:
        raise UnavailableError(f'No worker took it from the queue "{job.queue}".', code="no_worker")
    why = scope.told(job.error_message, job.error_code)
    raise _ActionFailedError(why or "", code=job.error_code, job_id=job.id)
