"""Forking a job."""

from functools import partial

from fastapi import Response

from taskhand._core.schemas import ForkRequest, Job
from taskhand._store import forks
from taskhand._store.documents import job_document
from taskhand_api import bodies, control, intake
from taskhand_api.auth import Submitter
from taskhand_api.responses import Json
from taskhand_api.services import Api

router = bodies.router("/v1/jobs", "jobs")


@router.post("/{job_id}/fork", status_code=202, response_model=Job)
async def fork_job(api: Api, caller: Submitter, job_id: str, request: ForkRequest) -> Response:
    """A new job, in a new conversation, that keeps the steps before `from_step` and goes on from there."""
    caller.require("read")
    source = await control.find_job(api, caller, job_id)
    caller.require_access(source.agent)
    plan = await api.store.read(forks.plan, source, await api.catalog.pinned(source.spec_hash), request)
    await intake.require_room(api)
    job = await api.store.write(partial(forks.create, plan=plan, key_name=caller.name))
    return Json(job_document(job), 202, {"Location": f"/v1/jobs/{job.id}"})
