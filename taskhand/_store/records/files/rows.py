"""Finding files."""

from collections.abc import Collection

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.files import File
from taskhand._store.db import paging
from taskhand._store.db.tables.columns import one_record, records
from taskhand._store.db.tables.conversations import CONVERSATION
from taskhand._store.db.tables.files import FILE, FILE_USE, FileRow
from taskhand._store.db.tables.jobs import JobRow

Condition = sa.ColumnElement[bool]

STORED = sa.select(FILE).where(FILE.c.status == "stored")


def document(file: FileRow) -> JsonObject:
    return {name: getattr(file, name) for name in File.model_fields}


def get(connection: sa.Connection, id: str, *conditions: Condition) -> FileRow:
    return one_record(
        FileRow, connection.execute(STORED.where(FILE.c.id == id, *conditions)), "file", id[:100]
    )


def find(connection: sa.Connection, ids: Collection[str], *conditions: Condition) -> dict[str, FileRow]:
    found = records(FileRow, connection.execute(STORED.where(FILE.c.id.in_(ids), *conditions)))
    return {file.id: file for file in found}


def page(
    connection: sa.Connection, *conditions: Condition, before: str | None, limit: int
) -> paging.Page[FileRow]:
    """Newest first."""
    query = STORED.where(*conditions, *([FILE.c.id < before] if before else ()))
    return paging.read(connection, FileRow, query.order_by(FILE.c.id.desc()), limit, FILE.c.name)


def of_job(connection: sa.Connection, job: JobRow, *, after: str | None, limit: int) -> paging.Page[FileRow]:
    """What it and its descendants have made, oldest first."""
    made = sa.select(FILE_USE.c.file_id).filter_by(conversation_id=job.conversation_id, job_id=job.id)
    query = STORED.where(FILE.c.id.in_(made), FILE.c.id > (after or ""))
    return paging.read(connection, FileRow, query.order_by(FILE.c.id), limit, FILE.c.name)


def in_conversation(conversation_id: str) -> Condition:
    return FILE.c.id.in_(sa.select(FILE_USE.c.file_id).filter_by(conversation_id=conversation_id))


def seen_by_key(key_name: str | None, agents: Collection[str]) -> Condition:
    """A key for some agents sees its own uploads, and the files of those agents' conversations."""
    theirs = (FILE_USE.c.conversation_id == CONVERSATION.c.id, CONVERSATION.c.agent.in_(agents))
    return (FILE.c.key_name == key_name) | sa.exists().where(FILE_USE.c.file_id == FILE.c.id, *theirs)
