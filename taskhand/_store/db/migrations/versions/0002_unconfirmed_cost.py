"""What lost calls may have cost, and the longest answer under each budget."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("job", "usage"):
        op.add_column(table, sa.Column("unconfirmed_usd", sa.Double(), nullable=False, server_default="0"))
    op.add_column("budget", sa.Column("longest_answer", sa.BigInteger(), nullable=False, server_default="0"))
