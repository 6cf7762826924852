"""Tenants' monthly budgets and secrets."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("tenant", sa.Column("webhook_url", sa.Text()))
    op.add_column("tenant", sa.Column("budget_set_at", sa.Double()))
    op.add_column("tenant", sa.Column("secrets_set_at", sa.Double()))
    op.create_table(
        "monthly_budget",
        sa.Column("tenant", _ID, primary_key=True),
        sa.Column("terms", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("limit_usd", "spent_usd", "reserved_usd", "counted_at")
        ),
        sa.Column("reservations", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("exhausted", "holds_batches", "warned")),
    )
    op.create_table(
        "secret",
        *(sa.Column(name, _ID, primary_key=True) for name in ("tenant", "name")),
        sa.Column("sealed", sa.Text(), nullable=False),
    )
