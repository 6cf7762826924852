"""The pictures, documents and sounds in a page's messages, as a job's files and attachments."""

import base64
from collections.abc import Iterable
from contextlib import suppress

from ag_ui import core as ag

from taskhand._core import jsonio
from taskhand._core.files import references
from taskhand._core.jsonio import JsonObject
from taskhand.errors import InvalidInputError, NotFoundError, TooLargeError
from taskhand_api.adapters.ag_ui.thread import Thread
from taskhand_api.jobs import files

Part = ag.ImagePart | ag.AudioPart | ag.VideoPart | ag.DocumentPart

_HEARD = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


def parts_of(message: ag.Message | None) -> list[Part]:
    if not isinstance(message, ag.UserMessage | ag.ToolMessage) or isinstance(message.content, str):
        return []
    return [part for part in message.content if not isinstance(part, ag.TextPart)]


class Media:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self.files: list[str] = []
        self.attachments: list[JsonObject] = []

    async def take(self, new: Iterable[ag.Message], earlier: Iterable[ag.Message]) -> None:
        for message in earlier:
            # What was refused when it was new must not block the thread.
            with suppress(InvalidInputError, NotFoundError):
                await self._take(message)
        for message in new:
            await self._take(message)

    async def _take(self, message: ag.Message) -> None:
        api, caller, parts = self._thread.api, self._thread.caller, parts_of(message)
        if len(self.files) + len(parts) > references.MAX_FILES_OF_JOB:
            raise TooLargeError(f"A turn takes at most {references.MAX_FILES_OF_JOB} files.")
        for index, part in enumerate(parts):
            source = part.source
            if isinstance(source, ag.FileSource):
                self.files.append((await files.find(api, caller, source.value[:100])).id)
            elif isinstance(source, ag.UrlSource):
                if not (isinstance(part, ag.ImagePart) and source.value.startswith(("https://", "http://"))):
                    raise InvalidInputError(f"Send the {part.type} as its data, or by its id from /v1/files.")
                self.attachments.append({"type": "image_url", "image_url": {"url": source.value}})
            elif (format := _HEARD.get(source.mime_type)) is not None:  # no model is played a stored file
                _decoded(source)
                audio = {"data": source.value, "format": format}
                self.attachments.append({"type": "input_audio", "input_audio": audio})
            else:
                name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
                file = await files.store(
                    api,
                    caller,
                    name if isinstance(name, str) else None,
                    _decoded(source),
                    media_type=source.mime_type,
                    idempotency_key=jsonio.dumps(["ag-ui", self._thread.id, message.id, index]),
                )
                self.files.append(file.id)


def _decoded(source: ag.DataSource) -> bytes:
    try:
        return base64.b64decode("".join(source.value.split()), validate=True)
    except ValueError:
        raise InvalidInputError('The "value" of a part with data must be base64, and no data: URL.') from None
