"""A batch's changes of status. Every one happens under the batches' lock.

preparing -> running <-> paused;  running | paused -> finished | cancelled;  finished -> running (retry)
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa

from taskhand._core.jobs import outward
from taskhand._core.schemas.jobs import RetryRequest
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store.batches import covering, reading
from taskhand._store.batches.holding import AT_CAP, WAITS
from taskhand._store.db.database import Store
from taskhand._store.db.tables.batches import BATCH, BATCH_ROW, FAILED, BatchRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import retries
from taskhand._store.records import budgets, webhooks
from taskhand._store.records.customers import monthly
from taskhand.errors import ConflictError, InvalidInputError

T = TypeVar("T")

TOPIC = "batches"
LOCK = "taskhand/batches"
"""A conversation's id that no user can choose, so that this lock has its place in the one order."""
RETRY_STEP_ROWS = 2000

_BY_CHOICE = ("requested", "sample", "budget_exceeded", AT_CAP)
_EDITED = "The batch took up an edit of its agent after"


def write(store: Store, apply: Callable[[Transaction], T], job_id: str | None = None) -> "asyncio.Future[T]":
    """One lock serves all batches, since they share the fleet. With `job_id`, the job's is taken too."""
    return store.write(apply, conversation_id=LOCK, create=True, job_id=job_id)


@contextmanager
def saving(tx: Transaction, batch: BatchRow) -> Iterator[BatchRow]:
    """Write the attributes that the block sets."""
    before = dict(vars(batch))
    yield batch
    if changed := {name: value for name, value in vars(batch).items() if value != before[name]}:
        tx.update(BATCH, {"id": batch.id, **changed})


@contextmanager
def changing(tx: Transaction, batch_id: str) -> Iterator[BatchRow]:
    """`saving`, for a change from outside, of which the feeders must hear."""
    tx.outbox.topics.add(TOPIC)
    with saving(tx, tx.read(reading.get, batch_id)) as batch:
        yield batch


def change(store: Store, batch_id: str, apply: Callable[[Transaction, BatchRow], T]) -> "asyncio.Future[T]":
    def while_changing(tx: Transaction) -> T:
        with changing(tx, batch_id) as batch:
            return apply(tx, batch)

    return write(store, while_changing)


def pause(tx: Transaction, batch: BatchRow, code: str = "requested", message: str = "It was paused.") -> None:
    """Start no more rows; `holding` stops those that have a job."""
    _require(batch, "paused", "running", "paused")
    if batch.status == "running" or batch.pause_code == AT_CAP:  # which would end by itself
        batch.status, batch.pause_code, batch.pause_message = "paused", code, message
        if code != "requested":
            _announce(tx, batch)


def resume(tx: Transaction, batch: BatchRow, budget_usd: float | None, current: AgentSpec | None) -> None:
    """`current` is the agent's definition, if the rows fit it: a fault may have been mended there."""
    _require(batch, "resumed", "running", "paused")
    if batch.pause_code == AT_CAP and monthly.holds_batches(tx, batch.tenant):
        raise monthly.refusal()
    if budget_usd is not None and budget_usd != batch.budget_usd:
        set_budget(tx, batch, budget_usd)
    elif is_out_of_money(tx, batch):
        raise ConflictError(
            "The batch's budget is spent. Resume it with a higher one.", code="budget_exceeded"
        )
    if batch.status == "paused":
        if batch.pause_code == "sample":
            batch.sampling = False
        elif batch.pause_code == "failures":
            put_back(tx, batch, first_failures(tx, batch))
        _run(batch, None if batch.pause_code in _BY_CHOICE else current)


def attach(tx: Transaction, batch: BatchRow, budget_usd: float | None, sample: int | None) -> None:
    """Give the batch the budget and the sample of an upload, be it the first or a repeat."""
    if batch.finished_at is not None:
        return
    if sample is not None and not batch.sampling:
        raise ConflictError(
            f"Batch {batch.id} is already a full run of this file, so it cannot be sampled. Leave the sample "
            "out to go on with it, or sample a new batch (--new).",
            code="batch_not_a_sample",
        )
    if budget_usd is not None and budget_usd != batch.upload_budget_usd:
        batch.upload_budget_usd = budget_usd
        set_budget(tx, batch, budget_usd)
        if batch.pause_code == "budget_exceeded":
            _run(batch, None)
    if batch.sampling and sample is not None:
        _take_sample(tx, batch, sample)
    elif batch.sampling:
        batch.sampling = False
        if batch.pause_code == "sample":
            _run(batch, None)


def set_webhook(tx: Transaction, batch: BatchRow, url: str) -> None:
    """A new address hears at once of an end or a pause that it would otherwise wait for in vain."""
    batch.webhook_url = url
    if batch.finished_at is not None or batch.pause_code not in (None, "requested"):
        _announce(tx, batch)


def is_out_of_money(tx: Transaction, batch: BatchRow) -> bool:
    if batch.budget_usd is None:
        return False
    budget = tx.read(budgets.get, batch.id)
    return budget is not None and budget.exhausted


def follow_cap(tx: Transaction, batch: BatchRow, *, may_be_held: bool) -> None:
    """Pause it at its tenant's monthly budget, and let it go on once there is money again."""
    if batch.pause_code == AT_CAP:
        # No feeder looks at a paused batch with no active row, so that starts some, to be held in turn.
        if not (batch.active and monthly.holds_batches(tx, batch.tenant)):
            _run(batch, None)
    elif batch.status == "running" and may_be_held and monthly.holds_batches(tx, batch.tenant):
        pause(tx, batch, AT_CAP, f"{monthly.SPENT} After a raise, or in the next month, it goes on.")


def set_budget(tx: Transaction, batch: BatchRow, budget_usd: float) -> None:
    """The next pass of a feeder brings the rows that are under way within a first one: see `covering`."""
    _require(batch, "given a budget", "running", "paused", "finished")
    budget = tx.read(budgets.get, batch.id)
    spent_usd = budget.spent_usd if budget else (batch.usage or {}).get("cost_usd") or 0.0
    if budget_usd <= spent_usd:
        message = f"The batch has already spent ${spent_usd:.6g}. Give a budget above that."
        errors = [{"field": "budget_usd", "message": message}]
        raise InvalidInputError(message, code="budget_too_low", errors=errors)
    if budget is None:
        budgets.open_shared(tx, batch.id, budget_usd, spent_usd=spent_usd)
    else:
        budgets.set_limit(tx, batch.id, budget_usd)
    batch.budget_usd = budget_usd


def cancel(tx: Transaction, batch: BatchRow) -> None:
    """One that has ended stays as it is. The next pass of a feeder cancels the jobs."""
    _require(batch, "cancelled", "running", "paused", "finished", "cancelled")
    if batch.finished_at is None:
        end(tx, batch, "cancelled")


def end(tx: Transaction, batch: BatchRow, status: str) -> None:
    batch.status, batch.finished_at = status, tx.now
    batch.pause_code = batch.pause_message = None
    _announce(tx, batch)


def retry_failed(tx: Transaction, batch: BatchRow, start: int, current: AgentSpec | None) -> int | None:
    """Put some failed rows back in line, from the position `start`. Gives the next start, if any."""
    _require(batch, "retried", "running", "paused", "finished")
    if batch.pause_code in WAITS and not start:
        raise ConflictError(
            "The batch is paused, so no row would run. Resume it, and then retry.", code="batch_paused"
        )
    failed = (BATCH_ROW.c.batch_id == batch.id, sa.text(FAILED), BATCH_ROW.c.position >= start)
    some = sa.select(BATCH_ROW.c.position).where(*failed).order_by(BATCH_ROW.c.position)
    positions = tx.execute(some.limit(RETRY_STEP_ROWS)).scalars().all()
    if not positions:
        return None
    tx.execute(BATCH_ROW.update().where(*failed, BATCH_ROW.c.position <= positions[-1]).values(state="next"))
    batch.failed -= len(positions)
    batch.next += len(positions)
    batch.streak = []
    if batch.pause_code not in WAITS:
        _run(batch, current)
    return int(positions[-1]) + 1


def first_failures(tx: Transaction, batch: BatchRow) -> list[int]:
    """Of its streak. Rows that have had a second attempt stay failed, or bad rows could never be passed."""
    first = sa.select(BATCH_ROW.c.position).filter_by(batch_id=batch.id, state="failed", attempt=1)
    return list(tx.execute(first.where(BATCH_ROW.c.position.in_(batch.streak))).scalars())


def put_back(tx: Transaction, batch: BatchRow, positions: list[int]) -> None:
    """Have these failed rows go on when the batch does."""
    for position in positions:
        move(tx, batch, position, "failed", "next")


def move(tx: Transaction, batch: BatchRow, position: int, old: str, new: str, **columns: Any) -> None:
    """Take a row from one state to another, and the batch's counts with it."""
    vars(batch)[old] -= 1
    vars(batch)[new] += 1
    tx.update(BATCH_ROW, {"batch_id": batch.id, "position": position, "state": new, **columns})


def retry_job(tx: Transaction, job_id: str, position: int, limits: RetryRequest) -> None:
    """Retry one row's job, and have its batch wait for the new result."""
    job = tx.job(job_id)
    assert job.batch_id is not None
    with changing(tx, job.batch_id) as batch:
        _require(batch, "retried", "running", "paused", "finished")
        covering.cover(tx, batch, job, position)
        retries.retry(tx, job, limits)
        key = {"batch_id": batch.id, "position": position}
        state = tx.execute(sa.select(BATCH_ROW.c.state).filter_by(job_id=job_id, **key)).scalar()
        if state not in ("failed", "next"):
            return
        move(tx, batch, position, state, "active")
        batch.streak = [other for other in batch.streak if other != position]
        if batch.status == "finished":
            _run(batch, None)


def _take_sample(tx: Transaction, batch: BatchRow, size: int) -> None:
    """Run only `size` rows until the batch is resumed. They are spread evenly, as files are often sorted."""
    wanted = min(size - (batch.total - batch.skipped - batch.new), batch.new)
    if wanted <= 0:
        return
    new = sa.select(BATCH_ROW.c.position).filter_by(batch_id=batch.id, state="new")
    spread = {index * batch.total // size for index in range(size)}
    chosen = set(tx.execute(new.where(BATCH_ROW.c.position.in_(spread)).limit(wanted)).scalars())
    first = tx.execute(new.order_by(BATCH_ROW.c.position).limit(wanted)).scalars().all()
    chosen |= set([position for position in first if position not in chosen][: wanted - len(chosen)])
    for position in chosen:
        move(tx, batch, position, "new", "next")
    if batch.pause_code == "sample":
        _run(batch, None)


def _run(batch: BatchRow, spec: AgentSpec | None) -> None:
    batch.status, batch.streak = "running", []
    batch.pause_code = batch.pause_message = batch.finished_at = None
    if spec is not None and spec.hash != batch.spec_hash:
        is_edited = spec.version != version_of(batch.spec_hash)
        batch.spec_hash, batch.queue = spec.hash, spec.queue
        if batch.succeeded and is_edited:
            note = f"{_EDITED} {batch.succeeded:,} of the rows had succeeded, and they keep their results."
            batch.notes = [*(other for other in batch.notes if not other.startswith(_EDITED)), note]


def _require(batch: BatchRow, done: str, *statuses: str) -> None:
    if batch.status not in statuses:
        raise ConflictError(
            f"The batch is {batch.status}, so it cannot be {done}.", code=f"batch_{batch.status}"
        )


def _announce(tx: Transaction, batch: BatchRow) -> None:
    if batch.webhook_url is not None:
        about = {"tenant": batch.tenant, "agent": batch.agent, "batch_id": batch.id}
        data = reading.document(batch)
        if (why := data["pause_reason"]) and not webhooks.is_operators(tx, batch.tenant, batch.key_name):
            why["message"] = outward.told(why["message"], why["code"])
        webhooks.enqueue(tx, url=batch.webhook_url, type=f"batch.{batch.status}", data=data, **about)
