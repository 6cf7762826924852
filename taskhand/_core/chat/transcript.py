"""The messages that a model is sent: keeping them valid, and making them shorter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from taskhand._core.chat.messages import SYSTEM_ROLES
from taskhand._core.jsonio import JsonObject, Message, as_text, dump_bytes

SCHEMA_PROMPT = "Your final answer must be one JSON value and no other text. It must fit this JSON Schema:\n"
UNKNOWN_OUTCOME = "The job ended before this call returned. Its outcome is unknown: it may have taken effect."
MAX_SHORTEN_LEVEL = 8

_SHRINK = 0.6
"""Each level aims at this share of the size of the one before."""
_KEPT_OUTPUT_CHARS = 200
_NAMED_CALLS, _NAMED_CHARS = 10, 80
OBSERVATION = "Observation:"
CORRECTION = "That output is invalid:"


def public(message: Message) -> Message:
    """The message without what only its provider may see."""
    if "_provider" not in message:
        return message
    return {member: value for member, value in message.items() if member != "_provider"}


def plain_text(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def with_instructions(messages: Sequence[Message], text: str) -> list[Message]:
    """Add to the first system message: many chat templates take only one."""
    if not messages or messages[0]["role"] not in SYSTEM_ROLES:
        return [{"role": "system", "content": text}, *messages]
    return [{**messages[0], "content": f"{plain_text(messages[0])}\n\n{text}".lstrip()}, *messages[1:]]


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
    kept = _kept(messages, level)
    return None if kept is None else list(kept.values())


def as_sent(messages: Sequence[Message], level: int, note: str | None) -> Sequence[Message]:
    """What a model step sends: the history at its level, and what the model is told besides."""
    messages = (shorten(messages, level) or messages) if level else messages
    return with_instructions(messages, note) if note else messages


@dataclass(frozen=True)
class Loss:
    """What a level of shortening takes, by the indexes of the messages."""

    dropped: list[int]
    cut: list[int]
    calls: list[JsonObject]
    """The tool calls of the current turn that went with their results."""

    def note(self) -> str:
        """For the model, which would else answer as if it had seen all, or repeat a call that had effects."""
        note = (
            f"To fit your context, {len(self.dropped)} earlier messages were left out of this conversation, "
            f"and {len(self.cut)} tool results were cut. If your answer depends on what is missing, say so."
        )
        if not self.calls:
            return note
        latest = (f"{one['name']}({one['arguments'][:_NAMED_CHARS]})" for one in self.calls[-_NAMED_CALLS:])
        return f"{note} They include {len(self.calls)} tool calls that you have made: {', '.join(latest)}"


def loss(messages: Sequence[Message], level: int) -> Loss:
    whole = dict(enumerate(messages))
    kept = _kept(messages, level) or whole
    rounds = (index for round in _old_turns_and_rounds(whole)[1] for index in round if index not in kept)
    return Loss(
        dropped=[index for index in whole if index not in kept],
        cut=[index for index, message in kept.items() if message is not whole[index]],
        calls=[call["function"] for index in rounds for call in whole[index].get("tool_calls") or ()],
    )


def _kept(messages: Sequence[Message], level: int) -> dict[int, Message] | None:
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
    return kept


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
    indexes = [index for index, message in kept.items() if message["role"] not in SYSTEM_ROLES]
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
