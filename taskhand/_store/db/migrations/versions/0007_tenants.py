"""Tenants. All that is stored, and all that older processes go on writing, is the default tenant's."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_LISTED_BY = {
    "job": ["id"],
    "batch": ["id"],
    "webhook": ["id"],
    "approval": ["status", "id"],
    "wait": ["status", "id"],
    "schedule": ["name"],
    "memory": ["agent", "number"],
}
_COUNTS = (
    *("calls", "failed_calls", "rate_limited_calls", "unpriced_calls"),
    *("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"),
)
_SUMS = ("cost_usd", "unconfirmed_usd", "rate_limit_seconds")


def upgrade() -> None:
    tenant = op.create_table(
        "tenant",
        sa.Column("name", _ID, primary_key=True),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("max_running", sa.BigInteger()),
        sa.Column("monthly_budget_usd", sa.Double()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("erasing_at", sa.Double()),
    )
    op.bulk_insert(tenant, [{"name": "default", "weight": 1.0, "created_at": time.time()}])
    for table, order in _LISTED_BY.items():
        op.add_column(table, sa.Column("tenant", _ID, nullable=False, server_default="default"))
        op.create_index(f"{table}_tenant", table, ["tenant", *order])
    op.add_column("api_key", sa.Column("tenant", _ID))
    op.create_table(
        "tenant_usage",
        sa.Column("day", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, _ID, primary_key=True) for name in ("agent", "model")),
        sa.Column("shard", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _COUNTS),
        *(sa.Column(name, sa.Double(), nullable=False) for name in _SUMS),
        sa.Column("tenant", _ID, primary_key=True),
    )
    op.create_index("usage_tenant", "tenant_usage", ["tenant", "day"])
