"""Waits and signals, and the order in which a workflow got its results."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("step", sa.Column("heard_at", sa.Double()))
    op.add_column("job", sa.Column("hears_each_child", sa.Boolean()))
    op.create_table(
        "wait",
        sa.Column("id", _ID, primary_key=True),
        *(sa.Column(name, _ID, nullable=False) for name in ("job_id", "conversation_id", "step")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("agent", "kind", "name", "status")),
        sa.Column("question", sa.Text()),
        sa.Column("schema", sa.JSON()),
        sa.Column("answer_key", _ID),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
    )
    op.create_index("wait_conversation", "wait", ["conversation_id"])
    _partial_index("wait_open", "wait", ["job_id", "id"], "status = 'open'")
    _partial_index("wait_question", "wait", ["id"], "status = 'open' AND kind = 'question'")
    op.create_table(
        "signal",
        sa.Column("job_id", _ID, primary_key=True),
        sa.Column("number", sa.BigInteger(), primary_key=True),
        sa.Column("name", _ID, nullable=False),
        sa.Column("data", sa.JSON()),
        sa.Column("idempotency_key", _ID),
        sa.Column("taken_by", _ID),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    _partial_index("signal_unread", "signal", ["job_id", "name", "number"], "taken_by IS NULL")
    _partial_index(
        "signal_key", "signal", ["job_id", "idempotency_key"], "idempotency_key IS NOT NULL", unique=True
    )


def _partial_index(name: str, table: str, columns: list[str], where: str, *, unique: bool = False) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
