"""Reading the files of a job's conversation, and saving new ones. The journal holds only references."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from taskhand._core import jsonio
from taskhand._core.files import media
from taskhand._core.files.references import MAX_FILES_OF_JOB
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.files import File
from taskhand._store import Transaction
from taskhand._store.db.tables.conversations import NO_JOB
from taskhand._store.db.tables.files import FILE_USE, FileRow
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import lifecycle
from taskhand._store.records import steps
from taskhand._store.records.files import contents, rows, uses
from taskhand.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError
from taskhand_workers.base.tasks import patiently
from taskhand_workers.run.run import Run

Data = bytes | str | Path


def id_of(file: File | str) -> str:
    if not isinstance(file, File | str):
        raise InvalidInputError(f"A file is given as a File or by its id, and not as {type(file).__name__}.")
    return file if isinstance(file, str) else file.id


def checked(name: str, data: Data) -> bytes | Path:
    if not isinstance(name, str) or not isinstance(data, bytes | bytearray | memoryview | str | Path):
        raise InvalidInputError("ctx.save_file takes a name, and then bytes, text or a Path.")
    if isinstance(data, Path):
        return data
    data = data.encode(errors="replace") if isinstance(data, str) else bytes(data)
    if len(data) > contents.MAX_BYTES:
        raise TooLargeError(contents.TOO_LARGE)
    return data


async def find(run: Run, ids: Sequence[str]) -> list[FileRow]:
    """Only those of its conversation, since a model may have chosen the ids."""
    if len(ids) > MAX_FILES_OF_JOB:
        raise InvalidInputError(f"A job is given at most {MAX_FILES_OF_JOB} files.")
    clean = [jsonio.clean_text(id[:100]) for id in ids]
    found = await run.host.read(rows.find, clean, rows.in_conversation(run.job.conversation_id))
    for id in clean:
        if id not in found:
            message = f'The job has no file with the id "{id}". Give it one in "files", or save one.'
            raise NotFoundError(message, code="unknown_file")
    return [found[id] for id in clean]


async def read(run: Run, id: str) -> bytes:
    [file] = await find(run, [id])
    return await patiently(partial(contents.read_whole, run.host.store, file))


async def save(run: Run, key: str, name: str, data: bytes | Path, media_type: str | None = None) -> File:
    """Once for each key. Only a retry of the job, perhaps with mended code, puts other bytes in its place."""
    job, store, note = run.job, run.host.store, run.journal.steps.get(key)
    earlier = None if note is None else File(**note.output["file"])
    if note is not None and earlier is not None and note.output["attempt"] == job.attempt:
        return earlier
    if isinstance(data, Path) and not await asyncio.to_thread(data.is_file):
        raise InvalidInputError(f"There is no file {data.name!r} to save.", code="file_not_found")
    file = await patiently(
        partial(contents.write, store, job.tenant, run.secrets.blank(name), data, media_type)
    )
    if earlier is not None and earlier.sha256 == file.sha256:
        await contents.abandon(store, file.id)
        return earlier
    value = {"file": rows.document(file), "attempt": job.attempt}
    if refusal := await run.journal.commit(
        partial(_record, key=key, file=file, value=value, replaced=earlier)
    ):
        await contents.abandon(store, file.id)
        raise refusal
    run.journal.mirror(key, output=value)
    return File(**rows.document(file))


def _record(
    tx: Transaction, job: JobRow, *, key: str, file: FileRow, value: JsonObject, replaced: File | None
) -> ConflictError | None:
    try:
        contents.complete(tx, file)
    except ConflictError as refusal:  # raised here, it would lose the entries that share this commit
        return refusal
    if replaced is not None:
        tx.execute(FILE_USE.delete().filter_by(conversation_id=job.conversation_id, file_id=replaced.id))
        uses.keep(tx, job.tenant, job.conversation_id, [replaced.id], NO_JOB)
    steps.note(tx, job, key=key, value=value)
    lifecycle.tell_ancestors(tx, job, contents.SAVED, rows.document(file))
    maker: JobRow | None = job
    while maker is not None:
        uses.keep(tx, job.tenant, job.conversation_id, [file.id], maker.id)
        maker = tx.job(maker.parent_id) if maker.parent_id else None
    return None


class Keys:
    """Of the files that one step saves: by name, since the bytes of a rerun may hold the time."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, step_key: str, name: str) -> str:
        key = f"{step_key}/file:{jsonio.fingerprint(media.clean_name(name))[:12]}"
        self._seen[key] += 1
        return f"{key}:{self._seen[key] - 1}"
