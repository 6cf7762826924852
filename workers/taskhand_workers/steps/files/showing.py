"""A request's references to files become ordinary content parts, just before it is sized and sent."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from taskhand._core.files import media, references
from taskhand._core.jsonio import JsonObject, Message
from taskhand._store.db.tables.files import FileRow
from taskhand._store.records.files import rows
from taskhand.errors import NotFoundError, UnavailableError
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.base.tasks import DatabaseWait
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest
from taskhand_workers.models.files import parts
from taskhand_workers.models.files.parts import Shown
from taskhand_workers.run.run import Run

MAX_SENT_BYTES = 20 * 1024 * 1024
"""Of the pictures and PDFs in one call, newest first. Encoded, they still fit what the providers take."""
MAX_CHARACTERS = 400_000
"""Of one file's text."""
PREVIEW_CHARACTERS = 20_000
"""The same, for an agent whose code can read the rest."""
OUTAGE_SECONDS = 5

_ABOUT_PICTURES = re.compile(r"(?<![a-z])(image|vision|multimodal)", re.I)
_TOO_MUCH = f"one call takes {MAX_SENT_BYTES:,} bytes of pictures and PDFs"
_GONE = "[A file was here. It has been deleted. If your answer depends on it, say so.]"


class Showing:
    """For the attempts at one model step."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._whole: list[FileRow] = []
        self._endpoint: Endpoint | None = None
        self._held = 0

    async def resolve(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        self._whole, self._endpoint = [], endpoint
        if not (ids := references.ids_in(request.messages)):
            return request
        run = self._run
        found = await run.host.read(rows.find, ids, rows.in_conversation(run.job.conversation_id))
        if not self._held:
            size = min(MAX_SENT_BYTES, sum(map(_weight, found.values())))
            with run.off_the_clock():
                await run.host.file_parts.room.take(size)
            self._held = size
            run.before_step()
        shown: dict[str, Shown] = {}
        for id in reversed(ids):
            if id in found:
                shown[id] = await self._show(endpoint, found[id])
            elif self._is_given(id):
                raise NotFoundError(f"The job's file {id} has been deleted.", code="unknown_file")
            else:
                loss = f"The model did not see the file {id}: it has been deleted."
                shown[id] = Shown([{"type": "text", "text": _GONE}], 0, loss)
        if losses := [each.loss for each in shown.values() if each.loss]:
            more = f" And {len(losses) - 3} more." if len(losses) > 3 else ""
            run.journal.warn("file_not_shown", " ".join(losses[:3]) + more)
        return replace(request, messages=list(_with_parts(request.messages, shown)))

    def release(self) -> None:
        if self._held:
            self._run.host.file_parts.room.give_back(self._held)
            self._held = 0

    def adapts_to(self, error: ModelError) -> bool:
        """Whether a refusal may be about files that can be sent otherwise, for the rest of this run."""
        if not self._whole or error.usage is not None or self._endpoint is None:
            return False
        # A picture that the job was given is what it is about, so a model that takes none fails it.
        pictures = {f.id for f in self._whole if f.media_type != media.PDF and not self._is_given(f.id)}
        pdfs = {file.id for file in self._whole if file.media_type == media.PDF}
        if (
            error.code in ("model_bad_request", "context_overflow")
            and pdfs
            and self._endpoint.spec.native_pdf is None
        ):
            refused = pdfs
        elif error.code in ("model_bad_request", "model_unavailable") and _ABOUT_PICTURES.search(
            error.message
        ):
            refused = pictures
        else:
            return False
        self._run.refused_files |= {(self._endpoint.model_name, id) for id in refused}
        return bool(refused)

    def _is_given(self, id: str) -> bool:
        return any(file["id"] == id for file in self._run.job.options.files or ())

    async def _show(self, endpoint: Endpoint, file: FileRow) -> Shown:
        run, is_picture = self._run, file.media_type in media.PICTURES
        is_refused = (endpoint.model_name, file.id) in run.refused_files
        fits = sum(each.size for each in self._whole) + file.size <= MAX_SENT_BYTES
        limit: int | None = None
        if (
            fits
            and not is_refused
            and (is_picture or (file.media_type == media.PDF and parts.takes_pdfs(endpoint)))
        ):
            self._whole.append(file)
        elif is_picture:
            return parts.left_out(file, "the model's server refused the picture" if is_refused else _TOO_MUCH)
        else:
            has_code = run.spec.strategy == "code" or any(
                t.name == "python_interpreter" for t in run.spec.tools
            )
            limit = PREVIEW_CHARACTERS if has_code and file.media_type != media.PDF else MAX_CHARACTERS
        try:
            with DatabaseWait():
                shown = await run.host.file_parts.get(file, limit)
        except UnavailableError as error:
            raise Suspend("retry", error.message, delay_seconds=OUTAGE_SECONDS) from error
        if limit and not shown.loss and file.media_type == media.PDF and parts.takes_pdfs(endpoint):
            why = "its server refused the PDF" if is_refused else _TOO_MUCH
            return replace(shown, loss=f'The model saw only the text of "{file.name}": {why}.')
        return shown


def _weight(file: FileRow) -> int:
    is_whole = file.media_type == media.PDF or file.media_type in media.PICTURES
    return file.size if is_whole else min(file.size, MAX_CHARACTERS)


def _with_parts(messages: Sequence[Message], shown: Mapping[str, Shown]) -> Iterator[Message]:
    """A file that comes twice is sent once. Tools' pictures follow the last result of their round."""
    sent: set[str] = set()

    def parts_of(id: str) -> list[JsonObject]:
        if id in sent:
            return [{"type": "text", "text": f"[The file with the id {id}, as above.]"}]
        sent.add(id)
        return shown[id].parts

    pictures: list[JsonObject] = []
    for message in messages:
        if pictures and message["role"] != "tool":
            yield {"role": "user", "content": _simplest(pictures)}
            pictures = []
        content = message.get("content")
        if isinstance(content, list):
            each = (parts_of(ours) if (ours := references.id_in(part)) else [part] for part in content)
            message = message | {"content": _simplest([part for some in each for part in some])}
        if references.PICTURES in message:
            message = dict(message)
            own = [part for id in message.pop(references.PICTURES) for part in parts_of(id)]
            if message["role"] == "tool":
                pictures += own
            else:
                message["content"] = _simplest([{"type": "text", "text": content}, *own])
        yield message
    if pictures:
        yield {"role": "user", "content": _simplest(pictures)}


def _simplest(content: list[JsonObject]) -> str | list[JsonObject]:
    """Some servers take no list of parts."""
    is_text = all(part["type"] == "text" for part in content)
    return "\n\n".join(part["text"] for part in content) if is_text else content
