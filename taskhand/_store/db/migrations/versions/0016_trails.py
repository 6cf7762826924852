"""A conversation's latest routine events."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("conversation", sa.Column("trail", sa.JSON()))
