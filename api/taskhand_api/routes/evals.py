"""/v1/evals. An eval is a batch, so /v1/batches pauses, resumes, cancels, retries and deletes it."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from taskhand import _datasets as datasets
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.batches import Batch
from taskhand._core.schemas.evals import Eval
from taskhand._core.schemas.jobs import Page
from taskhand._store.batches import reading, trials
from taskhand._store.db.tables.batches import BatchRow
from taskhand._store.reports import evals
from taskhand.errors import NotFoundError
from taskhand_api.access import routing
from taskhand_api.access.auth import Caller, Reader, Submitter
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, IdempotencyKey, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import batch_intake, eval_intake
from taskhand_api.routes import batches
from taskhand_api.services import Api, Services

router = routing.router("/v1/evals", "evals")


@router.post("", status_code=202, response_model=Eval, openapi_extra={"requestBody": batches.FILE_BODY})
async def submit_eval(
    api: Api,
    caller: Submitter,
    request: Request,
    options: Annotated[eval_intake.EvalOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Score each agent, on each model, on every row of a file."""
    work = await eval_intake.work_of(api, caller, options)
    batch, attached = await batch_intake.accept(api, caller, request, work, idempotency_key)
    return Json(await _report(api, batch, attached=attached), 202, {"Location": f"/v1/evals/{batch.id}"})


@router.get("", response_model=Page[Batch])
async def list_evals(
    api: Api, caller: Reader, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """Their batches, newest first."""
    found, more = await api.store.read(
        reading.page, status=None, agents=caller.agents, before=cursor, limit=limit, only_evals=True
    )
    return page(await api.store.read(reading.documents, api.store.dialect, found), limit, more=more)


@router.get("/{eval_id}", response_model=Eval)
async def get_eval(api: Api, caller: Reader, eval_id: str) -> Response:
    """Its report, on the rows scored so far. To follow its progress, ask for its batch."""
    return Json(await _report(api, await _find(api, caller, eval_id)))


@router.get("/{eval_id}/results", response_class=StreamingResponse, responses=batches.RESULT_FILES)
async def get_eval_results(
    api: Api,
    caller: Reader,
    eval_id: str,
    format: datasets.ResultFormat = "csv",
    status: batches.Statuses = None,
) -> Response:
    """A line for each run of a variant on a row, with its score."""
    await _find(api, caller, eval_id)
    return await batches.get_batch_results(api, caller, eval_id, format, status)


async def _find(api: Services, caller: Caller, eval_id: str) -> BatchRow:
    try:
        if (batch := await batches.find(api, caller, eval_id)).plan is not None:
            return batch
    except NotFoundError:
        pass
    raise NotFoundError(f'There is no eval "{eval_id}".', code="unknown_eval")


async def _report(api: Services, batch: BatchRow, *, attached: bool = False) -> JsonObject:
    plan = trials.plan_of(batch)
    assert plan is not None
    specs = [await api.catalog.pinned(variant.spec_hash) for variant in plan.variants]
    progress = Batch.model_validate(await batches.document(api, batch) | {"attached": attached})
    return (await asyncio.to_thread(evals.report, api.store, progress, plan, specs)).model_dump(mode="json")
