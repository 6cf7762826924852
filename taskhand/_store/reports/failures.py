"""Failed jobs, grouped by cause."""

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._store.db import scope
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.jobs import FAILED, JOB
from taskhand._store.jobs import reading

MAX_READ = 10_000
MAX_CAUSES = 20


def by_cause(connection: sa.Connection, dialect: Dialect, wanted: reading.JobFilter) -> JsonObject:
    """Of the matching jobs that are failed now, and so not of those that were retried."""
    failed = sa.select(*JOB.c["id", "agent", "error_code"]).where(*scope.only(JOB), sa.text(FAILED))
    failed = reading.matching(dialect, failed, wanted)
    order = JOB.c.id if wanted.finished_after is None else JOB.c.finished_at  # whichever an index bounds
    newest = failed.order_by(order.desc()).limit(MAX_READ).subquery()
    cause = (newest.c.error_code.label("code"), newest.c.agent)
    groups = sa.select(*cause, sa.func.count().label("jobs"), sa.func.max(newest.c.id).label("job_id"))
    found = connection.execute(groups.group_by(*cause).order_by(sa.desc("jobs"), *cause)).all()
    shown = found[:MAX_CAUSES]
    examples = sa.select(*JOB.c["id", "error_code", "error_message"])
    examples = examples.where(JOB.c.id.in_([row.job_id for row in shown]))
    messages = {job.id: scope.told(job.error_message, job.error_code) for job in connection.execute(examples)}
    return {
        "failures": [dict(row._mapping, message=messages.get(row.job_id) or "") for row in shown],
        "more_failures": len(found) > MAX_CAUSES or sum(row.jobs for row in found) == MAX_READ,
    }
