"""Sums of each tenant's ended jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_NUMBER = sa.BigInteger()
_AMOUNTS = ("jobs", "total_ms", "input_tokens", "output_tokens", "nano_usd")


def upgrade() -> None:
    op.create_table(
        "endings",
        sa.Column("tenant", _ID, primary_key=True),
        *(sa.Column(name, _NUMBER, primary_key=True) for name in ("every_seconds", "at")),
        *(sa.Column(name, _ID, primary_key=True) for name in ("agent", "status")),
        sa.Column("up_to_ms", _NUMBER, primary_key=True),
        *(sa.Column(name, _NUMBER, nullable=False) for name in _AMOUNTS),
    )
    op.create_index("endings_age", "endings", ["every_seconds", "at"])
    mark = op.create_table(
        "endings_mark",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("summed_through", sa.Double(), nullable=False),
    )
    op.bulk_insert(mark, [{"id": "mark", "summed_through": 0}])
