"""Traffic, the code that each worker has, and each version's totals, begun from the jobs that are stored."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_COUNTS, _SUMS = ("jobs", "failures", "priced_jobs", "started_jobs"), ("cost_usd", "seconds")


def upgrade() -> None:
    totals = op.create_table(
        "version_total",
        *(sa.Column(name, _ID, primary_key=True) for name in ("agent", "version", "tenant")),
        sa.Column("shard", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _COUNTS),
        *(sa.Column(name, sa.Double(), nullable=False) for name in _SUMS),
    )
    read = "agent spec_hash tenant kind status cost_usd started_at finished_at"
    job = sa.table("job", *map(sa.column, read.split())).c
    key = job.agent, sa.literal_column("substr(spec_hash, 1, 12)", _ID), job.tenant
    ended = sa.select(
        *key,
        sa.literal_column("0", sa.BigInteger()),
        sa.func.count(),
        sa.func.count().filter(job.status == "failed"),
        sa.func.count(job.cost_usd),
        sa.func.count(job.started_at),
        sa.func.coalesce(sa.func.sum(job.cost_usd), 0),
        sa.func.coalesce(sa.func.sum(job.finished_at - job.started_at), 0),
    ).where(job.kind == "agent", job.finished_at.is_not(None))
    op.execute(totals.insert().from_select(list(totals.c), ended.group_by(*key)))
    # After the scan, so that these tables are not locked during it.
    op.add_column("agent", sa.Column("traffic", sa.JSON()))
    op.add_column("worker", sa.Column("code", sa.JSON()))
    op.add_column("batch", sa.Column("pin", sa.Text()))
