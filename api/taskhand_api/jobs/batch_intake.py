"""Accepting a batch: check the whole file, load its rows, and only then let it run."""

import contextlib
from dataclasses import asdict, dataclass, replace
from functools import partial

from fastapi import Request
from pydantic import Field

from taskhand._core import jsonio
from taskhand._core.evals.plan import Plan
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.batches import MAX_SAMPLE_ROWS
from taskhand._core.schemas.jobs import Dollars, Name, RetryRequest, WebhookUrl
from taskhand._core.spec import AgentSpec, Pin
from taskhand._datasets import ReadOptions, open_dataset
from taskhand._store import Transaction
from taskhand._store.batches import control, loading
from taskhand._store.batches import reading as batches
from taskhand._store.db.tables.batches import BatchRow
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import reading
from taskhand._store.jobs.submission import new_id
from taskhand._store.records import budgets, webhooks
from taskhand._store.records.customers import webhook_urls
from taskhand.errors import UnavailableError
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import uploads
from taskhand_api.services import Services


class UploadOptions(ReadOptions):
    budget_usd: Dollars | None = Field(None, description="Covers all rows. The batch pauses at it.")
    skip_bad_rows: bool = Field(False, description="Mark the rows that do not fit as skipped; run the rest.")
    attach: bool = Field(False, description="Give an earlier batch of this file, options and definition.")
    name: Name | None = Field(None, description="The file's name.")
    webhook_url: WebhookUrl | None = Field(None, description="Is called when it ends or pauses.")


class BatchOptions(UploadOptions):
    agent: Name = Field(description="`AGENT` or `AGENT@VERSION`, to run on each row.")
    sample: int | None = Field(None, ge=1, le=MAX_SAMPLE_ROWS, description="Run this many rows, then pause.")


@dataclass(frozen=True, kw_only=True)
class Work:
    """What is to be done with the rows of an upload."""

    options: UploadOptions
    spec: AgentSpec
    identity: object
    """As JSON. Only an upload with the same one may attach."""
    open_file: uploads.Opener
    pin: Pin | None
    sample: int | None = None
    plan: Plan | None = None


async def work_of(api: Services, caller: Caller, options: BatchOptions) -> Work:
    caller.require_access(options.agent)
    spec = await api.catalog.current(options.agent)
    if options.budget_usd is not None:
        budgets.require_price(spec)
    open_file = partial(open_dataset, schema=spec.input_schema)
    pin = api.catalog.pin(options.agent)
    return Work(
        options=options, spec=spec, identity=spec.name, open_file=open_file, pin=pin, sample=options.sample
    )


async def preview(api: Services, caller: Caller, request: Request, work: Work) -> JsonObject:
    """A `taskhand._core.schemas.batches.BatchPreview`."""
    async with uploads.received(request, work.options.name) as upload:
        checked = await uploads.check(request, upload, work.open_file, work.options, keep="none")
    claim = replace(await _claim(api, caller, upload, work, None), attach=True)
    earlier = await api.store.read(loading.find_earlier, claim)
    other_batches = [] if earlier else await api.store.read(loading.notes_on_earlier, claim)
    dataset = checked.dataset
    return {
        "format": dataset.format,
        "delimiter": dataset.delimiter,
        "columns": dataset.columns,
        "notes": dataset.notes + other_batches,
        "total": checked.total,
        "rows": [{"row": row.number, "cells": row.cells, "input": row.input} for row in checked.first_rows],
        "bad_rows": checked.bad,
        "errors": [asdict(problem) for problem in checked.problems],
        "earlier": earlier and batches.document(earlier),
    }


async def _claim(
    api: Services, caller: Caller, upload: uploads.Upload, work: Work, idempotency_key: str | None
) -> loading.Claim:
    how = work.options.model_dump(include={*ReadOptions.model_fields, "skip_bad_rows"}, exclude_defaults=True)
    return loading.Claim(
        fingerprint=jsonio.fingerprint([upload.digest, work.identity, how, caller.identity]),
        idempotency_key=idempotency_key and jsonio.fingerprint([caller.identity, idempotency_key]),
        attach=work.options.attach,
        spec_hash=work.spec.hash,
        pin=work.pin,
        versions={name: spec.version for name, spec in (await api.catalog.agents()).items()},
    )


async def accept(
    api: Services, caller: Caller, request: Request, work: Work, idempotency_key: str | None
) -> tuple[BatchRow, bool]:
    """The batch, and whether it was there before. Once this returns, it survives any crash."""
    spec, options = work.spec, work.options
    if options.webhook_url is not None:
        webhooks.check_url(options.webhook_url, api.settings)
    async with uploads.received(request, options.name) as upload:
        claim = await _claim(api, caller, upload, work, idempotency_key)
        if earlier := await api.store.read(loading.find_earlier, claim):
            return await _attach(api, earlier.id, claim, work), True
        await api.caps.require_money(caller.tenant, spec)
        keep: uploads.Keep = "all" if options.skip_bad_rows else "while_good"
        checked = await uploads.check(request, upload, work.open_file, options, keep=keep)
        checked.require_fit(skip_bad_rows=options.skip_bad_rows)
        dataset = checked.dataset
        columns = {
            "tenant": caller.tenant,
            "agent": spec.name,
            "spec_hash": spec.hash,
            "queue": spec.queue,
            "pin": claim.pin,
            "plan": work.plan and work.plan.model_dump(),
            "fingerprint": claim.fingerprint,
            "idempotency_key": claim.idempotency_key,
            "key_name": caller.name,
            "webhook_url": options.webhook_url
            and webhook_urls.seal(api.settings, caller.tenant, options.webhook_url),
            "name": upload.name,
            "format": dataset.format,
            "delimiter": dataset.delimiter,
            "decimal_mark": dataset.decimal,
            "columns": jsonio.dumps(dataset.columns),
            "notes": jsonio.clean(dataset.notes) + await api.store.read(loading.notes_on_earlier, claim),
            "total": checked.total * checked.copies,
            "skipped": checked.bad * checked.copies,
            "new": (checked.total - checked.bad) * checked.copies,
        }
        batch_id = new_id()
        await api.store.write(partial(loading.create, id=batch_id, **columns))
        batch = await _load(api, request, batch_id, checked, claim, work)
    if batch.id != batch_id:  # another upload of the file got there first
        return await _attach(api, batch.id, claim, work), True
    return batch, False


async def _load(
    api: Services, request: Request, batch_id: str, checked: uploads.Checked, claim: loading.Claim, work: Work
) -> BatchRow:
    store, budget_usd, sample = api.store, work.options.budget_usd, work.sample
    try:
        for rows in checked.chunks():
            add = partial(loading.add_rows, batch_id=batch_id, rows=rows)
            await loading.politely(store, partial(store.write, add))
            await uploads.require_sender(request)
        return await control.write(store, lambda tx: loading.start(tx, batch_id, claim, budget_usd, sample))
    except Exception:
        with contextlib.suppress(UnavailableError):  # then a feeder gives it up, once it has been silent
            await control.write(store, partial(loading.abandon, batch_id=batch_id))
        raise


async def _attach(api: Services, batch_id: str, claim: loading.Claim, work: Work) -> BatchRow:
    def attach(tx: Transaction, batch: BatchRow) -> BatchRow:
        # The request that made a sample may be sent again after the batch was resumed.
        repeated = claim.idempotency_key is not None and claim.idempotency_key == batch.idempotency_key
        sample = None if repeated and not batch.sampling else work.sample
        control.attach(tx, batch, work.options.budget_usd, sample)
        url = work.options.webhook_url
        if url is not None and url != webhook_urls.unseal(api.settings, batch.tenant, batch.webhook_url):
            control.set_webhook(tx, batch, webhook_urls.seal(api.settings, batch.tenant, url))
        return batch

    return await control.change(api.store, batch_id, attach)


async def retry_row(api: Services, job: WholeJob, limits: RetryRequest) -> WholeJob:
    """Retry the job of one row. Its batch counts the new result in place of the old."""
    position = job.options.batch_position
    assert position is not None
    retry = partial(control.retry_job, job_id=job.id, position=position, limits=limits)
    await control.write(api.store, retry, job.id)
    return await api.store.read(reading.get, job.id)
