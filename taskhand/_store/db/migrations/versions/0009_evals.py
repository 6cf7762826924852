"""Evals: a batch's variants, what its rows should answer and how they scored, and workers' scorers."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("batch", sa.Column("plan", sa.JSON()))
    op.add_column("batch_row", sa.Column("expected", sa.JSON()))
    op.add_column("batch_row", sa.Column("trial", sa.JSON()))
    op.add_column("worker", sa.Column("scorers", sa.JSON()))
