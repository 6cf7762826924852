"""Accepting a batch: check the whole file, load its rows, and only then let it run."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated

from fastapi import Request
from pydantic import Field, StringConstraints

from taskhand._core import jsonio
from taskhand._core.schemas.batches import MAX_SAMPLE_ROWS
from taskhand._core.schemas.jobs import Dollars, Name, RetryRequest
from taskhand._datasets import ReadOptions
from taskhand._store import Transaction
from taskhand._store.batches import control, loading
from taskhand._store.db.tables.batches import BatchRow
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import reading
from taskhand._store.jobs.submission import new_id
from taskhand._store.records import budgets, webhooks
from taskhand.errors import UnavailableError
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import uploads
from taskhand_api.services import Services

MAX_FILES_CHECKED_AT_ONCE = 2

_checkers = ThreadPoolExecutor(MAX_FILES_CHECKED_AT_ONCE, thread_name_prefix="taskhand-upload")


class BatchOptions(ReadOptions):
    agent: Name = Field(description="`AGENT` or `AGENT@VERSION`, to run on each row.")
    budget_usd: Dollars | None = Field(None, description="Covers all rows. The batch pauses at it.")
    sample: int | None = Field(None, ge=1, le=MAX_SAMPLE_ROWS, description="Run this many rows, then pause.")
    skip_bad_rows: bool = Field(False, description="Mark the rows that do not fit as skipped; run the rest.")
    attach: bool = Field(False, description="Give an earlier batch of this file, options and definition.")
    name: Name | None = Field(None, description="The file's name.")
    webhook_url: Annotated[str, StringConstraints(max_length=2000)] | None = Field(
        None, description="Is called when it ends or pauses."
    )


async def accept(
    api: Services, caller: Caller, request: Request, options: BatchOptions, idempotency_key: str | None
) -> tuple[BatchRow, bool]:
    """The batch, and whether it was there before. Once this returns, it survives any crash."""
    caller.require_access(options.agent)
    spec = await api.catalog.current(options.agent)
    if options.budget_usd is not None:
        budgets.require_price(spec)
    if options.webhook_url is not None:
        webhooks.check_url(options.webhook_url, api.settings)
    await asyncio.to_thread(uploads.remove_leftovers)
    with uploads.scratch_folder() as folder:
        upload = await uploads.receive(request, folder, options.name)
        how = options.model_dump(include={*ReadOptions.model_fields, "skip_bad_rows"}, exclude_defaults=True)
        claim = loading.Claim(
            fingerprint=jsonio.fingerprint([upload.digest, spec.name, how, caller.identity]),
            idempotency_key=idempotency_key and jsonio.fingerprint([caller.identity, idempotency_key]),
            attach=options.attach,
            spec_hash=spec.hash,
            pin=api.catalog.pin(options.agent),
        )
        if earlier := await api.store.read(loading.find_earlier, claim):
            return await _attach(api, earlier.id, claim, options), True
        check = partial(
            uploads.check, upload, spec.input_schema, options, skip_bad_rows=options.skip_bad_rows
        )
        checked = await asyncio.get_running_loop().run_in_executor(_checkers, check)
        columns = {
            "tenant": caller.tenant,
            "agent": spec.name,
            "spec_hash": spec.hash,
            "queue": spec.queue,
            "pin": claim.pin,
            "fingerprint": claim.fingerprint,
            "idempotency_key": claim.idempotency_key,
            "key_name": caller.name,
            "webhook_url": options.webhook_url,
            "name": upload.name,
            "format": checked.format,
            "columns": jsonio.dumps(checked.columns),
            "notes": jsonio.clean(checked.notes) + await api.store.read(loading.notes_on_earlier, claim),
            "total": checked.total,
            "skipped": checked.skipped,
            "new": checked.total - checked.skipped,
        }
        batch_id = new_id()
        await api.store.write(partial(loading.create, id=batch_id, **columns))
        batch = await _load(api, batch_id, checked, claim, options)
    if batch.id != batch_id:  # another upload of the file got there first
        return await _attach(api, batch.id, claim, options), True
    return batch, False


async def _load(
    api: Services, batch_id: str, checked: uploads.Checked, claim: loading.Claim, options: BatchOptions
) -> BatchRow:
    store = api.store
    try:
        for rows in checked.chunks():
            add = partial(loading.add_rows, batch_id=batch_id, rows=rows)
            await loading.politely(store, partial(store.write, add))
        return await control.write(
            store, lambda tx: loading.start(tx, batch_id, claim, options.budget_usd, options.sample)
        )
    except Exception:
        with contextlib.suppress(UnavailableError):  # then a feeder gives it up, once it has been silent
            await control.write(store, partial(loading.abandon, batch_id=batch_id))
        raise


async def _attach(api: Services, batch_id: str, claim: loading.Claim, options: BatchOptions) -> BatchRow:
    def apply(tx: Transaction) -> BatchRow:
        with control.changing(tx, batch_id) as batch:
            # The request that made a sample may be sent again after the batch was resumed.
            repeated = claim.idempotency_key is not None and claim.idempotency_key == batch.idempotency_key
            sample = None if repeated and not batch.sampling else options.sample
            control.attach(tx, batch, options.budget_usd, sample)
            if options.webhook_url is not None:
                control.set_webhook(tx, batch, options.webhook_url)
        return batch

    return await control.write(api.store, apply)


async def retry_row(api: Services, job: WholeJob, limits: RetryRequest) -> WholeJob:
    """Retry the job of one row. Its batch counts the new result in place of the old."""
    position = job.options.batch_position
    assert position is not None
    retry = partial(control.retry_job, job_id=job.id, position=position, limits=limits)
    await control.write(api.store, retry, job.id)
    return await api.store.read(reading.get, job.id)
