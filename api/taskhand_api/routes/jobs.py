"""/v1/jobs"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Query, Response

from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import (
    ForkRequest,
    Job,
    JobRequest,
    Page,
    RetryRequest,
    Status,
    SteerRequest,
    Step,
)
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import forks, lifecycle, limits, reading, retries
from taskhand._store.records import inbox
from taskhand._store.records.documents import question_document
from taskhand._store.reports import transcripts
from taskhand.errors import UnavailableError
from taskhand_api.access import routing
from taskhand_api.access.auth import Caller, ChatReader, ChatSubmitter, Reader, Submitter
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, IdempotencyKey, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import batch_intake, control, intake, questions
from taskhand_api.jobs.filters import WantedJobs
from taskhand_api.services import Api, Services

MAX_WAIT_SECONDS = 300

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job to end.")]
Until = Annotated[Literal["end", "question"], Query(description="Whether an open question ends `wait` too.")]

router = routing.router("/v1/jobs", "jobs")


@router.post(
    "", status_code=202, response_model=Job, responses={200: {"model": Job, "description": "It has ended."}}
)
async def submit_job(
    api: Api,
    caller: ChatSubmitter,
    request: JobRequest,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Accept a job. From the answer on, it survives any crash.

    If a question is open in its conversation, the input answers that, and this gives the job that asked.
    `wait` also ends at a question.
    """
    job = await intake.accept(api, caller, request, idempotency_key)
    job = await api.wait_for_end(job, wait, just_read=idempotency_key is None, or_question=True)
    status = 200 if wait and job.finished_at is not None else 202
    return Json(await _with_question(api, caller, job), status, {"Location": f"/v1/jobs/{job.id}"})


@router.get("", response_model=Page[Job])
async def list_jobs(
    api: Api,
    caller: ChatReader,
    wanted: WantedJobs,
    status: Status | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Newest first, sub-agents' jobs included."""
    wanted = replace(wanted, equal={**wanted.equal, "status": status})
    found, more = await api.store.read(reading.page, api.store.dialect, wanted, before=cursor, limit=limit)
    shown = [control.shown_to(caller, job) for job in await control.as_they_stand(api, found)]
    return page(shown, limit, more=more)


@router.get("/{job_id}", response_model=Job)
async def get_job(
    api: Api, caller: ChatReader, job_id: str, wait: Wait = 0, until: Until = "end"
) -> Response:
    """The job as it stands; with `wait`, once it has ended or that time is up."""
    job = await control.find_job(api, caller, job_id)
    job = await api.wait_for_end(job, wait, or_question=until == "question")
    more: JsonObject = {}
    with suppress(UnavailableError):  # a wait outlasts an outage, so its answer must too
        [job] = await control.as_they_stand(api, [job])
        if job.unread or job.status in ("failed", "cancelled"):
            more["unread_messages"] = await api.store.read(inbox.unseen, job)
    return Json(await _with_question(api, caller, job) | more)


async def _with_question(api: Services, caller: Caller, job: WholeJob) -> JsonObject:
    question = await api.question_of(job)
    return control.shown_to(caller, job) | {"question": question and question_document(question)}


@router.get("/{job_id}/steps", response_model=Page[Step])
async def list_steps(
    api: Api,
    caller: Reader,
    job_id: str,
    requests: Annotated[bool, Query(description="Give each model step's whole request.")] = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """In the order in which they began. A model step's `input` has the messages that are new in it."""
    job, spec = await _job_and_spec(api, caller, job_id)
    found, more = await api.store.read(transcripts.page, job, spec, cursor, limit, whole_requests=requests)
    return page(found, limit, "key", more=more)


@router.get("/{job_id}/steps/{key:path}", response_model=Step)
async def get_step(api: Api, caller: Reader, job_id: str, key: str) -> Response:
    """A model step's `input` is its whole request."""
    job, spec = await _job_and_spec(api, caller, job_id)
    return Json(await api.store.read(transcripts.get, job, spec, key))


async def _job_and_spec(api: Services, caller: Caller, job_id: str) -> tuple[WholeJob, AgentSpec]:
    job = await control.find_job(api, caller, job_id)
    return job, (await api.catalog.pinned(job.spec_hash)).with_overrides(job.options.overrides)


@router.post("/{job_id}/cancel", response_model=Job)
async def cancel_job(api: Api, caller: ChatSubmitter, job_id: str) -> Response:
    """Cancel the job and its descendants. One that has ended is given back unchanged."""
    return Json(control.shown_to(caller, await control.change_job(api, caller, job_id, lifecycle.cancel)))


@router.post("/{job_id}/retry", status_code=202, response_model=Job)
async def retry_job(api: Api, caller: Submitter, job_id: str, asked: RetryRequest | None = None) -> Response:
    """Continue a failed job from its last good step."""
    asked = asked or RetryRequest.model_validate({})
    job = await control.find_job(api, caller, job_id)
    if not caller.is_operator:
        limits.check_retry(await api.catalog.pinned(job.spec_hash), job, asked)
    if job.batch_id is not None:
        job = await batch_intake.retry_row(api, job, asked)
    else:
        job = await control.change_job(api, caller, job_id, partial(retries.retry, limits=asked))
    return Json(control.shown_to(caller, job), 202)


@router.post("/{job_id}/messages", status_code=202, response_model=Job)
async def steer_job(
    api: Api,
    caller: ChatSubmitter,
    job_id: str,
    request: SteerRequest,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Send a live job a message, which answers its open question, or else its model sees next."""
    job = await questions.steer(api, caller, job_id, request.content, idempotency_key)
    return Json(control.shown_to(caller, job), 202)


@router.post("/{job_id}/fork", status_code=202, response_model=Job)
async def fork_job(
    api: Api, caller: Submitter, job_id: str, request: ForkRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """A new job, in a new conversation, that keeps the steps before `from_step`. It also needs `read`."""
    caller.require("read")
    source = await control.find_job(api, caller, job_id)
    caller.require_access(source.agent)
    if not caller.is_operator:
        limits.check_models(request.model)

    async def make(**once: Any) -> WholeJob:
        plan = await api.store.read(forks.plan, source, await api.catalog.pinned(source.spec_hash), request)
        await api.caps.require_money(source.tenant)
        await api.backlog.require_room(source.tenant)
        plan = replace(plan, job=replace(plan.job, **once))
        return await api.store.write(partial(forks.create, plan=plan, key_name=caller.name))

    body = [source.id, request.model_dump(mode="json", exclude_defaults=True)]
    job = await (intake.once(api, caller, idempotency_key, body, make) if idempotency_key else make())
    return Json(control.shown_to(caller, job), 202, {"Location": f"/v1/jobs/{job.id}"})
