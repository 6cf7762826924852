"""The fleet's state for monitoring. Nothing here reads a job that has ended."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.jobs import APPROVAL, JOB, PENDING, PRIVATE_QUEUE_PREFIX
from taskhand._store.db.tables.schedules import SCHEDULE
from taskhand._store.db.tables.webhooks import WEBHOOK
from taskhand._store.jobs.reading import OPEN_STATUSES
from taskhand._store.records import counters, webhooks
from taskhand._store.records.agents import fleet

_GROUPS = JOB.c["status", "agent", "queue", "waiting_on"]
OPEN_JOBS = (
    sa.select(*_GROUPS, sa.func.count().label("jobs"), sa.func.min(JOB.c.sent_at).label("oldest"))
    .where(JOB.c.status.in_(OPEN_STATUSES))
    .group_by(*_GROUPS)
)
_APPROVALS = sa.select(sa.func.count(), sa.func.min(APPROVAL.c.created_at)).where(sa.text(PENDING))
_UNDELIVERED = (
    sa.select(WEBHOOK.c.status, sa.func.count())
    .where(WEBHOOK.c.status.in_(("pending", "failed")))
    .group_by(WEBHOOK.c.status)
)
_SCHEDULE_STATUS = sa.case(
    (SCHEDULE.c.next_at.is_(None), "paused"), (SCHEDULE.c.error.is_not(None), "failing"), else_="active"
)


@dataclass
class Queue:
    backlog: int = 0
    oldest_seconds: float = 0.0
    slots: int = 0
    slots_in_use: int = 0
    """By jobs of any queue, since a worker's queues share its slots."""

    @property
    def load(self) -> float:
        return (self.backlog + self.slots_in_use) / max(1, self.slots)


@dataclass(frozen=True)
class Measures:
    agents: list[str]
    open_jobs: Counter[tuple[str, str]]
    """By agent and status."""
    held_jobs: Counter[tuple[str, str]]
    """By agent and `waiting_on`."""
    queues: dict[str, Queue]
    workers: Counter[str]
    tallies: dict[tuple[str, str], dict[int, tuple[int, int]]]
    usage: list[JsonObject]
    approvals: int
    oldest_approval_seconds: float
    webhooks: Counter[str]
    webhook_delay_seconds: float
    schedules: Counter[str]


def read(connection: sa.Connection, dialect: Dialect) -> Measures:
    now = dialect.now(connection)
    agents = [agent for agent in fleet.agents(connection) if agent.spec_hash is not None]
    queues = defaultdict(Queue, {agent.queue: Queue() for agent in agents})
    open_jobs: Counter[tuple[str, str]] = Counter()
    held_jobs: Counter[tuple[str, str]] = Counter()
    for group in connection.execute(OPEN_JOBS):
        open_jobs[group.agent, group.status] += group.jobs
        if group.waiting_on is not None:
            held_jobs[group.agent, group.waiting_on] += group.jobs
        if group.waiting_on == "worker" and group.status == "queued":
            queue = queues[group.queue]
            queue.backlog += group.jobs
            queue.oldest_seconds = max(queue.oldest_seconds, now - (group.oldest or now))
    workers: Counter[str] = Counter()
    for worker, status, running in fleet.workers(connection, dialect):
        workers[status] += not all(map(_is_private, worker.queues))
        for name in worker.queues if status == "alive" else ():
            queues[name].slots += worker.concurrency
            queues[name].slots_in_use += running
    approvals, oldest_approval = connection.execute(_APPROVALS).one()
    return Measures(
        agents=[agent.name for agent in agents],
        open_jobs=open_jobs,
        held_jobs=held_jobs,
        queues={name: queue for name, queue in queues.items() if not _is_private(name)},
        workers=workers,
        tallies=counters.tallies(connection),
        usage=counters.usage(connection, ["agent", "model"]),
        approvals=approvals,
        oldest_approval_seconds=max(0.0, now - (oldest_approval or now)),
        webhooks=Counter(dict(connection.execute(_UNDELIVERED).all())),
        schedules=Counter(connection.scalars(sa.select(_SCHEDULE_STATUS))),
        webhook_delay_seconds=max(0.0, -(webhooks.seconds_until_due(connection, dialect) or 0.0)),
    )


def _is_private(queue: str) -> bool:
    return queue.startswith(PRIVATE_QUEUE_PREFIX)
