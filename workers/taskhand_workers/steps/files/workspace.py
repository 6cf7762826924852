"""Confined code finds its conversation's files in one folder, and what it leaves in another is saved."""

import asyncio
import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from taskhand._core import jsonio
from taskhand._core.files import copies
from taskhand._core.files.references import MAX_FILES_OF_JOB
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.files import FileRow
from taskhand._store.records.files import contents, rows
from taskhand_workers.base.tasks import patiently
from taskhand_workers.run.run import Run
from taskhand_workers.sandbox import limits
from taskhand_workers.sandbox.folders import Folders
from taskhand_workers.steps.files import access

MAX_BYTES = 2 * 1024**3


class Workspace:
    def __init__(self, run: Run, folders: Folders) -> None:
        self._run, self._folders = run, folders
        self._placed: set[str] = set()
        self._seen: dict[str, bytes] = {}

    async def fill(self, ids: Sequence[str] | None = None) -> None:
        """Of two with one name, the later has it, and the earlier becomes `name.1.ext`."""
        run = self._run
        if not (
            new := [id for id in (await readable(run) if ids is None else ids) if id not in self._placed]
        ):
            return
        found = await run.host.read(rows.find, new, rows.in_conversation(run.job.conversation_id))
        for file in (found[id] for id in dict.fromkeys(new) if id in found):
            path = await asyncio.to_thread(_make_way, self._folders.files / file.name)
            await patiently(partial(self._copy, file, path))
            self._placed.add(file.id)

    async def _copy(self, file: FileRow, path: Path) -> None:
        with await asyncio.to_thread(path.open, "wb") as copy:
            async for piece in contents.read(self._run.host.store, file):
                await asyncio.to_thread(copy.write, piece)

    async def collect(self, step_key: str | None) -> list[JsonObject]:
        """Save what is new or changed, and say so. With no step, only take note of it."""
        names, keys = await asyncio.to_thread(self._folders.output_names), access.Keys()
        told: list[JsonObject] = []
        if len(names) > limits.MAX_OUTPUT_FILES:
            return [{"not_saved": "*", "why": f"There are more than {limits.MAX_OUTPUT_FILES} outputs."}]
        for name in names:
            data = await asyncio.to_thread(self._folders.read_output, name)
            mark = b"" if data is None else hashlib.sha256(data).digest()
            is_new, self._seen[name] = self._seen.get(name) != mark, mark
            if not is_new or step_key is None:
                continue
            if data is None:
                told.append({"not_saved": jsonio.clean_text(name), "why": "It is not a plain file."})
            else:
                file = await access.save(self._run, keys.next(step_key, name), name, data)
                told.append({"saved": file.model_dump()})
        return told


async def readable(run: Run) -> list[str]:
    """The job's own files and then the conversation's latest, as far as there is room; oldest first."""
    given = {file["id"]: file["size"] for file in run.job.options.files or ()}
    latest, _ = await run.host.read(
        rows.page, rows.in_conversation(run.job.conversation_id), before=None, limit=MAX_FILES_OF_JOB
    )
    ids, room = [], MAX_BYTES
    for id, size in (given | {file.id: file.size for file in latest}).items():
        if size <= room:
            ids.append(id)
            room -= size
    return sorted(ids)


def _make_way(path: Path) -> Path:
    if path.exists():
        path.rename(copies.free_path(path.parent, path.name))
    return path
