"""Indexes for the filters of the list of jobs, for a conversation's next turn, and for retention."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_FINISHED = "finished_at IS NOT NULL"
_INDEXES = {
    "job_version": (["substr(spec_hash, 1, 12)", "id"], _FINISHED),
    "job_short_id": (["substr(id, 29)"], _FINISHED),
    "job_error": (["error_code", "id"], "error_code IS NOT NULL"),
    "job_next_turn": (["conversation_id", "turn"], "waiting_on = 'turn'"),
}


def upgrade() -> None:
    for name, (parts, where) in _INDEXES.items():
        op.execute(sa.text(f"CREATE INDEX {name} ON job ({', '.join(parts)}) WHERE {where}"))
    op.create_index("conversation_age", "conversation", ["created_at"])
    dialect = op.get_bind().dialect
    if dialect.name == "postgresql":
        has_some = f"{_FINISHED} AND meta::text <> '{{}}'"
        op.execute(
            f"CREATE INDEX job_metadata ON job USING gin ((meta::jsonb) jsonb_path_ops) WHERE {has_some}"
        )
        if (dialect.server_version_info or ()) >= (14,):
            # By these it tells a rare value, which it looks up, from a common one, which is among the newest.
            op.execute("CREATE STATISTICS job_metadata_values ON (meta::jsonb) FROM job")
            op.execute("CREATE STATISTICS job_has_metadata ON (meta::text) FROM job")
        op.execute("ANALYZE job")
