"""The tool calls that a turn has left to its caller."""

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.records import messages


def left_by(connection: sa.Connection, job: WholeJob) -> list[JsonObject]:
    """Those of its last round that have no result, in order."""
    if job.status != "succeeded" or not job.options.client_tools:
        return []
    own = sa.select(MESSAGE.c.body).where(messages.of_job(job), MESSAGE.c.seq.is_not(None))
    last_round = own.with_only_columns(sa.func.max(MESSAGE.c.seq)).where(MESSAGE.c.key.endswith("/model"))
    since = own.where(MESSAGE.c.seq >= last_round.correlate(None).scalar_subquery())
    found = connection.scalars(since.order_by(MESSAGE.c.seq)).all()
    answered = {message.get("tool_call_id") for message in found}
    return [call for one in found[:1] for call in one.get("tool_calls") or () if call["id"] not in answered]
