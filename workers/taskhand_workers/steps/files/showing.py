"""A request's references to files become ordinary content parts, just before it is sized and sent."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from taskhand._core.files import media, references
from taskhand._core.jsonio import JsonObject, Message, fingerprint
from taskhand._store.db.tables.files import FileRow
from taskhand._store.records.files import rows
from taskhand.errors import NotFoundError, UnavailableError
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.base.tasks import DatabaseWait
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest
from taskhand_workers.models.files import parts
from taskhand_workers.models.files.parts import Form, Shown
from taskhand_workers.run.run import Run

MAX_SENT_BYTES = 20 * 1024 * 1024
"""Of the pictures and PDFs in one call, newest first. Encoded, they still fit what the providers take."""
MAX_PICTURE_BYTES = 3_750_000
"""A larger one is scaled down. Encoded, this is the 5 MB that every provider takes."""
CROWDED_PICTURE_BYTES = 1_000_000
"""The same, in a call whose files do not all fit."""
MAX_CHARACTERS = 400_000
"""Of one file's text."""
PREVIEW_CHARACTERS = 20_000
"""The same, for an agent whose code can read the rest."""
OUTAGE_SECONDS = 5

_ABOUT_PICTURES = re.compile(r"(?<![a-z])(image|vision|multimodal)", re.I)
_ABOUT_PDFS = re.compile(r"(?<![a-z])(pdf|document)", re.I)
_TOO_MUCH = f"one call takes {MAX_SENT_BYTES:,} bytes of pictures and PDFs"
_GONE = "[A file was here. It has been deleted. If your answer depends on it, say so.]"
_REFUSED = "[An attachment was here. You cannot see it. If your answer depends on it, say so.]"


class Showing:
    """For the attempts at one model step."""

    def __init__(self, run: Run, *, is_verbatim: bool) -> None:
        self._run, self._is_verbatim = run, is_verbatim
        self._whole: dict[str, FileRow] = {}
        """The pictures and PDFs that were last sent."""
        self._last: tuple[Endpoint, Sequence[Message]] | None = None
        self._held = self._sent_bytes = 0

    async def resolve(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        run, messages = self._run, request.messages
        self._whole, self._sent_bytes, losses = {}, 0, []
        if run.refused_files and (messages := self._without_refused(endpoint, messages)) != request.messages:
            losses.append("The model did not see an earlier attachment: its server refused it.")
        self._last = endpoint, messages
        if ids := references.ids_in(messages):
            shown = await self._show_all(endpoint, ids)
            losses += [each.loss for each in shown.values() if each.loss]
            messages = list(_with_parts(messages, shown))
        if losses:
            more = f" And {len(losses) - 3} more." if len(losses) > 3 else ""
            run.journal.warn("file_not_shown", " ".join(losses[:3]) + more)
        return request if messages is request.messages else replace(request, messages=messages)

    async def _show_all(self, endpoint: Endpoint, ids: list[str]) -> dict[str, Shown]:
        run = self._run
        found = await run.host.read(rows.find, ids, rows.in_conversation(run.job.conversation_id))
        weight = sum(map(_weight, found.values()))
        if not self._held:
            size = min(MAX_SENT_BYTES, weight)
            with run.off_the_clock():
                await run.host.file_parts.room.take(size)
            self._held = size
            run.before_step()
        largest = CROWDED_PICTURE_BYTES if weight > MAX_SENT_BYTES else MAX_PICTURE_BYTES
        if endpoint.model_name in run.scales_pictures_for:
            largest = 0
        shown: dict[str, Shown] = {}
        for id in reversed(ids):
            if id in found:
                shown[id] = await self._show(endpoint, found[id], largest)
            elif self._is_given(id):
                raise NotFoundError(f"The job's file {id} has been deleted.", code="unknown_file")
            else:
                loss = f"The model did not see the file {id}: it has been deleted."
                shown[id] = Shown([{"type": "text", "text": _GONE}], 0, loss)
        return shown

    def release(self) -> None:
        if self._held:
            self._run.host.file_parts.room.give_back(self._held)
            self._held = 0

    def adapts_to(self, error: ModelError) -> bool:
        """Whether a refusal may be about files that can be sent otherwise, for the rest of this run.

        Pictures are scaled down first. Then the older half goes, since few servers say which they mean, and
        one bad file must not cost a conversation all its later ones.
        """
        said = error.message.partition(" answered ")[2]  # not the model's name, which may say "vision"
        is_refusal = error.code in ("model_bad_request", "context_overflow")
        is_refusal |= error.code == "model_not_found" and "file" in said.lower()  # one of its own has expired
        is_about_pictures = bool(_ABOUT_PICTURES.search(said))
        # llama.cpp refuses pictures with a 500.
        if not (is_refusal or (error.code == "model_unavailable" and is_about_pictures)):
            return False
        if error.usage is not None or self._last is None:
            return False
        run, (endpoint, messages) = self._run, self._last
        if (
            parts.CAN_SCALE
            and (is_about_pictures or error.code == "context_overflow")
            and endpoint.model_name not in run.scales_pictures_for
            and any(file.media_type != media.PDF for file in self._whole.values())
        ):
            run.scales_pictures_for.add(endpoint.model_name)
            return True
        suspects = dict(self._dispensable(endpoint, messages))
        if is_about_pictures != bool(_ABOUT_PDFS.search(said)):
            named = {key: kind for key, kind in suspects.items() if kind == is_about_pictures}
            suspects = named or (suspects if is_refusal else {})
        older = list(suspects)[: (len(suspects) + 1) // 2]
        run.refused_files |= {(endpoint.model_name, key) for key in older}
        return bool(older)

    def _dispensable(self, endpoint: Endpoint, messages: Sequence[Message]) -> Iterator[tuple[str, bool]]:
        """Oldest first, with whether each is a picture. One that the job was given is what it is about."""
        for message in messages:
            for part in () if self._is_verbatim else _inline_parts(message):
                if part not in self._run.job.options.attachments:
                    yield fingerprint(part), part["type"] == "image_url"
            for id in filter(self._whole.__contains__, references.ids_in([message])):
                is_picture = self._whole[id].media_type != media.PDF
                if not self._is_given(id) or not (is_picture or endpoint.spec.native_pdf):
                    yield id, is_picture

    def _without_refused(self, endpoint: Endpoint, messages: Sequence[Message]) -> Sequence[Message]:
        def mended(message: Message) -> Message:
            refused = self._run.refused_files
            gone = [
                part for part in _inline_parts(message) if (endpoint.model_name, fingerprint(part)) in refused
            ]
            if not gone:
                return message
            content = [
                {"type": "text", "text": _REFUSED} if part in gone else part for part in message["content"]
            ]
            return message | {"content": _simplest(content)}

        return list(map(mended, messages))

    def _is_given(self, id: str) -> bool:
        return any(file["id"] == id for file in self._run.job.options.files or ())

    async def _show(self, endpoint: Endpoint, file: FileRow, largest_picture: int) -> Shown:
        run, is_picture = self._run, file.media_type in media.PICTURES
        is_refused = (endpoint.model_name, file.id) in run.refused_files
        form: Form = "scaled" if is_picture and parts.CAN_SCALE and file.size > largest_picture else "whole"
        size = min(file.size, CROWDED_PICTURE_BYTES) if form == "scaled" else file.size
        is_sent = not is_refused and self._sent_bytes + size <= MAX_SENT_BYTES
        is_native_pdf = file.media_type == media.PDF and parts.takes_pdfs(endpoint)
        if is_picture and not is_sent:
            advice = "" if parts.CAN_SCALE else ", and only taskhand[images] scales them down"
            why = "the model's server refused the picture" if is_refused else _TOO_MUCH + advice
            return parts.left_out(file, why)
        if not is_picture and not (is_sent and is_native_pdf):
            has_code = run.spec.strategy == "code" or any(
                t.name == "python_interpreter" for t in run.spec.tools
            )
            form = PREVIEW_CHARACTERS if has_code and file.media_type != media.PDF else MAX_CHARACTERS
        try:
            with DatabaseWait():
                shown = await run.host.file_parts.get(file, form)
        except UnavailableError as error:
            raise Suspend("retry", error.message, delay_seconds=OUTAGE_SECONDS) from error
        if isinstance(form, str) and not shown.loss:
            self._whole[file.id] = file
            self._sent_bytes += shown.size * 3 // 4
        elif is_native_pdf and not shown.loss:
            why = "its server refused the PDF" if is_refused else _TOO_MUCH
            return replace(shown, loss=f'The model saw only the text of "{file.name}": {why}.')
        return shown


def _inline_parts(message: Message) -> list[JsonObject]:
    content = message.get("content")
    every = content if isinstance(content, list) else ()
    return [part for part in every if part["type"] != "text" and not references.id_in(part)]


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
