"""What the overview needs to count jobs and not attempts, and the order of decided approvals."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_OF_A_FAILURE = ["status", "finished_at", "tenant", "kind", "agent", "error_code", "id"]
_INDEXES = {
    "job_failed": ("job", _OF_A_FAILURE, "status = 'failed'"),
    "approval_decided": ("approval", ["status", "decided_at", "id"], "decided_at IS NOT NULL"),
}


def upgrade() -> None:
    op.add_column("job", sa.Column("retried_at", sa.Double()))
    op.create_table(
        "reopened",
        sa.Column("minute", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(sa.Column(name, _ID, primary_key=True) for name in ("agent", "status")),
        sa.Column("shard", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("jobs", sa.BigInteger(), nullable=False),
    )
    for name, (table, columns, where) in _INDEXES.items():
        op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))
