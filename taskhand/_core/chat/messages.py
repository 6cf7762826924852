"""Chat messages from outside: reading a history, and checking attachments."""

import re
from typing import Any

from taskhand._core.jsonio import JsonObject, Message, as_text, dumps, parse
from taskhand.errors import InvalidInputError

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
SYSTEM_ROLES = ("system", "developer")
MAX_ATTACHMENTS = 20


def read_history(document: Any) -> list[Message]:
    """Messages from `{"data": [...]}`, `{"messages": [...]}`, a bare list or an Atomic Agents dump.

    Raises `InvalidInputError`, with `index`, for a message that a model server would refuse.
    """
    items = document
    if isinstance(document, dict):
        items = next((document[key] for key in ("data", "messages", "history") if key in document), None)
    if not isinstance(items, list):
        raise InvalidInputError(
            'A history is a list of messages, or an object with that list as "data", "messages" or "history".'
        )
    messages = []
    asked_at: dict[str, int] = {}
    unanswered: list[str] = []
    for index, item in enumerate(items):
        try:
            message = read_message(item)
            if message["role"] == "tool":
                if message["tool_call_id"] not in unanswered:
                    raise ValueError(f'no open tool call before it has the id "{message["tool_call_id"]}"')
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                break
            for call in message.get("tool_calls", ()):
                if call["id"] in asked_at:
                    raise ValueError(f'the tool call id "{call["id"]}" is used twice')
                asked_at[call["id"]] = index
                unanswered.append(call["id"])
        except ValueError as error:
            raise InvalidInputError(f"Message {index}: {error}.", index=index) from None
        messages.append(message)
    if unanswered:
        index = asked_at[unanswered[0]]
        reason = f'the tool call "{unanswered[0]}" needs a result straight after it, as a "tool" message'
        raise InvalidInputError(f"Message {index}: {reason}.", index=index)
    return messages


def read_message(item: Any) -> Message:
    """Keeps only the members that servers know: SDKs and dumps add others."""
    if not isinstance(item, dict):
        raise ValueError("it must be an object with a role and content")
    role, content = item.get("role"), item.get("content")
    if role not in (*SYSTEM_ROLES, "user", "assistant", "tool"):
        raise ValueError('"role" must be system, developer, user, assistant or tool')
    if isinstance(content, dict) and "class_name" in content and "data" in content:
        content = as_text(content["data"])
        if role == "tool" and "tool_call_id" not in item:
            role = "user"  # Atomic Agents records a tool's result with no call before it
    message: Message = {"role": role, "content": content}
    if calls := item.get("tool_calls"):
        if role != "assistant" or not isinstance(calls, list):
            raise ValueError('"tool_calls" must be a list, in an assistant message')
        message["tool_calls"] = [_read_call(call) for call in calls]
    if role == "tool":
        message["tool_call_id"] = _text_member(item, "tool_call_id")
    elif item.get("name") is not None:
        message["name"] = _name(item)
    if isinstance(content, list) and content:
        for part in content:
            _check_part(part)
            if role != "user" and part["type"] != "text":
                raise ValueError(f"only a user message may hold a part of type {part['type']}")
    elif not isinstance(content, str) and not (content is None and calls):
        raise ValueError('"content" must be text or a list of content parts')
    return message


def _read_call(call: Any) -> JsonObject:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict):
        raise ValueError('a tool call must be an object with "id" and "function"')
    arguments = function.get("arguments") or {}
    try:
        is_object = isinstance(parse(arguments) if isinstance(arguments, str) else arguments, dict)
    except ValueError:
        is_object = False
    if not is_object:
        raise ValueError('the "arguments" of a tool call must be a JSON object')
    function = {"name": _name(function), "arguments": as_text(arguments)}
    return {"id": _text_member(call, "id"), "type": "function", "function": function}


def _text_member(holder: JsonObject, member: str) -> str:
    value = holder.get(member)
    if not isinstance(value, str) or not value:
        raise ValueError(f'"{member}" must be text that is not empty')
    return value


def _name(holder: JsonObject) -> str:
    name = _text_member(holder, "name")
    if not TOOL_NAME.fullmatch(name):
        raise ValueError(f"the name {dumps(name[:80])} must be at most 64 letters, digits, _ and -")
    return name


def check_attachments(parts: Any) -> None:
    """Raise `InvalidInputError`, with `index`, unless these are OpenAI content parts."""
    if not isinstance(parts, list | tuple) or len(parts) > MAX_ATTACHMENTS:
        raise InvalidInputError(f'"attachments" must be a list of at most {MAX_ATTACHMENTS} content parts.')
    for index, part in enumerate(parts):
        try:
            _check_part(part)
        except ValueError as error:
            raise InvalidInputError(f"Attachment {index}: {error}.", index=index) from None


def _check_part(part: Any) -> None:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind not in ("text", "image_url", "input_audio", "file"):
        raise ValueError(
            'a content part must be an object whose "type" is text, image_url, input_audio or file'
        )
    value = part.get(kind)
    if kind == "text":
        if not isinstance(value, str):
            raise ValueError('a part of type text needs "text", as text')
    elif not isinstance(value, dict):
        raise ValueError(f'a part of type {kind} needs "{kind}", as an object')
    elif kind == "image_url":
        # Some model servers would open a file: URL on their own disk.
        if not _text_member(value, "url").lower().startswith(("https://", "http://", "data:")):
            raise ValueError('the "url" of an image must start with https://, http:// or data:')
    elif kind == "input_audio":
        _text_member(value, "data")
        _text_member(value, "format")
    elif kind == "file":
        _text_member(value, "file_id" if "file_id" in value else "file_data")
