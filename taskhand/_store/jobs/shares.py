"""Tenants' shares of the slots: who waits on a queue, which jobs go next, and the limit on running ones."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskhand._core.messaging.notices import Doorbell
from taskhand._core.turns import in_turns
from taskhand._store.db.tables.jobs import JOB, PRIORITIES, PRIVATE_QUEUE_PREFIX, RUNNING, SENT, JobRow
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.db.transaction import Transaction

AT_LIMIT = "over max_running"
"""What a claim gives for a job that must stay in its queue."""

_FIELD, _ROW = "\x1f", "\x1e"
_WAITS = (sa.text(SENT), JOB.c.queue == sa.bindparam("queue"))
_IN_ORDER = JOB.c["tenant", "priority", "sent_at"]  # only one index has this order, so no plan takes another


def _next_tenant(*after: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
    first = sa.select(JOB.c.tenant).where(*_WAITS, *after).order_by(*_IN_ORDER).limit(sa.literal_column("1"))
    return first.correlate_except(JOB).scalar_subquery()


# One step through the index for each tenant, however many jobs it has.
_start = sa.select(_next_tenant().label("name")).cte("waiting", recursive=True)
_NAMES = _start.union_all(
    sa.select(_next_tenant(JOB.c.tenant > _start.c.name)).where(_start.c.name.is_not(None))
)
_WAITING = sa.select(*TENANT.c["name", "weight", "max_running"]).join_from(
    _NAMES, TENANT, TENANT.c.name == _NAMES.c.name
)
_heads = (
    sa.select((JOB.c.id + _FIELD + JOB.c.agent + _FIELD + sa.cast(JOB.c.sent_at, sa.Text)).label("job"))
    .where(*_WAITS, JOB.c.tenant.between(TENANT.c.name, TENANT.c.name))
    .order_by(*_IN_ORDER)
    .limit(sa.bindparam("count"))
    .correlate(TENANT)
    .subquery()
)
_HEADS = sa.select(
    TENANT.c.name, sa.select(sa.func.aggregate_strings(_heads.c.job, _ROW)).scalar_subquery()
).where(TENANT.c.name.in_(sa.bindparam("names", expanding=True)))
_RUNNING = sa.select(JOB.c.tenant, JOB.c.queue, sa.func.count()).where(sa.text(RUNNING))
_RUNNING = _RUNNING.group_by(JOB.c.tenant, JOB.c.queue)
_RUNNING_OF_ONE = sa.select(sa.func.count()).where(sa.text(RUNNING), JOB.c.tenant == sa.bindparam("tenant"))


class Share(NamedTuple):
    weight: float = 1
    max_running: int | None = None


@dataclass(frozen=True, slots=True)
class Standing:
    weight: float
    running: int
    """On this queue."""
    room: int | None
    """What its `max_running` leaves."""


def admit(tx: Transaction, job: JobRow, max_running: int | None) -> bool:
    """Whether its tenant may run one more job. If so, this one is counted in."""
    if max_running is None or job.queue.startswith(PRIVATE_QUEUE_PREFIX):
        return True

    def lock() -> dict[str, int]:
        tx.flush()
        tx.lock_shared()
        return {}

    running = tx.shared(_RUNNING_OF_ONE, lock)
    if job.tenant not in running:
        running[job.tenant] = tx.connection.execute(_RUNNING_OF_ONE, {"tenant": job.tenant}).scalar_one()
    if running[job.tenant] >= max_running:
        return False
    running[job.tenant] += 1
    return True


def terms(connection: sa.Connection, tenants: Iterable[str]) -> defaultdict[str, Share]:
    query = sa.select(*TENANT.c["name", "weight", "max_running"]).where(TENANT.c.name.in_(tenants))
    return defaultdict(Share, {name: Share(*share) for name, *share in connection.execute(query)})


def waiting(connection: sa.Connection, queue: str) -> dict[str, Share]:
    """The tenants whose jobs wait for a worker on this queue."""
    return {name: Share(*share) for name, *share in connection.execute(_WAITING, {"queue": queue})}


def standings(connection: sa.Connection, queue: str, shares: Mapping[str, Share]) -> dict[str, Standing]:
    here, anywhere = dict[str, int](), Counter[str]()
    for tenant, on, jobs in connection.execute(_RUNNING):
        anywhere[tenant] += jobs
        if on == queue:
            here[tenant] = jobs
    return {
        name: Standing(weight, here.get(name, 0), most and max(0, most - anywhere[name]))
        for name, (weight, most) in shares.items()
    }


def next_jobs(
    connection: sa.Connection,
    queue: str,
    tenants: Mapping[str, Standing],
    debts: Mapping[str, float],
    size: int,
) -> tuple[list[tuple[str, Doorbell]], bool]:
    """Up to `size` jobs with their tenants, in the order in which to start them; and whether that is all.

    Each slot goes to the tenant that would otherwise hold the fewest for its weight, counting its debt.
    """
    clocks = {name: one.running / one.weight + debts.get(name, 0) for name, one in tenants.items()}
    most = {name: size if one.room is None else one.room for name, one in tenants.items()}
    # No more than `size` tenants can get a slot. Chance breaks ties, so that no name is always last.
    names = sorted((name for name in tenants if most[name]), key=lambda name: (clocks[name], random.random()))
    heads: dict[str, list[Doorbell]] = {}
    whole: set[str] = set()
    while True:
        lines = (
            (clocks[name], repeat((name, 1 / tenants[name].weight), most[name])) for name in names[:size]
        )
        order = [name for _, name in islice(in_turns(lines), size)]
        counts, to_read = Counter(order), defaultdict[int, list[str]](list)
        for name, count in counts.items():
            if count > len(heads.get(name, ())):
                to_read[count + 1].append(name)  # the one more shows whether it has more
        if not to_read:
            break
        for count, some in to_read.items():
            found = dict(connection.execute(_HEADS, {"queue": queue, "count": count, "names": some}).all())
            for name in some:
                heads[name] = [_bell(queue, row) for row in (found.get(name) or "").split(_ROW) if row]
                if len(heads[name]) < count:
                    most[name] = len(heads[name])
                    whole.add(name)
    is_all = all(name in whole and counts[name] == most[name] for name in tenants)
    bells = {name: iter(own) for name, own in heads.items()}
    return [(name, next(bells[name])) for name in order], is_all


def _bell(queue: str, row: str) -> Doorbell:
    job_id, agent, sent_at = row.split(_FIELD)
    return Doorbell(job_id, agent, queue, PRIORITIES["normal"], float(sent_at))
