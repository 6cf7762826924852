"""How a message refers to a stored file. A stored format.

A user's message has a content part for each. The pictures that go with a tool's result are listed in its
`files`, since the OpenAI protocol gives such a message only text.
"""

import re
from collections.abc import Iterable

from taskhand._core.files import media
from taskhand._core.jsonio import JsonObject, Message

MAX_FILES_OF_JOB = 100
PICTURES = "files"

ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
"""Any other `file_id` is a provider's own, and goes to it as it is."""
_PICTURE = re.compile(
    rf'"id":"({ID.pattern})","name":"(?:[^"\\]|\\.){{1,200}}","media_type":"(?:{"|".join(sorted(media.PICTURES))})"'
)


def pictures_in(text: str) -> JsonObject:
    """For the message of a result, which shows each file in it as JSON."""
    ids = list(dict.fromkeys(_PICTURE.findall(text)))
    return {PICTURES: ids} if ids else {}


def part(file: JsonObject) -> JsonObject:
    return {"type": "file", "file": {"file_id": file["id"], "filename": file["name"]}}


def id_in(part: JsonObject) -> str | None:
    id = part["file"].get("file_id") if part["type"] == "file" else None
    return id if isinstance(id, str) and ID.fullmatch(id) else None


def ids_in(messages: Iterable[Message]) -> list[str]:
    """In the order in which they come, each once."""
    ids: list[str] = []
    for message in messages:
        if isinstance(content := message.get("content"), list):
            ids += filter(None, map(id_in, content))
        if PICTURES in message:
            ids += message[PICTURES]
    return list(dict.fromkeys(ids))
