"""Schedules, and the name of its schedule on a job."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "schedule",
        sa.Column("id", _ID, primary_key=True),
        *_columns(_ID, "name agent"),
        *_columns(sa.Text(), "timezone if_running"),
        *_columns(sa.Double(), "created_at updated_at"),
        *_columns(sa.BigInteger(), "skipped_ticks failed_ticks"),
        *_columns(_ID, "last_job_id", nullable=True),
        *_columns(sa.Text(), "cron key_name last_outcome", nullable=True),
        *_columns(sa.Double(), "every_seconds next_at due_at last_tick_at", nullable=True),
        *_columns(sa.JSON(), "request error", nullable=True),
    )
    op.create_index("schedule_name", "schedule", ["name"], unique=True)
    _partial_index("schedule_due", "schedule", ["due_at"], "due_at IS NOT NULL")
    op.add_column("job", sa.Column("schedule", _ID))
    _partial_index("job_schedule", "job", ["schedule", "id"], "schedule IS NOT NULL")
    _partial_index("job_schedule_open", "job", ["schedule"], "schedule IS NOT NULL AND finished_at IS NULL")


def _columns(kind: Any, names: str, *, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))
