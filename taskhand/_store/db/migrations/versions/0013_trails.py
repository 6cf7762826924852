"""A conversation's latest routine events."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("conversation", sa.Column("trail", sa.JSON()))
