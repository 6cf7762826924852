"""Stored files."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "file",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("tenant", _ID, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("status", "name", "media_type")),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("conversation_id", _ID),
        sa.Column("key_name", sa.Text()),
        sa.Column("idempotency_key", _ID),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double()),
    )
    op.create_index("file_tenant", "file", ["tenant", "id"])
    for name, column, unique in (
        ("file_conversation", "conversation_id", False),
        ("file_idempotency", "idempotency_key", True),
        ("file_due", "due_at", False),
    ):
        where = sa.text(f"{column} IS NOT NULL")
        op.create_index(name, "file", [column], unique=unique, postgresql_where=where, sqlite_where=where)
    op.create_table(
        "file_use",
        *(sa.Column(name, _ID, primary_key=True) for name in ("conversation_id", "job_id", "file_id")),
        sa.Column("tenant", _ID, nullable=False),
    )
    op.create_index("file_use_file", "file_use", ["file_id"])
