"""A feeder's pass: collect the rows that have ended, and make jobs of as many others as there is room for.

A row and its job change in one commit under one lock, so any process may make a pass, and no row runs twice.
"""

import asyncio
import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, repeat
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.jobs.options import JobOptions
from taskhand._core.schemas.jobs import RetryRequest
from taskhand._core.spec import AgentSpec, differ_only_in_code
from taskhand._core.turns import in_turns
from taskhand._store.batches import collecting, control, covering, holding, reading, trials
from taskhand._store.batches.reading import Window
from taskhand._store.db.database import Store
from taskhand._store.db.tables.batches import ACTIVE, BATCH_ROW, NEXT, BatchRow
from taskhand._store.db.tables.jobs import PRIORITIES, STEP, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle, retries, shares, submission
from taskhand._store.records import steps
from taskhand._store.records.agents.catalog import Catalog, UnreadableSpecError
from taskhand.errors import ConflictError

RESERVED_SHARE = 0.2
"""Of a queue's slots, this share is left to other work."""
MAX_WAITING_ROWS = 100
"""While this many of a batch's jobs are waiting, for a worker or for anything else, it gets no more."""

_PASSING_FAULTS = (*collecting.NOT_THE_ROWS_FAULT, "model_unavailable", "rate_limited")
_HELD = set(holding.WAITS.values())
_TO_RUN = sa.select(*BATCH_ROW.c["position", "number", "input", "job_id"]).order_by(BATCH_ROW.c.position)
_ACTIVE_JOBS = sa.select(*BATCH_ROW.c["batch_id", "job_id"]).where(sa.text(ACTIVE))


@dataclass
class _FollowUp:
    """What needs each job's own lock. Should it be lost, the next pass finds the same to do."""

    cover: list[tuple[str, int, str]] = field(default_factory=list)
    retry: list[tuple[str, int, str]] = field(default_factory=list)
    cancel: list[str] = field(default_factory=list)
    wake: list[str] = field(default_factory=list)


async def advance(store: Store, catalog: Catalog, batches: Sequence[BatchRow]) -> None:
    """Make one pass. `batches` are the unsettled ones, as read a moment ago."""
    specs = {}
    for hash in set[str]().union(*map(trials.spec_hashes, batches)):
        with suppress(UnreadableSpecError):  # a newer worker feeds it
            specs[hash] = await catalog.pinned(hash)
    follow_up = await control.write(store, partial(_pass, specs=specs))
    await asyncio.gather(*(control.write(store, partial(_cover, due=due), due[2]) for due in follow_up.cover))
    retrying = [
        control.write(store, partial(_retry, due=due, specs=specs), due[2]) for due in follow_up.retry
    ]
    cancel = partial(lifecycle.cancel, message="Its batch was cancelled.")
    cancelling = [store.write_job(job_id, cancel) for job_id in follow_up.cancel]
    waking = [store.write_job(job_id, lifecycle.wake) for job_id in follow_up.wake]
    await asyncio.gather(*retrying, *cancelling, *waking)


def window_size(slots: int) -> int:
    return slots if slots == 1 else slots - math.ceil(slots * RESERVED_SHARE)


def _pass(tx: Transaction, specs: Mapping[str, AgentSpec]) -> _FollowUp:
    follow_up = _FollowUp()
    ended = collecting.ended_rows(tx)
    with ExitStack() as stack:
        batches = {
            batch.id: stack.enter_context(control.saving(tx, batch))
            for batch in reading.unsettled(tx.connection)
            if batch.status not in ("preparing", "discarded")
        }
        uncovered = covering.uncovered(tx, list(batches.values()))
        follow_up.cover = [(row.batch_id, row.position, row.job_id) for row in uncovered]
        for row in ended:
            if (row.batch_id, row.position, row.job_id) in follow_up.cover:
                continue
            batch = batches[row.batch_id]
            if collecting.awaits_retry(row) and batch.status != "cancelled":
                follow_up.retry.append((batch.id, row.position, row.job_id))
            else:
                collecting.collect(tx, batch, row)
        for batch in batches.values():
            collecting.conclude(tx, batch)
        windows = tx.read(reading.windows)
        for batch in batches.values():
            window = windows[batch.id]
            control.follow_cap(tx, batch, may_be_held=bool(window.children or "budget" in window.waiting))
            # On every pass, since a job may stop just after the batch was resumed.
            if batch.status == "running" and (window.children or window.waiting.keys() & _HELD):
                follow_up.wake += holding.held(tx.connection, batch.id)
        for batch_id, rows in _share_out(tx, list(batches.values()), windows, specs).items():
            if all(row.batch_id != batch_id for row in uncovered):
                _feed(tx, batches[batch_id], specs, rows, follow_up)
        if cancelled := {batch.id for batch in batches.values() if batch.status == "cancelled"}:
            follow_up.cancel = [row.job_id for row in tx.execute(_ACTIVE_JOBS) if row.batch_id in cancelled]
    return follow_up


def _share_out(
    tx: Transaction,
    batches: Sequence[BatchRow],
    windows: Mapping[str, Window],
    specs: Mapping[str, AgentSpec],
) -> Counter[str]:
    """How many rows each batch may start."""
    granted: Counter[str] = Counter()
    terms = shares.terms(tx.connection, {batch.tenant for batch in batches})
    for queue, slots in reading.live_slots(tx.connection, tx.now).items():
        size, held = window_size(slots), Counter[str]()
        lines: dict[str, list[tuple[int, float, str, int]]] = {}
        for batch in batches:
            if batch.queue == queue:
                held[batch.tenant] += (own := _slots(batch, windows[batch.id]))
                if _is_readable(batch, specs) and (wanted := _appetite(batch, windows[batch.id], size)) > 0:
                    lines.setdefault(batch.tenant, []).append((own, batch.touched_at, batch.id, wanted))
        # A slot goes to the tenant that holds the fewest for its weight, or else has waited longest for it.
        waited = {name: tx.now - max(fed_at for _, fed_at, *_ in line) for name, line in lines.items()}
        turns = []
        for name in sorted(lines, key=lambda name: -waited[name] * terms[name].weight):
            weight, most = terms[name]
            rows = islice(_fewest_first(lines[name]), most and max(0, most - held[name]))
            turns.append((held[name] / weight, zip(rows, repeat(1 / weight))))
        granted.update(batch_id for _, batch_id in islice(in_turns(turns), max(0, size - held.total())))
    return granted


def _fewest_first(line: list[tuple[int, float, str, int]]) -> Iterator[str]:
    """Among one tenant's batches, a slot goes to the one that holds the fewest."""
    heapq.heapify(line)
    while line:
        held, fed_at, batch_id, wanted = heapq.heappop(line)
        yield batch_id
        if wanted > 1:
            heapq.heappush(line, (held + 1, fed_at, batch_id, wanted - 1))


def _is_readable(batch: BatchRow, specs: Mapping[str, AgentSpec]) -> bool:
    return trials.spec_hashes(batch) <= specs.keys()


def _to_run(batch: BatchRow) -> sa.Select[*tuple[Any, ...]]:
    to_score = BATCH_ROW.c["trial", "cells", "output", "expected"] if batch.plan else ()
    return _TO_RUN.add_columns(*to_score).where(BATCH_ROW.c.batch_id == batch.id)


def _slots(batch: BatchRow, window: Window) -> int:
    """Children that are held want none, and must not keep other batches out for as long as a pause lasts."""
    return window.slots + (0 if batch.pause_code in holding.WAITS else window.children)


def _pending(batch: BatchRow) -> int:
    return 0 if batch.status != "running" else batch.next + (0 if batch.sampling else batch.new)


def _appetite(batch: BatchRow, window: Window, size: int) -> int:
    # A row that waits on its children is not held up: they are its work, and are counted as slots.
    waiting = window.waiting.total() - window.waiting["children"]
    return min(_pending(batch), size - batch.active, MAX_WAITING_ROWS - waiting)


def _feed(
    tx: Transaction, batch: BatchRow, specs: Mapping[str, AgentSpec], count: int, follow_up: _FollowUp
) -> None:
    own = _to_run(batch)
    rows: list[Any] = []
    if batch.next:
        rows += tx.execute(own.where(sa.text(NEXT)).limit(count))
        batch.next -= len(rows)
    if (more := count - len(rows)) > 0:
        unread = (BATCH_ROW.c.position >= batch.unread_from, BATCH_ROW.c.state == "new")
        rows += tx.execute(own.where(*unread).limit(more))
        batch.new -= more
        batch.unread_from = rows[-1].position + 1
    batch.active += len(rows)
    batch.touched_at = tx.now
    for row in rows:
        if row.job_id is None:
            _submit(tx, batch, _job_for(batch, specs, row), row)
        else:
            tx.update(BATCH_ROW, {"batch_id": batch.id, "position": row.position, "state": "active"})
            follow_up.retry.append((batch.id, row.position, row.job_id))


def _job_for(batch: BatchRow, specs: Mapping[str, AgentSpec], row: Any) -> submission.NewJob:
    new = submission.NewJob(
        spec=specs[batch.spec_hash],
        tenant=batch.tenant,
        input=jsonio.loads_exactly(row.input),
        metadata={"row": row.number},
        options=JobOptions(batch_position=row.position, pin=batch.pin),
        priority=PRIORITIES["low"],
        batch_id=batch.id,
        budget_id=batch.id if batch.budget_usd is not None else None,
        key_name=batch.key_name,
    )
    plan = trials.plan_of(batch)
    return trials.job_for(plan, row, specs, new) if plan else new


def _submit(tx: Transaction, batch: BatchRow, new: submission.NewJob, row: Any) -> None:
    submission.submit(tx, new)
    afresh = {"state": "active", "job_id": new.id, "attempt": None, "usage": None}
    tx.update(BATCH_ROW, {"batch_id": batch.id, "position": row.position, **afresh})


def _cover(tx: Transaction, due: tuple[str, int, str]) -> None:
    batch_id, position, job_id = due
    if (batch := reading.find(tx.connection, batch_id)) is not None and tx.has_job(job_id):
        covering.cover(tx, batch, tx.job(job_id), position)
        tx.outbox.topics.add(control.TOPIC)


def _retry(tx: Transaction, due: tuple[str, int, str], specs: Mapping[str, AgentSpec]) -> None:
    batch_id, position, job_id = due
    # Look again under the locks: another feeder may have been here first.
    batch = reading.find(tx.connection, batch_id)
    if batch is None:
        return None
    this = _to_run(batch).add_columns(BATCH_ROW.c.attempt).filter_by(position=position)
    row = tx.execute(this.filter_by(job_id=job_id, state="active")).first()
    job = tx.job(job_id) if tx.has_job(job_id) else None
    if row is None or (job is not None and job.attempt > row.attempt):
        return None
    if batch.status == "cancelled" or not _is_readable(batch, specs):
        return None
    afresh = _job_for(batch, specs, row)
    if job is not None and _goes_on(tx, job, afresh.spec):
        covering.cover(tx, batch, job, position)
        with suppress(ConflictError):  # someone has carried its conversation on
            return retries.retry(tx, job, RetryRequest.model_validate({}))
    return _submit(tx, batch, afresh, row)


def _goes_on(tx: Transaction, job: JobRow, spec: AgentSpec) -> bool:
    """Whether a failed job continues as it began. If not, its row starts afresh on the edited agent."""
    if differ_only_in_code(job.spec_hash, spec.hash):
        return True
    if not job.input_tokens:
        return False
    if job.error_code in _PASSING_FAULTS:  # the edit is not what mends it, so keep what it paid for
        return True
    # Idempotent tools count too: a new job would call them with new idempotency keys.
    effects = sa.select(STEP.c.key).where(
        STEP.c.job_id == job.id,
        STEP.c.kind.not_in(("model", "approval", steps.NOTE)),
    )
    return tx.execute(effects.limit(1)).first() is not None
