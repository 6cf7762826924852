"""/v1/batches"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from taskhand import _datasets as datasets
from taskhand._core import jsonio
from taskhand._core.evals.plan import Plan
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.batches import (
    Batch,
    BatchPreview,
    BatchStatus,
    BudgetRequest,
    Delimiter,
    ResumeRequest,
    RowResult,
    RowStatus,
)
from taskhand._core.schemas.jobs import Page
from taskhand._core.spec import AgentSpec, differ_only_in_code
from taskhand._store import Store
from taskhand._store.batches import control, feeding, loading, reading, trials
from taskhand._store.db import scope
from taskhand._store.db.tables.batches import BatchRow, ItemRow
from taskhand._store.records import budgets
from taskhand.errors import ConflictError
from taskhand_api.access import routing
from taskhand_api.access.auth import AdminOrTenant, Caller, Reader, Submitter
from taskhand_api.http import bodies
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Filter, IdempotencyKey, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import batch_intake
from taskhand_api.services import Api, Services

FILE_BODY = {"required": True, "content": bodies.AS_BYTES | bodies.AS_FORM}
RESULT_FILES: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            media_type: {"schema": bodies.BINARY_SCHEMA} for media_type in datasets.MEDIA_TYPES.values()
        }
    }
}

Statuses = Annotated[list[RowStatus] | None, Query(description="Only these rows; repeatable.")]

router = routing.router("/v1/batches", "batches")


@router.post("", status_code=202, response_model=Batch, openapi_extra={"requestBody": FILE_BODY})
async def submit_batch(
    api: Api,
    caller: Submitter,
    request: Request,
    options: Annotated[batch_intake.BatchOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Run an agent on every row of a file. The answer comes once all rows are checked and stored."""
    work = await batch_intake.work_of(api, caller, options)
    batch, attached = await batch_intake.accept(api, caller, request, work, idempotency_key)
    changed = attached and await _agent_changed(api, batch)
    shown = await document(api, batch) | {"attached": attached, "agent_changed": changed}
    return Json(shown, 202, {"Location": f"/v1/batches/{batch.id}"})


@router.post("/preview", response_model=BatchPreview, openapi_extra={"requestBody": FILE_BODY})
async def preview_batch(
    api: Api, caller: Submitter, request: Request, options: Annotated[batch_intake.BatchOptions, Query()]
) -> Response:
    """Read a file as an upload would, and neither store nor run it."""
    work = await batch_intake.work_of(api, caller, options)
    return Json(await batch_intake.preview(api, caller, request, work))


@router.get("", response_model=Page[Batch])
async def list_batches(
    api: Api,
    caller: Reader,
    status: BatchStatus | None = None,
    agent: Filter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Newest first."""
    caller.require_agent(agent)
    agents = caller.agents if agent is None else [agent]
    found, more = await api.store.read(reading.page, status=status, agents=agents, before=cursor, limit=limit)
    documents = await api.store.read(reading.documents, api.store.dialect, found)
    return page(documents, limit, more=more)


@router.get("/{batch_id}", response_model=Batch)
async def get_batch(api: Api, caller: Reader, batch_id: str) -> Response:
    """Its progress and cost so far."""
    return Json(await document(api, await find(api, caller, batch_id)))


@router.patch("/{batch_id}", response_model=Batch)
async def set_batch_budget(api: Api, caller: Submitter, batch_id: str, request: BudgetRequest) -> Response:
    """Change its budget, and nothing else: a paused batch stays paused."""
    await _require_prices(api, await find(api, caller, batch_id))
    await control.change(api.store, batch_id, partial(control.set_budget, budget_usd=request.budget_usd))
    await feeding.advance(api.store, api.catalog, ())  # so that it covers the rows under way from now on
    return await get_batch(api, caller, batch_id)


@router.get("/{batch_id}/rows", response_model=Page[RowResult])
async def list_batch_rows(
    api: Api,
    caller: Reader,
    batch_id: str,
    status: Statuses = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[int, Query(ge=-1, le=2**31, description="The last page's `next_cursor`.")] = -1,
) -> Response:
    """Its results, a page at a time."""
    batch = await find(api, caller, batch_id)
    found, more = await api.store.read(reading.rows, batch.id, _states(batch, status), cursor, limit)
    plan = trials.plan_of(batch)
    rows = [_result(batch, plan, row).as_json() | {"position": row.position} for row in found]
    return page(rows, limit, "position", more=more)


@router.get("/{batch_id}/results", response_class=StreamingResponse, responses=RESULT_FILES)
async def get_batch_results(
    api: Api,
    caller: Reader,
    batch_id: str,
    format: datasets.ResultFormat = "csv",
    status: Statuses = None,
    delimiter: Annotated[Delimiter | None, Query(description="For CSV, in place of the upload's.")] = None,
) -> Response:
    """Every row as it stands, in the order of the file."""
    batch = await find(api, caller, batch_id)
    if batch.status == "preparing":
        raise ConflictError("The batch's rows are still being loaded.", code="batch_preparing")
    plan = trials.plan_of(batch)
    hashes = [variant.spec_hash for variant in plan.variants] if plan else [batch.spec_hash]
    schemas = [datasets.output_schema_of(await api.catalog.pinned(hash)) for hash in hashes]
    chunks = datasets.write_results(
        format,
        jsonio.loads(batch.columns),
        schemas[0] if schemas.count(schemas[0]) == len(schemas) else None,
        _results(api.store, batch, status),
        source_format=batch.format,
        delimiter=delimiter.replace("tab", "\t") if delimiter and format == "csv" else batch.delimiter,
        decimal=batch.decimal_mark,
        is_eval=plan is not None,
    )
    headers = {
        "Content-Disposition": f'attachment; filename="results-{batch.id}.{format}"',
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks, media_type=datasets.MEDIA_TYPES[format], headers=headers)


def _results(store: Store, batch: BatchRow, wanted: Collection[str] | None) -> Iterator[datasets.Result]:
    """Runs in a thread, and holds no connection between pages."""
    start, plan = 0, trials.plan_of(batch)
    while start < batch.total:
        rows, start = store.read_now(reading.results, batch.id, _states(batch, wanted), start)
        yield from (_result(batch, plan, row) for row in rows)
    store.read_now(reading.get, batch.id)  # if it was deleted meanwhile, the file must not pass for whole


def _states(batch: BatchRow, wanted: Collection[str] | None) -> list[str]:
    return [state for state, status in reading.row_statuses(batch).items() if not wanted or status in wanted]


def _result(batch: BatchRow, plan: Plan | None, row: ItemRow) -> datasets.Result:
    status, trial = reading.row_statuses(batch)[row.state], row.trial or {}
    cost_usd = trial.get("cost_usd", row.usage and row.usage["cost_usd"])
    return datasets.Result(
        cells=jsonio.loads_exactly(row.cells),
        input=jsonio.loads_exactly(row.input),
        status=status,
        output=row.output,
        error=None if status in ("pending", "running") else scope.told_error(row.error),
        cost_usd=cost_usd and round(cost_usd, 12),  # sums of floats end in noise
        job_id=trial.get("job_id", row.job_id),
        number=row.number,
        trial=trials.in_results(plan, row) if plan else {},
    )


@router.post("/{batch_id}/pause", response_model=Batch)
async def pause_batch(api: Api, caller: Submitter, batch_id: str) -> Response:
    """Make no more model calls. Those in flight finish, and every row goes on at resume."""
    await find(api, caller, batch_id)
    await control.change(api.store, batch_id, control.pause)
    return await get_batch(api, caller, batch_id)


@router.post("/{batch_id}/resume", response_model=Batch)
async def resume_batch(
    api: Api, caller: Submitter, batch_id: str, request: ResumeRequest | None = None
) -> Response:
    """Go on after a pause or a sample, with a new budget if one is given."""
    batch = await find(api, caller, batch_id)
    budget_usd = request.budget_usd if request else None
    if budget_usd is not None:
        await _require_prices(api, batch)
    current = await _current_spec(api, batch)
    await control.change(api.store, batch_id, partial(control.resume, budget_usd=budget_usd, current=current))
    return await get_batch(api, caller, batch_id)


@router.post("/{batch_id}/cancel", response_model=Batch)
async def cancel_batch(api: Api, caller: Submitter, batch_id: str) -> Response:
    """Cancel every row that has not ended. A batch that has ended is given back unchanged."""
    await find(api, caller, batch_id)
    await control.change(api.store, batch_id, control.cancel)
    for _ in ("cancel its jobs", "count them"):  # here, since there may be no worker to do it
        await feeding.advance(api.store, api.catalog, ())
    return await get_batch(api, caller, batch_id)


@router.post("/{batch_id}/retry", status_code=202, response_model=Batch)
async def retry_batch(api: Api, caller: Submitter, batch_id: str) -> Response:
    """Continue the failed rows, each from its last good step, or start them afresh on an edited agent."""
    current = await _current_spec(api, await find(api, caller, batch_id))
    start: int | None = 0
    while start is not None:
        retry_some = partial(control.retry_failed, start=start, current=current)
        start = await control.change(api.store, batch_id, retry_some)
    batch = await find(api, caller, batch_id)
    return Json(await document(api, batch) | {"agent_changed": await _agent_changed(api, batch)}, 202)


@router.delete("/{batch_id}", status_code=204)
async def delete_batch(api: Api, caller: AdminOrTenant, batch_id: str) -> None:
    """Delete a batch that has ended, with its rows and results. Its jobs stay until they are pruned.

    A tenant needs only `submit`.
    """
    await find(api, caller, batch_id)
    await loading.delete(api.store, batch_id)


async def find(api: Services, caller: Caller, batch_id: str) -> BatchRow:
    batch = await api.store.read(reading.get, batch_id)
    plan = trials.plan_of(batch)
    for agent in [one.agent for one in plan.pinned] if plan else [batch.agent]:
        caller.require_access(agent)
    return batch


async def document(api: Services, batch: BatchRow) -> JsonObject:
    return (await api.store.read(reading.documents, api.store.dialect, [batch]))[0]


async def _require_prices(api: Services, batch: BatchRow) -> None:
    for hash in trials.on_own_models(batch):
        budgets.require_price(await api.catalog.pinned(hash))


async def _agent_changed(api: Services, batch: BatchRow) -> bool:
    current = (await api.catalog.agents()).get(batch.agent)
    return (
        batch.pin != "named"
        and current is not None
        and not differ_only_in_code(current.hash, batch.spec_hash)
    )


async def _current_spec(api: Services, batch: BatchRow) -> AgentSpec | None:
    """The agent as it is now, if it still takes the batch's rows and fills the same columns."""
    old, new = await api.catalog.pinned(batch.spec_hash), (await api.catalog.agents()).get(batch.agent)
    fits = new and (new.input_schema, new.output_schema) == (old.input_schema, old.output_schema)
    return new if fits and batch.pin != "named" else None
