"""Subscribers of A2A tasks."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("webhook", sa.Column("subscriber_id", _ID))
    op.create_table(
        "subscriber",
        sa.Column("id", _ID, primary_key=True),
        *(sa.Column(name, _ID, nullable=False) for name in ("tenant", "job_id")),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("key_name", sa.Text()),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "url", "scheme")),
        sa.Column("sealed", sa.Text()),
    )
    op.create_index("subscriber_job", "subscriber", ["job_id"])
