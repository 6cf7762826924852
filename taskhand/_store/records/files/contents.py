"""A file's bytes, in and out: a commit announces them, they are written, and a commit completes the file."""

import asyncio
import hashlib
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa
import uuid_utils

from taskhand._core.files import media
from taskhand._store.db.blobs import PIECE_BYTES
from taskhand._store.db.database import Store
from taskhand._store.db.tables.files import FILE, FileRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.files import rows
from taskhand.errors import ConfigError, ConflictError, TaskhandError, TooLargeError

MAX_BYTES = 500 * 1024 * 1024
TOO_LARGE = f"A file is at most {MAX_BYTES:,} bytes."
WRITE_SECONDS = 6 * 3600
"""After this long, a write that has not been completed is taken for a crashed one's."""
SAVED = "file.saved"

Source = bytes | Path | AsyncIterable[bytes]


async def write(
    store: Store, tenant: str, name: str | None, source: Source, media_type: str | None = None
) -> FileRow:
    """Gives the row to `complete`. Until then nobody can see the file."""
    file = FileRow(id=str(uuid_utils.uuid7()), tenant=tenant)
    digest, size, start = hashlib.sha256(), 0, b""

    async def measured() -> AsyncIterator[bytes]:
        nonlocal size, start
        async for piece in _pieces(source):
            if (size := size + len(piece)) > MAX_BYTES:
                raise TooLargeError(TOO_LARGE)
            digest.update(piece)
            start += piece[: media.START_BYTES - len(start)]
            yield piece

    await store.write(
        lambda tx: tx.insert(FILE, vars(file) | {"created_at": tx.now, "due_at": tx.now + WRITE_SECONDS})
    )
    try:
        await store.blobs.put(file.id, measured())
    except Exception:
        await abandon(store, file.id)
        raise
    name = media.clean_name(name)
    return replace(
        file,
        name=name,
        media_type=media.media_type(start, name, media_type),
        size=size,
        sha256=digest.hexdigest(),
    )


async def _pieces(source: Source) -> AsyncIterator[bytes]:
    if isinstance(source, bytes):
        for at in range(0, len(source), PIECE_BYTES):
            yield source[at : at + PIECE_BYTES]
    elif isinstance(source, Path):
        with await asyncio.to_thread(source.open, "rb") as stream:
            while piece := await asyncio.to_thread(stream.read, PIECE_BYTES):
                yield piece
    else:
        async for piece in source:
            yield piece


def complete(tx: Transaction, file: FileRow) -> None:
    values = vars(file) | {"status": "stored", "created_at": tx.now, "due_at": None}
    if not tx.execute(FILE.update().filter_by(id=file.id, status="writing").values(values)).rowcount:
        raise ConflictError("The file was erased while it was being written.", code="file_erased")


async def abandon(store: Store, id: str) -> None:
    """Remove what was written, unless it has been completed. What cannot be done now, a sweep does later."""
    given_up = FILE.update().filter_by(id=id, status="writing").values(status="deleted", due_at=0.0)
    with suppress(TaskhandError):
        await store.write(lambda tx: tx.execute(given_up).rowcount)
        if not await store.read(rows.find, [id]):
            await _remove(store, [id])


async def sweep(store: Store, *conditions: rows.Condition) -> int:
    """Remove the bytes of deleted files, and what crashed writes have left. Any process may, at any time."""
    removed = 0
    while ids := await store.write(partial(_take_due, conditions=conditions)):
        await _remove(store, ids)
        removed += len(ids)
    return removed


def _take_due(tx: Transaction, conditions: tuple[rows.Condition, ...]) -> list[str]:
    due = sa.select(FILE.c.id).where(FILE.c.due_at <= tx.now, *conditions).limit(32)
    ids = list(tx.execute(due.with_for_update(skip_locked=True)).scalars())
    if ids:
        tx.execute(FILE.update().where(FILE.c.id.in_(ids)).values(status="deleted"))
    return ids


async def _remove(store: Store, ids: list[str]) -> None:
    await asyncio.gather(*map(store.blobs.delete, ids))
    await store.write(lambda tx: tx.execute(FILE.delete().where(FILE.c.id.in_(ids))).rowcount)


async def read(store: Store, file: FileRow, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
    try:
        async for piece in store.blobs.read(
            file.id, start, file.size if end is None else min(end, file.size)
        ):
            yield piece
    except FileNotFoundError:
        await store.read(rows.get, file.id)  # it may just have been deleted
        raise ConfigError(
            f'The file "{file.name}" is not in the file store that this process sees. Set '
            "TASKHAND_FILES_URL to one folder or bucket that the API and every worker share.",
            code="files_not_shared",
        ) from None


async def read_whole(store: Store, file: FileRow, end: int | None = None) -> bytes:
    return b"".join([piece async for piece in read(store, file, 0, end)])
