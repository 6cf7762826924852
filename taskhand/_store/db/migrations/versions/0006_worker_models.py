"""The entries that each worker has, so that a fork can pin one."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("worker", sa.Column("model_entries", sa.JSON()))
