"""The first tables. A released migration never changes, so this imports nothing of taskhand's."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TEXT, _COUNT, _FLAG, _JSON = sa.Text(), sa.BigInteger(), sa.Boolean(), sa.JSON()
_REAL: sa.Double[float] = sa.Double()

_FULL_TEXT_INDEX = {
    # Without fastupdate there is no list of pending entries for every search to read through.
    "postgresql": (
        "CREATE INDEX memory_terms ON memory USING gin (array_to_tsvector(string_to_array(terms, ' '))) "
        "WITH (fastupdate = off)",
    ),
    "sqlite": (
        "CREATE VIRTUAL TABLE memory_terms USING fts5(terms, content = memory, content_rowid = number, "
        "tokenize = ascii, detail = none, columnsize = 0)",
        "CREATE TRIGGER memory_added AFTER INSERT ON memory BEGIN "
        "INSERT INTO memory_terms (rowid, terms) VALUES (new.number, new.terms); END",
        "CREATE TRIGGER memory_deleted AFTER DELETE ON memory BEGIN "
        "INSERT INTO memory_terms (memory_terms, rowid, terms) VALUES ('delete', old.number, old.terms); END",
    ),
}


def upgrade() -> None:
    op.create_table(
        "agent",
        *_key(_ID, "name"),
        *_optional(_ID, "spec_hash"),
        *_required(_ID, "queue"),
        *_required(_FLAG, "stopped"),
    )
    op.create_table(
        "api_key",
        *_key(_ID, "name"),
        *_required(_ID, "hash"),
        *_optional(_JSON, "scopes", "agents"),
        *_required(_TEXT, "created_by"),
        *_required(_REAL, "created_at"),
        *_optional(_REAL, "revoked_at"),
    )
    _index("api_key_hash", "api_key", ["hash"], unique=True)
    op.create_table(
        "approval",
        *_key(_ID, "id"),
        *_required(_ID, "job_id", "conversation_id"),
        *_required(_TEXT, "agent", "step", "tool"),
        *_optional(_JSON, "arguments"),
        *_optional(_TEXT, "why"),
        *_required(_TEXT, "status"),
        *_optional(_JSON, "edited_arguments"),
        *_optional(_TEXT, "reason", "decided_by"),
        *_required(_REAL, "created_at"),
        *_optional(_REAL, "expires_at", "decided_at"),
    )
    _index("approval_conversation", "approval", ["conversation_id"])
    _index("approval_expiry", "approval", ["expires_at"], where="status = 'pending'")
    _index("approval_pending", "approval", ["id"], where="status = 'pending'")
    op.create_table(
        "batch",
        *_key(_ID, "id"),
        *_required(_ID, "agent"),
        *_optional(_ID, "fingerprint", "idempotency_key"),
        *_optional(_TEXT, "key_name", "name"),
        *_required(_TEXT, "format", "columns"),
        *_optional(_JSON, "notes"),
        *_required(_COUNT, "total", "skipped"),
        *_optional(_TEXT, "webhook_url"),
        *_required(_REAL, "created_at"),
        *_required(_ID, "status", "spec_hash", "queue"),
        *_optional(_TEXT, "pause_code", "pause_message"),
        *_optional(_REAL, "budget_usd", "upload_budget_usd"),
        *_required(_FLAG, "sampling"),
        *_required(_COUNT, "unread_from", "new", "next", "active", "succeeded", "failed", "cancelled"),
        *_optional(_JSON, "usage", "streak"),
        *_required(_REAL, "busy_seconds", "busy_until", "touched_at"),
        *_optional(_REAL, "finished_at"),
    )
    _index("batch_fingerprint", "batch", ["fingerprint"], where="fingerprint IS NOT NULL")
    _index("batch_idempotency", "batch", ["idempotency_key"], where="idempotency_key IS NOT NULL")
    _index(
        "batch_unsettled",
        "batch",
        ["id"],
        where="status IN ('preparing', 'running', 'discarded') OR active > 0",
    )
    op.create_table(
        "batch_row",
        *_key(_ID, "batch_id"),
        *_key(_COUNT, "position"),
        *_required(_COUNT, "number"),
        *_required(_TEXT, "cells", "input", "state"),
        *_optional(_ID, "job_id"),
        *_optional(_COUNT, "attempt"),
        *_optional(_JSON, "output", "error", "usage"),
    )
    _index("batch_row_active", "batch_row", ["job_id"], where="state = 'active'")
    _index("batch_row_failed", "batch_row", ["batch_id", "position"], where="state = 'failed'")
    _index("batch_row_next", "batch_row", ["batch_id", "position"], where="state = 'next'")
    op.create_table(
        "budget",
        *_key(_ID, "id"),
        *_optional(_ID, "conversation_id", "parent_id"),
        *_required(_REAL, "limit_usd", "spent_usd", "reserved_usd"),
        *_required(_COUNT, "reservations"),
        *_required(_FLAG, "exhausted"),
    )
    _index("budget_conversation", "budget", ["conversation_id"], where="conversation_id IS NOT NULL")
    op.create_table(
        "conversation",
        *_key(_ID, "id"),
        *_required(_REAL, "created_at"),
        *_optional(_JSON, "state"),
        *_optional(_TEXT, "agent", "spec_hash"),
        *_required(_COUNT, "state_version", "events", "turns", "open_turns", "messages", "history_after"),
        *_required(_FLAG, "history_loaded"),
    )
    op.create_table(
        "event",
        *_key(_ID, "conversation_id"),
        *_key(_COUNT, "seq"),
        *_key(_ID, "job_id"),
        *_optional(_COUNT, "job_seq"),
        *_optional(_TEXT, "origin_id"),
        *_required(_TEXT, "type"),
        *_optional(_ID, "step"),
        *_optional(_JSON, "data"),
        *_required(_REAL, "created_at"),
    )
    _index("event_job", "event", ["job_id", "job_seq"], where="job_seq IS NOT NULL")
    op.create_table("inbox", *_key(_ID, "job_id"), *_key(_COUNT, "position"), *_required(_TEXT, "content"))
    op.create_table(
        "job",
        *_key(_ID, "id"),
        *_required(_TEXT, "kind"),
        *_required(_ID, "agent", "spec_hash", "conversation_id"),
        *_optional(_COUNT, "turn"),
        *_optional(_ID, "parent_id", "parent_key"),
        *_required(_COUNT, "depth"),
        *_optional(_ID, "batch_id"),
        *_required(_ID, "queue"),
        *_required(_COUNT, "priority"),
        *_optional(_ID, "idempotency_key"),
        *_optional(_TEXT, "request_hash", "key_name", "webhook_url"),
        *_required(_REAL, "created_at"),
        *_optional(_JSON, "input", "meta", "options"),
        *_required(_ID, "status"),
        *_optional(_TEXT, "waiting_on", "waiting_reason"),
        *_required(_COUNT, "attempt"),
        *_optional(_JSON, "output"),
        *_optional(_TEXT, "error_code", "error_message"),
        *_required(_COUNT, "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"),
        *_optional(_REAL, "cost_usd"),
        *_required(_COUNT, "max_steps"),
        *_required(_REAL, "timeout_seconds", "run_seconds"),
        *_optional(_REAL, "budget_usd"),
        *_optional(_ID, "budget_id"),
        *_optional(_JSON, "reserved", "history"),
        *_required(_COUNT, "epoch"),
        *_optional(_ID, "worker_id"),
        *_required(_COUNT, "crashes", "strikes"),
        *_required(_FLAG, "isolated", "woken", "memorable"),
        *_required(_COUNT, "events", "unread", "children", "open_children", "descendants"),
        *_optional(
            _REAL, "run_at", "sent_at", "expires_at", "due_at", "claimed_at", "started_at", "finished_at"
        ),
    )
    _index(
        "job_active_turn",
        "job",
        ["conversation_id"],
        where="turn IS NOT NULL AND finished_at IS NULL AND (waiting_on IS NULL OR waiting_on <> 'turn')",
        unique=True,
    )
    _index("job_agent", "job", ["agent", "id"])
    _index("job_batch", "job", ["batch_id", "id"], where="batch_id IS NOT NULL")
    _index("job_child", "job", ["parent_id", "parent_key"], where="parent_id IS NOT NULL", unique=True)
    _index("job_conversation", "job", ["conversation_id", "id"])
    _index("job_due", "job", ["due_at"], where="due_at IS NOT NULL")
    _index("job_finished", "job", ["finished_at"], where="finished_at IS NOT NULL")
    _index("job_idempotency", "job", ["idempotency_key"], where="idempotency_key IS NOT NULL", unique=True)
    _index("job_parked", "job", ["agent"], where="waiting_on = 'agent_stopped'")
    _index("job_running", "job", ["worker_id"], where="status = 'running'")
    _index(
        "job_sent", "job", ["queue", "priority", "sent_at"], where="status = 'queued' AND sent_at IS NOT NULL"
    )
    _index("job_status", "job", ["status", "id"])
    op.create_table(
        "memory",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *_required(_ID, "id", "agent", "scope"),
        *_required(_TEXT, "kind"),
        *_optional(_JSON, "content", "tags", "outcome"),
        *_optional(_ID, "job_id", "conversation_id"),
        *_required(_REAL, "created_at"),
        *_required(_TEXT, "terms"),
    )
    _index("memory_agent", "memory", ["agent", "number"])
    _index("memory_conversation", "memory", ["conversation_id"], where="conversation_id IS NOT NULL")
    _index("memory_id", "memory", ["id"], unique=True)
    _index("memory_scope", "memory", ["agent", "scope", "number"])
    op.create_table(
        "message",
        *_key(_ID, "conversation_id", "job_id", "key"),
        *_optional(_COUNT, "seq"),
        *_optional(_JSON, "body"),
    )
    _index("message_history", "message", ["conversation_id", "seq"], where="seq IS NOT NULL")
    op.create_table("receipt", *_key(_ID, "worker_id"), *_required(_COUNT, "serial"))
    op.create_table("sample", *_key(_COUNT, "every_seconds", "at"), *_optional(_JSON, "totals"))
    op.create_table("spec", *_key(_ID, "hash"), *_optional(_JSON, "body"), *_required(_REAL, "created_at"))
    op.create_table(
        "step",
        *_key(_ID, "job_id", "key"),
        *_required(_COUNT, "position"),
        *_required(_TEXT, "kind", "name", "status"),
        *_required(_COUNT, "tries"),
        *_optional(_JSON, "input", "output", "error", "usage"),
        *_required(_REAL, "started_at"),
        *_optional(_REAL, "finished_at"),
    )
    op.create_table(
        "tally",
        *_key(_ID, "agent", "measure"),
        *_key(_COUNT, "up_to_ms", "shard"),
        *_required(_COUNT, "jobs", "total_ms"),
    )
    op.create_table(
        "usage",
        *_key(_COUNT, "day"),
        *_key(_ID, "agent", "model"),
        *_key(_COUNT, "shard"),
        *_required(
            _COUNT,
            "calls",
            "failed_calls",
            "rate_limited_calls",
            "unpriced_calls",
            "input_tokens",
            "output_tokens",
            "cached_tokens",
            "reasoning_tokens",
        ),
        *_required(_REAL, "cost_usd", "rate_limit_seconds"),
    )
    op.create_table(
        "webhook",
        *_key(_ID, "id"),
        *_required(_TEXT, "type", "url", "agent"),
        *_optional(_ID, "conversation_id", "job_id", "batch_id"),
        *_optional(_JSON, "data"),
        *_required(_REAL, "created_at"),
        *_required(_ID, "status"),
        *_required(_COUNT, "claims", "failures"),
        *_optional(_JSON, "attempts"),
        *_optional(_REAL, "due_at"),
    )
    _index("webhook_batch", "webhook", ["batch_id"], where="batch_id IS NOT NULL")
    _index("webhook_conversation", "webhook", ["conversation_id"], where="conversation_id IS NOT NULL")
    _index("webhook_due", "webhook", ["due_at"], where="due_at IS NOT NULL")
    _index("webhook_job", "webhook", ["job_id"], where="job_id IS NOT NULL")
    _index("webhook_status", "webhook", ["status", "id"])
    op.create_table(
        "worker",
        *_key(_ID, "id"),
        *_optional(_JSON, "queues"),
        *_required(_COUNT, "concurrency"),
        *_optional(_JSON, "agents", "tools", "problems", "agent_errors"),
        *_required(_FLAG, "draining"),
        *_required(_REAL, "started_at", "seen_at", "expires_at"),
    )
    for statement in _FULL_TEXT_INDEX[op.get_bind().dialect.name]:
        op.get_bind().exec_driver_sql(statement)


def _key(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _index(
    name: str, table: str, columns: list[str], *, where: str | None = None, unique: bool = False
) -> None:
    condition = None if where is None else sa.text(where)
    op.create_index(name, table, columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
