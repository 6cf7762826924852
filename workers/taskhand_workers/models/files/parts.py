"""One stored file as ordinary content parts, which every wire can send."""

import asyncio
import base64
import io
import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from taskhand._core import jsonio
from taskhand._core.files import decoding, media
from taskhand._core.jsonio import JsonObject
from taskhand._store import Store
from taskhand._store.db.tables.files import FileRow
from taskhand._store.records.files import contents
from taskhand.errors import InvalidInputError
from taskhand_workers.models.endpoints import is_ollama
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.models.files import readers
from taskhand_workers.models.files.apart import Apart
from taskhand_workers.models.files.room import Room

MAX_CACHED_FILES = 1000
MAX_CACHED_BYTES = 64 * 1024 * 1024
MAX_SIDE_PIXELS = 2000
"""Of a picture that is scaled down: the most that Claude takes in a call with many."""
CAN_SCALE = find_spec("PIL") is not None

# A server that does not take PDFs may drop one without a word, so only these are sent one unasked.
_READS_PDFS = re.compile(r"(^|[/.])(gpt-(4o|4\.|[5-9])|o\d|claude-|gemini-)")

Form = int | Literal["whole", "scaled"]
"""A number is for its text, up to that length."""


@dataclass(frozen=True)
class Shown:
    parts: list[JsonObject]
    size: int
    loss: str | None = None
    """What the model does not see of it, for the job's warning."""


def takes_pdfs(endpoint: Endpoint) -> bool:
    if endpoint.spec.native_pdf is not None:
        return endpoint.spec.native_pdf
    return bool(_READS_PDFS.search(endpoint.model_name)) and not is_ollama(endpoint)


def left_out(file: FileRow, why: str) -> Shown:
    """The model is told too, or it would answer as if it had read the file."""
    note = f"{_label(file)} You cannot see its content: {why}. If your answer depends on it, say so."
    return Shown([_text(note)], len(note), f'The model did not see "{file.name}": {why}.')


class FileParts:
    """Keeps the latest, since each round of a job sends its files again, and jobs share them."""

    def __init__(self, store: Store) -> None:
        self._store, self.room = store, Room()
        self._cache: dict[tuple[str, Form], Shown] = {}
        self._cached_bytes = 0
        self._loading: dict[tuple[str, Form], asyncio.Task[Shown]] = {}
        self._pdfs, self._pictures = Apart(readers.pdf_text), Apart(readers.small_picture)

    async def get(self, file: FileRow, form: Form) -> Shown:
        key = (file.id, form)
        if (shown := self._cache.get(key)) is None:
            if key not in self._loading:
                self._loading[key] = asyncio.create_task(self._load(file, form))
                self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
            shown = await asyncio.shield(self._loading[key])
        self._forget(key)
        self._cache[key] = shown
        self._cached_bytes += shown.size
        while self._cached_bytes > MAX_CACHED_BYTES or len(self._cache) > MAX_CACHED_FILES:
            self._forget(next(iter(self._cache)))
        return shown

    def _forget(self, key: tuple[str, Form]) -> None:
        if (shown := self._cache.pop(key, None)) is not None:
            self._cached_bytes -= shown.size

    async def _load(self, file: FileRow, form: Form) -> Shown:
        try:
            if isinstance(form, int):
                return await self._as_text(file, form)
            return await (self._whole if form == "whole" else self._scaled)(file)
        except (ValueError, InvalidInputError) as error:
            return left_out(file, str(error))

    async def _scaled(self, file: FileRow) -> Shown:
        width, height, data = await self._pictures.read(contents.read(self._store, file), MAX_SIDE_PIXELS)
        label = _text(f"{_label(file)} It is shown at {width} by {height} pixels.")
        part = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{data}"}}
        return Shown([label, part], len(data))

    async def _whole(self, file: FileRow) -> Shown:
        data = await contents.read_whole(self._store, file)
        start = data[: media.START_BYTES]
        is_pdf = file.media_type == media.PDF and b"%PDF-" in start  # readers pass over what comes before
        if not is_pdf and media.recognised(start) != file.media_type:
            raise ValueError(f"it is damaged, or is not {file.media_type}")
        url = f"data:{file.media_type};base64,{base64.b64encode(data).decode()}"
        part: JsonObject = {"type": "image_url", "image_url": {"url": url}}
        if file.media_type == media.PDF:
            part = {"type": "file", "file": {"filename": file.name, "file_data": url}}
        return Shown([_text(_label(file)), part], len(url))

    async def _as_text(self, file: FileRow, limit: int) -> Shown:
        text, loss = await (self._pdf if file.media_type == media.PDF else self._plain)(file, limit)
        if len(text) > limit:
            text, loss = text[:limit], f"it is cut after {limit:,} characters"
        ending = f"[End of file. You do not see all of it: {loss}.]" if loss else "[End of file.]"
        text = jsonio.clean_text(f"{_label(file)}\n{text}\n{ending}")
        return Shown(
            [_text(text)], len(text), loss and f'The model did not see all of "{file.name}": {loss}.'
        )

    async def _plain(self, file: FileRow, limit: int) -> tuple[str, str | None]:
        data = await contents.read_whole(self._store, file, 4 * (limit + 2))  # enough in any encoding
        try:
            with decoding.open_text(io.BytesIO(data), file.name, media.charset(file.media_type)) as opened:
                if "\0" not in (text := opened.read(limit + 1)):
                    return text, None
        except decoding.NotTextError as error:
            if file.media_type.startswith("text/") or b"\0" not in data:  # Windows calls a CSV a workbook
                raise ValueError(
                    f"line {error.line} {error.fault}: {error.excerpt!r}; save it as UTF-8, or name its "
                    'encoding, as in --encoding cp1252 or the type "text/csv; charset=cp1252"'
                ) from None
        raise ValueError("it is neither text, a PDF, nor a PNG, JPEG, GIF or WebP picture; convert it to one")

    async def _pdf(self, file: FileRow, limit: int) -> tuple[str, str | None]:
        if (found := await self._pdfs.read(contents.read(self._store, file), limit)) is None:
            raise ValueError("it needs a password")
        pages, texts = found
        if not any(texts):
            raise ValueError(
                "this PDF has no text, as with a scan, and the model was not sent its pages as pictures"
            )
        text = "\n".join(
            f"[Page {n} of {pages}]\n{page or '[It has no text.]'}" for n, page in enumerate(texts, 1)
        )
        empty = texts.count("")
        return text, f"{empty} of its {pages} pages have no text" if empty else None


def _label(file: FileRow) -> str:
    """With the id, which the model may hand to a tool."""
    return f"[File {jsonio.dumps(file.name)}, {file.media_type}, {file.size:,} bytes, id {file.id}]"


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}
