"""What keeps a file. Whoever adds or drops a use first locks the file's row, so no use outlives its file."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.files import references
from taskhand._store.db.tables.columns import records, unknown
from taskhand._store.db.tables.conversations import NO_JOB
from taskhand._store.db.tables.files import FILE, FILE_USE, FileRow, FileUseRow
from taskhand._store.db.tables.jobs import JOB, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.files import rows
from taskhand.errors import ConflictError

_SCHEDULE = "schedule/"
_FILES_AT_ONCE = 500
_DELETED = FILE.update().values(status="deleted", name="", idempotency_key=None, due_at=0.0)
_IS_UNUSED = ~sa.exists().where(FILE_USE.c.file_id == FILE.c.id)


def give(tx: Transaction, tenant: str, holder: str, ids: Sequence[str]) -> list[FileRow]:
    """Let a conversation read these files of its tenant's. Raises `NotFoundError`."""
    kept = keep(tx, tenant, holder, ids)
    for id in ids:
        if id not in kept:
            raise unknown("file", id[:100])
    return [kept[id] for id in dict.fromkeys(ids)]


def keep(
    tx: Transaction, tenant: str, holder: str, ids: Collection[str], job_id: str = NO_JOB
) -> dict[str, FileRow]:
    """`give`, for those that still exist."""
    if not ids:
        return {}
    wanted = rows.STORED.where(FILE.c.id.in_(ids), FILE.c.tenant == tenant).order_by(FILE.c.id)
    found = {file.id: file for file in records(FileRow, tx.execute(wanted.with_for_update(read=True)))}
    if uses := [
        vars(FileUseRow(conversation_id=holder, job_id=job_id, file_id=id, tenant=tenant)) for id in found
    ]:
        tx.execute(tx.dialect.insert(FILE_USE).on_conflict_do_nothing(), uses)
    return found


def set_for_schedule(tx: Transaction, tenant: str, schedule_id: str, ids: Sequence[str]) -> None:
    tx.execute(FILE_USE.delete().filter_by(conversation_id=_SCHEDULE + schedule_id))
    give(tx, tenant, _SCHEDULE + schedule_id, ids)


def mentioned(connection: sa.Connection, job: JobRow, value: Any) -> dict[str, bool]:
    """The files of the job's conversation whose ids stand in a JSON value, and whether the job made each."""
    uses = connection.execute(sa.select(FILE_USE).filter_by(conversation_id=job.conversation_id)).all()
    ids = set(references.ID.findall(jsonio.dumps(value))) if uses else set()
    made = {use.file_id for use in uses if use.job_id == job.id}
    return {use.file_id: use.file_id in made for use in uses if use.file_id in ids}


def release(connection: sa.Connection, conversation_ids: Sequence[str]) -> None:
    """For conversations that are being deleted. What no other has goes with them."""
    theirs = FILE_USE.c.conversation_id.in_(conversation_ids)
    used = FILE.c.id.in_(sa.select(FILE_USE.c.file_id).where(theirs))
    if connection.scalars(sa.select(FILE.c.id).where(used).order_by(FILE.c.id).with_for_update()).all():
        connection.execute(_DELETED.where(used, ~sa.exists().where(FILE_USE.c.file_id == FILE.c.id, ~theirs)))
        connection.execute(FILE_USE.delete().where(theirs))


def delete(tx: Transaction, id: str) -> None:
    tx.execute(sa.select(FILE.c.id).filter_by(id=id).with_for_update())
    holders = sa.select(FILE_USE.c.conversation_id).filter_by(file_id=id)
    if tx.execute(holders.where(FILE_USE.c.conversation_id.startswith(_SCHEDULE)).limit(1)).first():
        raise ConflictError("A schedule has the file. Change or delete that first.", code="file_in_use")
    live = sa.select(JOB.c.id).where(JOB.c.conversation_id.in_(holders), JOB.c.finished_at.is_(None))
    if job_id := tx.execute(live.limit(1)).scalar():
        message = f"The job {job_id} may still read the file. Wait for it, or cancel it."
        raise ConflictError(message, code="file_in_use")
    tx.execute(FILE_USE.delete().filter_by(file_id=id))
    tx.execute(_DELETED.filter_by(id=id))


def delete_unused(tx: Transaction, *conditions: rows.Condition) -> int:
    """Some of those that match, whether or not their upload ever ended. Gives how many it looked at."""
    unused = sa.select(FILE.c.id).where(FILE.c.status != "deleted", _IS_UNUSED, *conditions)
    ids = tx.execute(unused.order_by(FILE.c.id).limit(_FILES_AT_ONCE).with_for_update()).scalars().all()
    tx.execute(_DELETED.where(FILE.c.id.in_(ids), _IS_UNUSED))  # again, now that no use can be added
    return len(ids)
