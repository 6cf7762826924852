"""Workers' leases, and the agents that they publish."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from taskhand._core.spec import AgentSpec
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.columns import records
from taskhand._store.db.tables.fleet import AGENT, RECEIPT, SPEC, WORKER, AgentRow, WorkerRow
from taskhand._store.db.tables.jobs import JOB, RUNNING
from taskhand._store.db.transaction import Transaction

AGENTS_TOPIC = "agents"
FORGET_AFTER_SECONDS = 3600
IS_LIVE = (WORKER.c.expires_at >= sa.bindparam("now"), ~WORKER.c.draining)

_HELD = sa.select(JOB.c.id, JOB.c.epoch).where(JOB.c.worker_id == sa.bindparam("worker"), sa.text(RUNNING))
_RENEW = WORKER.update().where(WORKER.c.id == sa.bindparam("worker"))
_STOPPED = sa.select(AGENT.c.name).where(AGENT.c.stopped)
_LIVE = sa.select(WORKER.c.id).where(*IS_LIVE)
_OFFERS = _LIVE.add_columns(*WORKER.c["agents", "agent_errors", "queues"])
_LIVE_ROWS = _LIVE.with_only_columns(*(one for one in WORKER.c if one.name != "tools")).order_by(WORKER.c.id)


@dataclass(frozen=True, slots=True)
class Beat:
    registered: bool
    held: dict[str, int]
    """The epoch of each job that the database says this worker is running."""
    live_workers: frozenset[str]
    stopped_agents: frozenset[str]


def register(tx: Transaction, specs: Iterable[AgentSpec], lease_seconds: float, **worker: Any) -> None:
    for spec in sorted(specs, key=lambda spec: spec.hash):  # one order, or two workers could deadlock
        add_spec(tx, spec)
    tx.upsert(
        WORKER,
        {"agent_errors": {}, "model_entries": []}
        | worker
        | {"started_at": tx.now, "seen_at": tx.now, "expires_at": tx.now + lease_seconds},
    )
    elect_specs(tx)


def renew(connection: sa.Connection, dialect: Dialect, worker_id: str, lease_seconds: float) -> Beat:
    """Extend the lease. This bypasses the writer, so that no backlog of writes can delay it."""
    now = dialect.now(connection)
    with dialect.in_turn():
        renewed = connection.execute(
            _RENEW, {"worker": worker_id, "seen_at": now, "expires_at": now + lease_seconds}
        )
    return Beat(
        registered=renewed.rowcount == 1,
        held=dict(connection.execute(_HELD, {"worker": worker_id}).all()),
        live_workers=frozenset(connection.scalars(_LIVE, {"now": now})),
        stopped_agents=frozenset(connection.scalars(_STOPPED)),
    )


def describe_worker(tx: Transaction, worker_id: str, **columns: Any) -> None:
    tx.update(WORKER, {"id": worker_id, **columns})
    elect_specs(tx)


def retire(tx: Transaction, worker_id: str) -> None:
    """Leave the fleet. Should the worker still hold a job, its row stays, expired, for the reaper."""
    tx.execute(WORKER.update().where(WORKER.c.id == worker_id).values(expires_at=0))
    _forget(tx, WORKER.c.id == worker_id)
    elect_specs(tx)


def _forget(tx: Transaction, which: sa.ColumnElement[bool]) -> None:
    holds_jobs = sa.exists().where(JOB.c.worker_id == WORKER.c.id, sa.text(RUNNING))
    tx.execute(WORKER.delete().where(which, ~holds_jobs))


def elect_specs(tx: Transaction) -> None:
    """An agent's current spec is the newest, by first sighting, among those that live workers carry.

    A worker that cannot run the agent counts only if none can. One that none carries stays as it was,
    unless a live worker serves its queue: then it was removed.
    """
    tx.flush()
    tx.lock_shared()
    _forget(tx, WORKER.c.seen_at < tx.now - FORGET_AFTER_SECONDS)
    tx.execute(RECEIPT.delete().where(RECEIPT.c.worker_id.not_in(sa.select(WORKER.c.id))))
    live = tx.execute(_OFFERS, {"now": tx.now}).all()
    carried = {hash for worker in live for hash in worker.agents.values()}
    by_age = sa.select(SPEC.c.hash, SPEC.c.body).where(SPEC.c.hash.in_(carried)).order_by(SPEC.c.created_at)
    runnable = {hash for one in live for name, hash in one.agents.items() if name not in one.agent_errors}
    newest = {
        spec.body["name"]: spec for spec in sorted(tx.execute(by_age), key=lambda s: s.hash in runnable)
    }
    served = {queue for worker in live for queue in worker.queues}
    known = {agent.name: agent for agent in tx.execute(sa.select(AGENT))}
    for name, spec in newest.items():
        row = {"name": name, "spec_hash": spec.hash, "queue": spec.body["queue"]}
        if name not in known:
            tx.insert(AGENT, row | {"stopped": False})
        elif known[name].spec_hash != spec.hash:
            tx.update(AGENT, row)
    for name, agent in known.items():
        if name not in newest and agent.queue in served and agent.spec_hash is not None:
            tx.update(AGENT, {"name": name, "spec_hash": None})
    tx.outbox.topics.add(AGENTS_TOPIC)


def with_lease(now: float) -> sa.Select[str]:
    """The workers that are not silent. A job that any other holds is not running, whatever its row says."""
    return sa.select(WORKER.c.id).where(WORKER.c.expires_at >= now)


def silent(connection: sa.Connection, dialect: Dialect, worker_ids: set[str | None]) -> set[str | None]:
    among = with_lease(dialect.now(connection)).where(WORKER.c.id.in_(worker_ids))
    return worker_ids - set(connection.scalars(among))


def live_workers(connection: sa.Connection, dialect: Dialect) -> list[WorkerRow]:
    """The workers that take jobs: neither silent nor draining."""
    return records(WorkerRow, connection.execute(_LIVE_ROWS, {"now": dialect.now(connection)}))


def has_model_entry(connection: sa.Connection, name: str) -> bool:
    return any(name in (entries or ()) for entries in connection.scalars(sa.select(WORKER.c.model_entries)))


def set_stopped(tx: Transaction, name: str, stopped: bool) -> None:
    tx.update(AGENT, {"name": name, "stopped": stopped})
    tx.outbox.topics.add(AGENTS_TOPIC)


def add_spec(tx: Transaction, spec: AgentSpec) -> None:
    row = {"hash": spec.hash, "body": spec.model_dump(mode="json"), "created_at": tx.now}
    tx.execute(tx.dialect.insert(SPEC).values(row).on_conflict_do_nothing())


def agents(connection: sa.Connection) -> list[AgentRow]:
    """Removed ones too."""
    return records(AgentRow, connection.execute(sa.select(AGENT).order_by(AGENT.c.name)))


def workers(connection: sa.Connection, dialect: Dialect) -> list[tuple[WorkerRow, str, int]]:
    """Each with its status and the number of jobs that it is running."""
    now = dialect.now(connection)
    running = (
        sa.select(sa.func.count()).where(JOB.c.worker_id == WORKER.c.id, sa.text(RUNNING)).scalar_subquery()
    )
    busy = {row.id: row.jobs for row in connection.execute(sa.select(WORKER.c.id, running.label("jobs")))}
    return [
        (
            row,
            "silent" if row.expires_at < now else "draining" if row.draining else "alive",
            busy.get(row.id, 0),
        )
        for row in records(WorkerRow, connection.execute(sa.select(WORKER).order_by(WORKER.c.id)))
    ]
