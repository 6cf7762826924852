"""A batch's file, from the request to checked rows. Both wait on disk, so memory stays flat."""

import asyncio
import hashlib
import pickle
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from fastapi import Request

from taskhand import _datasets as datasets
from taskhand._core import jsonio
from taskhand._core.files import scratch
from taskhand._store.db.dialect import Row
from taskhand.errors import BadRequestError, InvalidInputError, TaskhandError
from taskhand_api.http import bodies

MAX_PROBLEMS = 100
"""An error lists this many bad rows, and counts the rest."""
PREVIEW_ROWS = 5
MAX_FILES_CHECKED_AT_ONCE = 2
CHUNK_ROWS = 1000
CHUNK_CHARACTERS = 2**20

Opener = Callable[..., AbstractContextManager[datasets.Dataset]]
"""Is given a path, `options` and `name`."""
Keep = Literal["all", "while_good", "none"]
"""Which rows are kept on disk, to be loaded."""

_PROBLEMS_IN_MESSAGE = 3
_ROWS_PER_TURN = 50
_LOOK_SECONDS = 0.2

_checkers = ThreadPoolExecutor(MAX_FILES_CHECKED_AT_ONCE, thread_name_prefix="taskhand-upload")


@dataclass(frozen=True)
class Upload:
    path: Path
    name: str | None
    digest: str


@dataclass(frozen=True)
class Checked:
    dataset: datasets.Dataset
    """It has been read, and is closed."""
    total: int
    bad: int
    copies: int
    """How many of the batch's rows each of the file's makes."""
    first_rows: list[datasets.Row]
    problems: list[datasets.Problem]
    path: Path

    def require_fit(self, *, skip_bad_rows: bool) -> None:
        bad, total = self.bad, self.total
        if not bad or (skip_bad_rows and bad < total):
            return
        shown = "; ".join(map(str, self.problems[:_PROBLEMS_IN_MESSAGE]))
        more = f"; and {bad - _PROBLEMS_IN_MESSAGE:,} more" if bad > _PROBLEMS_IN_MESSAGE else ""
        advice = "Correct the file" + ("" if bad == total else ", or set the option `skip_bad_rows`")
        raise InvalidInputError(
            f"{bad:,} of {total:,} rows cannot run: {shown}{more}. {advice}.",
            code="invalid_rows",
            bad_rows=bad,
            errors=[asdict(one) for one in self.problems],
        )

    def chunks(self) -> Iterator[list[Row]]:
        """The rows as they are stored, a transaction's worth at a time."""
        with self.path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


@asynccontextmanager
async def received(request: Request, name: str | None) -> AsyncIterator[Upload]:
    """The body, or the `file` of a form, in a folder that goes when the block ends."""
    try:
        with scratch.folder() as folder:
            yield await _save(request, folder / "upload", name)
    except OSError as error:
        message = f"The API cannot keep the upload ({error.strerror}). Give it a TMPDIR with enough room."
        raise TaskhandError(message, code="no_room") from error


async def _save(request: Request, path: Path, name: str | None) -> Upload:
    too_large = f"The file is larger than {datasets.MAX_FILE_BYTES:,} bytes. Split it."
    digest = hashlib.sha256()
    async with bodies.sent_file(request, datasets.MAX_FILE_BYTES, too_large) as sent:
        with path.open("wb") as file:
            async for piece in sent.pieces:
                digest.update(piece)
                await asyncio.to_thread(file.write, piece)
    name = name or sent.name
    return Upload(path, name and jsonio.clean_text(name[:200]), digest.hexdigest())


async def check(
    request: Request, upload: Upload, open_file: Opener, options: datasets.ReadOptions, *, keep: Keep
) -> Checked:
    """Read the whole file, in a thread, for as long as its sender waits."""
    given_up = threading.Event()
    read = partial(_check, upload, open_file, options, keep, given_up)
    checking = asyncio.get_running_loop().run_in_executor(_checkers, read)
    while not (await asyncio.wait([checking], timeout=_LOOK_SECONDS))[0]:
        if await request.is_disconnected():
            given_up.set()
    return checking.result()


async def require_sender(request: Request) -> None:
    """To hang up is how a person stops an upload, so nothing may start after it."""
    if await request.is_disconnected():
        raise _stopped()


def _stopped() -> BadRequestError:
    return BadRequestError("The upload was stopped before it was accepted.")


def _check(
    upload: Upload, open_file: Opener, options: datasets.ReadOptions, keep: Keep, given_up: threading.Event
) -> Checked:
    first_rows: list[datasets.Row] = []
    problems: list[datasets.Problem] = []
    total = bad = 0
    copies = 1
    path = upload.path.with_name("rows")
    with (
        open_file(upload.path, options=options, name=upload.name) as dataset,
        path.open("wb") as file,
    ):
        spool = _Spool(file)
        for row in dataset.rows:
            first_rows += [row] if total < PREVIEW_ROWS else []
            if row.problem is not None:
                bad += 1
                problems += [row.problem] if bad <= MAX_PROBLEMS else []
            if keep == "all" or (keep == "while_good" and not bad):
                copies = len(row.trials) or 1
                for index, (input, expected) in enumerate(row.trials or [(row.input, None)]):
                    spool.add(_stored(total * copies + index, row, input) | {"expected": expected})
            total += 1
            if total % _ROWS_PER_TURN == 0:
                time.sleep(0)  # or each step of every other request would wait out this thread's time slice
                if given_up.is_set():
                    raise _stopped()
        spool.flush()
    return Checked(dataset, total, bad, copies, first_rows, problems, path)


def _stored(position: int, row: datasets.Row, input: object) -> Row:
    error = row.problem and {"code": "invalid_input", "message": jsonio.clean_text(str(row.problem))}
    return {
        "position": position,
        "number": row.number,
        "cells": jsonio.dumps(row.cells),
        "input": jsonio.dumps(input),
        "state": "skipped" if error else "new",
        "error": error,
    }


class _Spool:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._rows: list[Row] = []
        self._characters = 0

    def add(self, row: Row) -> None:
        self._rows.append(row)
        self._characters += len(row["cells"]) + len(row["input"])
        if len(self._rows) >= CHUNK_ROWS or self._characters >= CHUNK_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            pickle.dump(self._rows, self._file)
        self._rows, self._characters = [], 0
