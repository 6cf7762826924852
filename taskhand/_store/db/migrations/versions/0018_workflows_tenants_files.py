"""Workflows, schedules, tenants, versions, evals and files. Like the first, it imports nothing of ours."""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0001"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TEXT, _COUNT, _FLAG, _JSON = sa.Text(), sa.BigInteger(), sa.Boolean(), sa.JSON()
_REAL: sa.Double[float] = sa.Double()


def upgrade() -> None:
    for table in ("job", "usage"):
        _add(table, _REAL, "unconfirmed_usd", default="0")
    _add("budget", _COUNT, "longest_answer", default="0")
    _add_workflows()
    _add_schedules()
    _add("job", _JSON, "warnings")
    _add("worker", _JSON, "model_entries")
    _add_tenants()
    _add_tenants_money()
    _add_versions_and_evals()
    _add_files()
    _add_subscribers()
    _add_overview()
    _add("batch", _TEXT, "delimiter", "decimal_mark")
    _add("conversation", _JSON, "trail")
    _add_job_filters()


def _add_workflows() -> None:
    _add("step", _REAL, "heard_at")
    _add("job", _FLAG, "hears_each_child")
    op.create_table(
        "wait",
        *_key(_ID, "id"),
        *_required(_ID, "job_id", "conversation_id", "step"),
        *_required(_TEXT, "agent", "kind", "name", "status"),
        *_optional(_TEXT, "question"),
        *_optional(_JSON, "schema"),
        *_optional(_ID, "answer_key"),
        *_required(_REAL, "created_at"),
        *_optional(_REAL, "expires_at"),
    )
    _index("wait_conversation", "wait", ["conversation_id"])
    _index("wait_open", "wait", ["job_id", "id"], where="status = 'open'")
    _index("wait_question", "wait", ["id"], where="status = 'open' AND kind = 'question'")
    op.create_table(
        "signal",
        *_key(_ID, "job_id"),
        *_key(_COUNT, "number"),
        *_required(_ID, "name"),
        *_optional(_JSON, "data"),
        *_optional(_ID, "idempotency_key", "taken_by"),
        *_required(_REAL, "created_at"),
    )
    _index("signal_unread", "signal", ["job_id", "name", "number"], where="taken_by IS NULL")
    has_key = "idempotency_key IS NOT NULL"
    _index("signal_key", "signal", ["job_id", "idempotency_key"], where=has_key, unique=True)


def _add_schedules() -> None:
    op.create_table(
        "schedule",
        *_key(_ID, "id"),
        *_required(_ID, "name", "agent"),
        *_required(_TEXT, "timezone", "if_running"),
        *_required(_REAL, "created_at", "updated_at"),
        *_required(_COUNT, "skipped_ticks", "failed_ticks"),
        *_optional(_ID, "last_job_id"),
        *_optional(_TEXT, "cron", "key_name", "last_outcome"),
        *_optional(_REAL, "every_seconds", "next_at", "due_at", "last_tick_at"),
        *_optional(_JSON, "request", "error"),
    )
    _index("schedule_name", "schedule", ["name"], unique=True)
    _index("schedule_due", "schedule", ["due_at"], where="due_at IS NOT NULL")
    _add("job", _ID, "schedule")
    _index("job_schedule", "job", ["schedule", "id"], where="schedule IS NOT NULL")
    _index("job_schedule_open", "job", ["schedule"], where="schedule IS NOT NULL AND finished_at IS NULL")


def _add_tenants() -> None:
    """All that is stored, and all that older processes go on writing, is the default tenant's."""
    tenant = op.create_table(
        "tenant",
        *_key(_ID, "name"),
        *_required(_REAL, "weight"),
        *_optional(_COUNT, "max_running"),
        *_optional(_REAL, "monthly_budget_usd"),
        *_required(_REAL, "created_at"),
        *_optional(_REAL, "erasing_at"),
        *_optional(_TEXT, "webhook_url"),
        *_optional(_REAL, "budget_set_at", "secrets_set_at"),
    )
    op.bulk_insert(tenant, [{"name": "default", "weight": 1.0, "created_at": time.time()}])
    listed_by = {
        "job": ["id"],
        "batch": ["id"],
        "webhook": ["id"],
        "approval": ["status", "id"],
        "wait": ["status", "id"],
        "schedule": ["name"],
        "memory": ["agent", "number"],
    }
    for table, order in listed_by.items():
        _add(table, _ID, "tenant", default="default")
        _index(f"{table}_tenant", table, ["tenant", *order])
    _add("api_key", _ID, "tenant")
    op.create_table("secret", *_key(_ID, "tenant", "name"), *_required(_TEXT, "sealed"))
    is_sent = "status = 'queued' AND sent_at IS NOT NULL"
    _index("job_tenant_sent", "job", ["queue", "tenant", "priority", "sent_at"], where=is_sent)
    _index("job_tenant_running", "job", ["tenant", "queue"], where="status = 'running'")


def _add_tenants_money() -> None:
    op.create_table(
        "tenant_usage",
        *_key(_COUNT, "day"),
        *_key(_ID, "agent", "model"),
        *_key(_COUNT, "shard"),
        *_required(_COUNT, "calls", "failed_calls", "rate_limited_calls", "unpriced_calls"),
        *_required(_COUNT, "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"),
        *_required(_REAL, "cost_usd", "unconfirmed_usd", "rate_limit_seconds"),
        *_key(_ID, "tenant"),
    )
    _index("usage_tenant", "tenant_usage", ["tenant", "day"])
    op.create_table(
        "monthly_budget",
        *_key(_ID, "tenant"),
        *_required(_TEXT, "terms"),
        *_required(_REAL, "limit_usd", "spent_usd", "reserved_usd", "counted_at"),
        *_required(_COUNT, "reservations"),
        *_required(_FLAG, "exhausted", "holds_batches", "warned"),
    )


def _add_versions_and_evals() -> None:
    """Each version's totals begin from the jobs that are stored."""
    totals = op.create_table(
        "version_total",
        *_key(_ID, "agent", "version", "tenant"),
        *_key(_COUNT, "shard"),
        *_required(_COUNT, "jobs", "failures", "priced_jobs", "started_jobs"),
        *_required(_REAL, "cost_usd", "seconds"),
    )
    read = "agent spec_hash tenant kind status cost_usd started_at finished_at"
    job = sa.table("job", *map(sa.column, read.split())).c
    key = job.agent, sa.literal_column("substr(spec_hash, 1, 12)", _ID), job.tenant
    ended = sa.select(
        *key,
        sa.literal_column("0", _COUNT),
        sa.func.count(),
        sa.func.count().filter(job.status == "failed"),
        sa.func.count(job.cost_usd),
        sa.func.count(job.started_at),
        sa.func.coalesce(sa.func.sum(job.cost_usd), 0),
        sa.func.coalesce(sa.func.sum(job.finished_at - job.started_at), 0),
    ).where(job.kind == "agent", job.finished_at.is_not(None))
    op.execute(totals.insert().from_select(list(totals.c), ended.group_by(*key)))
    _add("agent", _JSON, "traffic")
    _add("worker", _JSON, "code", "scorers")
    _add("batch", _TEXT, "pin")
    _add("batch", _JSON, "plan")
    _add("batch_row", _JSON, "expected", "trial")


def _add_files() -> None:
    op.create_table(
        "file",
        *_key(_ID, "id"),
        *_required(_ID, "tenant"),
        *_required(_TEXT, "status", "name", "media_type"),
        *_required(_COUNT, "size"),
        *_required(_TEXT, "sha256"),
        *_optional(_ID, "conversation_id"),
        *_optional(_TEXT, "key_name"),
        *_optional(_ID, "idempotency_key"),
        *_required(_REAL, "created_at"),
        *_optional(_REAL, "due_at"),
    )
    _index("file_tenant", "file", ["tenant", "id"])
    _index("file_conversation", "file", ["conversation_id"], where="conversation_id IS NOT NULL")
    _index("file_idempotency", "file", ["idempotency_key"], where="idempotency_key IS NOT NULL", unique=True)
    _index("file_due", "file", ["due_at"], where="due_at IS NOT NULL")
    op.create_table("file_use", *_key(_ID, "conversation_id", "job_id", "file_id"), *_required(_ID, "tenant"))
    _index("file_use_file", "file_use", ["file_id"])


def _add_subscribers() -> None:
    _add("webhook", _ID, "subscriber_id")
    op.create_table(
        "subscriber",
        *_key(_ID, "id"),
        *_required(_ID, "tenant", "job_id"),
        *_required(_COUNT, "attempt"),
        *_optional(_TEXT, "key_name"),
        *_required(_TEXT, "name", "url", "scheme"),
        *_optional(_TEXT, "sealed"),
    )
    _index("subscriber_job", "subscriber", ["job_id"])


def _add_overview() -> None:
    _add("job", _REAL, "retried_at")
    op.create_table(
        "reopened",
        *_key(_COUNT, "minute"),
        *_key(_ID, "agent", "status"),
        *_key(_COUNT, "shard"),
        *_required(_COUNT, "jobs"),
    )
    of_a_failure = ["status", "finished_at", "tenant", "kind", "agent", "error_code", "id"]
    _index("job_failed", "job", of_a_failure, where="status = 'failed'")
    _index("approval_decided", "approval", ["status", "decided_at", "id"], where="decided_at IS NOT NULL")
    op.create_table(
        "endings",
        *_key(_ID, "tenant"),
        *_key(_COUNT, "every_seconds", "at"),
        *_key(_ID, "agent", "status"),
        *_key(_COUNT, "up_to_ms"),
        *_required(_COUNT, "jobs", "total_ms", "input_tokens", "output_tokens", "nano_usd"),
    )
    _index("endings_age", "endings", ["every_seconds", "at"])
    mark = op.create_table("endings_mark", *_key(_ID, "id"), *_required(_REAL, "summed_through"))
    op.bulk_insert(mark, [{"id": "mark", "summed_through": 0}])


def _add_job_filters() -> None:
    """For the list of jobs, a conversation's next turn, and retention."""
    finished = "finished_at IS NOT NULL"
    op.execute(f"CREATE INDEX job_version ON job (substr(spec_hash, 1, 12), id) WHERE {finished}")
    op.execute(f"CREATE INDEX job_short_id ON job (substr(id, 29)) WHERE {finished}")
    _index("job_error", "job", ["error_code", "id"], where="error_code IS NOT NULL")
    _index("job_next_turn", "job", ["conversation_id", "turn"], where="waiting_on = 'turn'")
    _index("conversation_age", "conversation", ["created_at"])
    dialect = op.get_bind().dialect
    if dialect.name == "postgresql":
        has_some = f"{finished} AND meta::text <> '{{}}'"
        op.execute(
            f"CREATE INDEX job_metadata ON job USING gin ((meta::jsonb) jsonb_path_ops) WHERE {has_some}"
        )
        if (dialect.server_version_info or ()) >= (14,):
            # By these it tells a rare value, which it looks up, from a common one, which is among the newest.
            op.execute("CREATE STATISTICS job_metadata_values ON (meta::jsonb) FROM job")
            op.execute("CREATE STATISTICS job_has_metadata ON (meta::text) FROM job")
        op.execute("ANALYZE job")


def _add(table: str, kind: Any, *names: str, default: str | None = None) -> None:
    for name in names:
        op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))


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
