"""Workers and the definitions that they publish."""

from typing import Any

from taskhand._store.db.tables.columns import Record, count, document, flag, identifier, real, table_of


class SpecRow(Record, table=True):
    """Written once and never changed."""

    __tablename__ = "spec"

    hash: str = identifier(primary_key=True)
    body: Any = document()
    created_at: float = real()


class AgentRow(Record, table=True):
    __tablename__ = "agent"

    name: str = identifier(primary_key=True)
    spec_hash: str | None = identifier(None)
    """Null once the agent has been removed."""
    queue: str = identifier()
    stopped: bool = flag()


class WorkerRow(Record, table=True):
    """One lease per worker process."""

    __tablename__ = "worker"

    id: str = identifier(primary_key=True)
    queues: Any = document()
    concurrency: int = count()
    agents: Any = document()
    """Name to spec hash."""
    tools: Any = document()
    problems: Any = document()
    agent_errors: Any = document()
    draining: bool = flag()
    started_at: float = real()
    seen_at: float = real()
    expires_at: float = real()


class ReceiptRow(Record, table=True):
    """A worker's last commit, which tells it the fate of one that lost its connection."""

    __tablename__ = "receipt"

    worker_id: str = identifier(primary_key=True)
    serial: int = count()


SPEC, AGENT, WORKER, RECEIPT = map(table_of, (SpecRow, AgentRow, WorkerRow, ReceiptRow))
