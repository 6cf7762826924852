"""Chat messages as the Messages API's turns of content blocks."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence

from taskhand._core.chat.messages import SYSTEM_ROLES
from taskhand._core.chat.transcript import plain_text, public
from taskhand._core.jsonio import JsonObject, Message, dump_bytes, fingerprint, parse
from taskhand_workers.models import failures
from taskhand_workers.models.exchange import Endpoint, ModelError
from taskhand_workers.models.wires.prepared import PreparedRequest

THINKING = ("thinking", "redacted_thinking")
OWN_TEXT, OWN_CALL = {"type": "text"}, {"type": "tool_use"}
"""Among a reply's stored blocks, they keep the places of what the message itself holds."""

_CALL_ID = re.compile("[a-zA-Z0-9_-]+")
_DATA_URL = re.compile("data:([^;,]*)[^,]*;base64,", re.I)
_PDF = "application/pdf"


def convert(
    endpoint: Endpoint, prepared: PreparedRequest, binds_thinking: bool, was_refused: Callable[[object], bool]
) -> tuple[str, list[Message]]:
    """The system prompt and the turns. Raises `ModelError` for an attachment that the API cannot take."""
    turns: list[Message] = []
    before = prefixes(prepared) if binds_thinking else None
    for index, message in enumerate(prepared.messages):
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] in SYSTEM_ROLES:
            continue
        if role == "assistant":
            echo = prepared.echo(message)
            is_stale = before is not None and echo.get("prefix") != before[index]
            blocks = [
                block
                for block in _reply(message, echo.get("blocks", [OWN_TEXT]))
                if block["type"] not in THINKING or not (is_stale or was_refused(block))
            ]
        elif message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": _call_id(message["tool_call_id"])}
            blocks = [result | {"content": content} if (content := _content(endpoint, message)) else result]
        else:
            blocks = _content(endpoint, message) or _text("(empty)")
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    # The API takes a last turn of the assistant's for the start of the reply, and most models refuse that.
    if not turns or (turns[-1]["role"] == "assistant" and not paused_blocks(prepared)):
        turns.append({"role": "user", "content": _text("Go on." if turns else "Begin.")})
    return _system(prepared), turns


def prefixes(prepared: PreparedRequest) -> list[str]:
    """For each message, and then for the reply, a digest of all that comes before it.

    Newer models refuse a thinking block once that has changed: by a context provider, say, or by shortening.
    """
    tools = [(tool.name, tool.description, tool.parameters) for tool in prepared.tools]
    digest = hashlib.sha256(dump_bytes([_system(prepared), tools]))
    found = [digest.hexdigest()[:16]]
    for message in prepared.messages:
        if not prepared.echo(message).get("paused"):
            digest.update(dump_bytes(public(message)))
        found.append(digest.hexdigest()[:16])
    return found


def paused_blocks(prepared: PreparedRequest) -> list[JsonObject]:
    """The start of the reply, if the server paused it and is now asked to go on."""
    echo = prepared.echo(prepared.messages[-1]) if prepared.messages else {}
    return echo["blocks"] if echo.get("paused") else []


def thinking_in(turns: Sequence[Message]) -> list[JsonObject]:
    return [block for turn in turns for block in turn["content"] if block["type"] in THINKING]


def turn_began_without_thinking(turns: Sequence[Message]) -> bool:
    """As when a fallback takes over from another model, in the midst of its tools."""
    first = None
    for turn in reversed(turns):
        if turn["role"] == "assistant":
            first = turn
        elif turn["content"][0]["type"] != "tool_result":
            break
    return first is not None and not thinking_in([first])


def _system(prepared: PreparedRequest) -> str:
    """Also those in the middle of a history: there, some models refuse them and some ignore them."""
    return "\n\n".join(plain_text(one) for one in prepared.messages if one["role"] in SYSTEM_ROLES).strip()


def _reply(message: Message, stored: Sequence[JsonObject]) -> Iterator[JsonObject]:
    calls = (
        {
            "type": "tool_use",
            "id": _call_id(call["id"]),
            "name": call["function"]["name"],
            "input": parse(call["function"]["arguments"]),
        }
        for call in message.get("tool_calls") or ()
    )
    for block in stored:
        if block == OWN_TEXT:
            yield from _text(plain_text(message))
        elif block != OWN_CALL:
            yield block
        elif call := next(calls, None):
            yield call
    yield from calls


def _call_id(id: str) -> str:
    return id if _CALL_ID.fullmatch(id) else fingerprint(id)


def _text(text: str) -> list[JsonObject]:
    """The API refuses a blank block."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _content(endpoint: Endpoint, message: Message) -> list[JsonObject]:
    content = message.get("content") or ""
    if isinstance(content, str):
        return _text(content)
    return [block for part in content for block in _part(endpoint, part)]


def _part(endpoint: Endpoint, part: JsonObject) -> list[JsonObject]:
    if part["type"] == "text":
        return _text(part["text"])
    if part["type"] == "image_url":
        url = part["image_url"]["url"]
        return [{"type": "image", "source": _encoded(url) or {"type": "url", "url": url}}]
    if part["type"] != "file":
        raise _cannot_take(endpoint, "audio")
    file = part["file"]
    named = {"title": file["filename"]} if file.get("filename") else {}
    if "file_id" in file:
        return [{"type": "document", "source": {"type": "file", "file_id": file["file_id"]}, **named}]
    source = _encoded(file["file_data"]) or {"type": "base64", "media_type": _PDF, "data": file["file_data"]}
    if source["media_type"].startswith("image/"):
        return [{"type": "image", "source": source}]
    if source["media_type"] == _PDF:
        return [{"type": "document", "source": source, **named}]
    try:
        return _text(base64.b64decode(source["data"]).decode("utf-8-sig"))
    except ValueError:
        raise _cannot_take(endpoint, f"a file of the type {source['media_type'][:100]}") from None


def _encoded(url: str) -> JsonObject | None:
    if not (head := _DATA_URL.match(url)):
        return None
    media_type = head[1].lower().replace("image/jpg", "image/jpeg")
    return {"type": "base64", "media_type": media_type, "data": url[head.end() :]}


def _cannot_take(endpoint: Endpoint, what: str) -> ModelError:
    advice = "Anthropic's API takes images, PDFs and UTF-8 text."
    return failures.failure(endpoint, "model_bad_request", f"cannot be sent {what}. {advice}")
