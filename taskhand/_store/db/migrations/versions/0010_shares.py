"""Each tenant's waiting and running jobs, for fair shares."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_INDEXES = {
    "job_tenant_sent": (
        ["queue", "tenant", "priority", "sent_at"],
        "status = 'queued' AND sent_at IS NOT NULL",
    ),
    "job_tenant_running": (["tenant", "queue"], "status = 'running'"),
}


def upgrade() -> None:
    for name, (columns, where) in _INDEXES.items():
        op.create_index(name, "job", columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))
