"""A history of chat messages: keeping it valid, making it shorter, and reading one from outside."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from taskhand._core.jsonio import JsonObject, Message, as_text, dump_bytes, dumps, parse
from taskhand.errors import InvalidInputError

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
SCHEMA_PROMPT = "Your final answer must be one JSON value and no other text. It must fit this JSON Schema:\n"
UNKNOWN_OUTCOME = "The job ended before this call returned. Its outcome is unknown: it may have taken effect."
MAX_ATTACHMENTS = 100
MAX_SHORTEN_LEVEL = 8

_SHRINK = 0.6
"""Each level aims at this share of the size of the one before."""
_KEPT_OUTPUT_CHARS = 200
OBSERVATION = "Observation:"
CORRECTION = "That output is invalid:"
_SYSTEM_ROLES = ("system", "developer")


def public(message: Message) -> Message:
    """The message without what only its provider may see."""
    if "_provider" not in message:
        return message
    return {member: value for member, value in message.items() if member != "_provider"}


def close_open_calls(messages: Sequence[Message]) -> list[Message]:
    """Put each tool call's result straight after it, in call order, making one up where there is none.

    A result that answers no call is dropped.
    """
    results: dict[tuple[int, str], Message] = {}
    asked_at: dict[str, int] = {}
    for index, message in enumerate(messages):
        if message["role"] == "tool" and message["tool_call_id"] in asked_at:
            results.setdefault((asked_at[message["tool_call_id"]], message["tool_call_id"]), message)
        for call in message.get("tool_calls") or ():
            asked_at[call["id"]] = index
    closed = []
    for index, message in enumerate(messages):
        if message["role"] != "tool":
            closed.append(message)
        for call in message.get("tool_calls") or ():
            unknown = {"role": "tool", "tool_call_id": call["id"], "content": UNKNOWN_OUTCOME}
            closed.append(results.get((index, call["id"]), unknown))
    return closed


def shorten(messages: Sequence[Message], level: int) -> list[Message] | None:
    """The history at a level of shortening: 0 is unchanged, and each next level is smaller.

    What goes, oldest first: old tool output, whole old turns, old rounds of the current turn, and last the
    middle of the newest tool output. The system prompt and the latest user input stay, and so does the
    result of every call that stays. `None` when nothing more can go. Step records depend on the result
    for given arguments never changing.
    """
    if level > MAX_SHORTEN_LEVEL:
        return None
    kept = dict(enumerate(messages))
    for reached in range(1, level + 1):
        sizes = {index: _size(message) for index, message in kept.items()}
        size = before = sum(sizes.values())
        target = before * _SHRINK if reached < MAX_SHORTEN_LEVEL else 0
        for index, smaller in _savings(kept, lambda: size - target):  # noqa: B023
            if smaller is None:
                del kept[index]
            else:
                kept[index] = smaller
            new_size = 0 if smaller is None else _size(smaller)
            size, sizes[index] = size - sizes[index] + new_size, new_size
        if size >= before:
            return None
    return list(kept.values())


def _savings(kept: dict[int, Message], excess: Callable[[], float]) -> Iterator[tuple[int, Message | None]]:
    """Replacements (`None` removes) while there is an excess, never stopping inside a turn or a round."""
    turns, rounds = _old_turns_and_rounds(kept)
    newest = rounds.pop() if rounds else []
    for index in [index for index in kept if index not in newest]:
        if excess() > 0 and (cut := _cut_output(kept[index], _KEPT_OUTPUT_CHARS)):
            yield index, cut
    for group in turns + rounds:
        if excess() > 0:
            yield from ((index, None) for index in group)
    for index in sorted(newest, key=lambda index: -_size(kept[index])):
        length = max(_KEPT_OUTPUT_CHARS, int(len(as_text(kept[index].get("content"))) - excess()))
        if excess() > 0 and (cut := _cut_output(kept[index], length)):
            yield index, cut


def _old_turns_and_rounds(kept: dict[int, Message]) -> tuple[list[list[int]], list[list[int]]]:
    """Indexes of the turns before the latest user input, and of the rounds after it."""
    indexes = [index for index, message in kept.items() if message["role"] not in _SYSTEM_ROLES]
    roles = [_role(kept[index]) for index in indexes]
    latest = max((place for place, role in enumerate(roles) if role == "user"), default=-1)
    # A user message straight after a tool result or another user message steers a turn; it starts none.
    starts = [p for p, role in enumerate(roles) if role == "user" and (p == 0 or roles[p - 1] == "assistant")]
    current = max((place for place in starts if place <= latest), default=0)
    turns: list[list[int]] = []
    rounds: list[list[int]] = []
    turn_starts = {0, *starts}
    for place, index in enumerate(indexes):
        if place < current:
            if place in turn_starts:
                turns.append([])
            turns[-1].append(index)
        elif roles[place] != "user":
            if roles[place] == "assistant" or not rounds:
                rounds.append([])
            rounds[-1].append(index)
    return turns, rounds


def _role(message: Message) -> str:
    """What taskhand itself tells the model about its last reply counts as a tool's result."""
    content = message.get("content")
    is_feedback = isinstance(content, str) and content.startswith((OBSERVATION, CORRECTION))
    return "tool" if message["role"] == "user" and is_feedback else str(message["role"])


def _cut_output(message: Message, length: int) -> Message | None:
    if _role(message) != "tool":
        return None
    text = as_text(message["content"])
    cut = f"{text[: length // 2]}\n[... cut to fit the context ...]\n{text[-(length // 2) :]}"
    return {**message, "content": cut} if len(cut) < len(text) else None


def _size(message: Message) -> int:
    """Bytes of text. An attachment counts as a page of it, since its encoding is not what a model reads."""
    content = message.get("content")
    if not isinstance(content, list):
        return len(dump_bytes(message))
    return sum(len(part["text"].encode()) if part["type"] == "text" else 4000 for part in content) + 30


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
            message = _read_message(item)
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


def _read_message(item: Any) -> Message:
    """Keeps only the members that servers know: SDKs and dumps add others."""
    if not isinstance(item, dict):
        raise ValueError("it must be an object with a role and content")
    role, content = item.get("role"), item.get("content")
    if role not in (*_SYSTEM_ROLES, "user", "assistant", "tool"):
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
