"""Storing, finding and reading files within the caller's rights, by whichever door."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.files import references
from taskhand._core.jsonio import Message
from taskhand._store import Transaction
from taskhand._store.db.tables.columns import first_record, unknown
from taskhand._store.db.tables.files import FILE, FileRow
from taskhand._store.records.files import contents, rows, uses
from taskhand.errors import InvalidInputError, TooLargeError
from taskhand_api.access.auth import Caller
from taskhand_api.services import Services

MAX_TOKEN_UPLOADS = 1000
MAX_TOKEN_BYTES = 2 * 1024**3
"""Both of one conversation, since a token's holder may be anyone."""


async def store(
    api: Services,
    caller: Caller,
    name: str | None,
    data: contents.Source,
    *,
    media_type: str | None = None,
    idempotency_key: str | None = None,
) -> FileRow:
    """A file of the caller's tenant, and for a token of its conversation. A repeat gives the same file."""
    conversation_id = caller.conversation_id
    if conversation_id is not None:
        await api.store.read(_require_room, conversation_id, 0)
    file = replace(
        await contents.write(api.store, caller.tenant, name, data, media_type),
        conversation_id=conversation_id,
        key_name=caller.name,
        idempotency_key=idempotency_key
        and jsonio.fingerprint([caller.identity, conversation_id, idempotency_key]),
    )
    complete = partial(_complete, file=file)
    try:
        earlier = await api.store.write(complete, conversation_id=conversation_id, create=True)
    except Exception:  # a repeat through another process may have won the race
        await contents.abandon(api.store, file.id)
        if (earlier := await api.store.read(_by_key, file.idempotency_key)) is None:
            raise
    else:
        if earlier is None:
            return file
        await contents.abandon(api.store, file.id)
    if (earlier.name, earlier.sha256) != (file.name, file.sha256):
        message = "This Idempotency-Key was used with another file. Use a new key for a new file."
        raise InvalidInputError(message, code="idempotency_conflict")
    return earlier


def _complete(tx: Transaction, file: FileRow) -> FileRow | None:
    """Gives the earlier file, for a repeat. Left to the unique index, that would undo a whole group."""
    if earlier := _by_key(tx.connection, file.idempotency_key):
        return earlier
    if file.conversation_id is not None:
        _require_room(tx.connection, file.conversation_id, file.size)
    contents.complete(tx, file)
    if file.conversation_id is not None:
        uses.keep(tx, file.tenant, file.conversation_id, [file.id])
        tx.emit(tx.conversation(file.conversation_id), contents.SAVED, rows.document(file))
    return None


def _require_room(connection: sa.Connection, conversation_id: str, more_bytes: int) -> None:
    totals = sa.select(sa.func.count(), sa.func.sum(FILE.c.size)).select_from(FILE)
    count, size = connection.execute(totals.filter_by(conversation_id=conversation_id, status="stored")).one()
    if count >= MAX_TOKEN_UPLOADS or (size or 0) + more_bytes > MAX_TOKEN_BYTES:
        raise TooLargeError(
            f"A conversation takes at most {MAX_TOKEN_UPLOADS:,} uploads, of {MAX_TOKEN_BYTES:,} bytes in "
            "all. Delete some."
        )


def _by_key(connection: sa.Connection, key: str | None) -> FileRow | None:
    if key is None:
        return None
    return first_record(FileRow, connection.execute(rows.STORED.filter_by(idempotency_key=key)))


def seen_by(caller: Caller) -> list[rows.Condition]:
    """Besides its tenant, to which every read is confined."""
    if caller.conversation_id is not None:
        return [rows.in_conversation(caller.conversation_id)]
    return [] if caller.agents is None else [rows.seen_by_key(caller.name, caller.agents)]


async def find(api: Services, caller: Caller, file_id: str) -> FileRow:
    return await api.store.read(rows.get, file_id, *seen_by(caller))


async def require(api: Services, caller: Caller, ids: Collection[str]) -> None:
    """Before they are given to a job, which checks their tenant itself."""
    if ids and (conditions := seen_by(caller)):
        for id in set(ids) - (await api.store.read(rows.find, ids, *conditions)).keys():
            raise unknown("file", id[:100])


async def in_history(api: Services, caller: Caller, history: Iterable[Message]) -> list[str]:
    """Those that a loaded history refers to and the caller may read. Any other counts as deleted."""
    ids = references.ids_in(history)
    return list(await api.store.read(rows.find, ids, *seen_by(caller))) if ids else []
