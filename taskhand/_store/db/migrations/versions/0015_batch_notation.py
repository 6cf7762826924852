"""How a batch's file separates its cells and marks its decimals, so that its results can do the same."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("batch", sa.Column("delimiter", sa.Text()))
    op.add_column("batch", sa.Column("decimal_mark", sa.Text()))
