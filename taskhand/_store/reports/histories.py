"""A conversation's history as clients read it, a page at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from types import SimpleNamespace

import sqlalchemy as sa

from taskhand._core.chat.transcript import close_open_calls, public
from taskhand._core.jsonio import Message
from taskhand._store.db import paging
from taskhand._store.db.tables.conversations import MESSAGE, ConversationRow
from taskhand.errors import InvalidInputError

_CURSOR = re.compile(r"(\d{1,15})\.(-?\d{1,15})\.(\d{1,15})")
"""Of a message: the conversation's `history_after`, the `seq` where its round begins, its place in that."""


def page(
    connection: sa.Connection,
    conversation: ConversationRow,
    initial: Sequence[Message],
    cursor: str | None,
    limit: int,
) -> tuple[list[Message], str | None]:
    """The messages, and the next cursor. `initial` is the agent's initial history."""
    base = conversation.history_after
    opening = list(enumerate(() if conversation.history_loaded else initial, base + 1 - len(initial)))
    start, given = base + 1 - len(opening), -1
    if cursor is not None:
        if not (match := _CURSOR.fullmatch(cursor)) or int(match[1]) != base:
            message = (
                "cursor: it is not in this history, which may have been replaced. Start again without it."
            )
            raise InvalidInputError(message, code="invalid_cursor")
        start, given = int(match[2]), int(match[3])
    numbered = chain(
        (pair for pair in opening if pair[0] >= start),
        _stored(connection, conversation, max(base, start - 1), limit + 1),
    )
    found, more = paging.take(
        (
            (f"{base}.{seq}.{place}", public(message))
            for seq, messages in _rounds(numbered, is_under_way=bool(conversation.open_turns))
            for place, message in enumerate(close_open_calls(messages))
            if (seq, place) > (start, given)
        ),
        limit,
    )
    return [message for _, message in found], found[-1][0] if more else None


def _stored(
    connection: sa.Connection, conversation: ConversationRow, after: int, at_once: int
) -> Iterator[tuple[int, Message]]:
    own = sa.select(MESSAGE.c.seq, MESSAGE.c.body).where(
        MESSAGE.c.conversation_id == conversation.id, MESSAGE.c.seq <= conversation.messages
    )
    while True:
        rest = own.where(MESSAGE.c.seq > after).order_by(MESSAGE.c.seq)
        rows, more = paging.read(connection, SimpleNamespace, rest, at_once, MESSAGE.c.body)
        yield from ((row.seq, row.body) for row in rows)
        if not more:
            return
        after = rows[-1].seq


def _rounds(
    numbered: Iterable[tuple[int, Message]], *, is_under_way: bool
) -> Iterator[tuple[int, list[Message]]]:
    """Each message by itself, except that one with tool calls takes all up to their last result."""
    first, open_calls = 0, set[str]()
    messages: list[Message] = []
    for seq, message in numbered:
        if messages and message["role"] == "assistant":
            yield first, messages
            messages, open_calls = [], set()
        first = first if messages else seq
        messages.append(message)
        open_calls |= {call["id"] for call in message.get("tool_calls") or ()}
        open_calls -= {message.get("tool_call_id")}
        if not open_calls:
            yield first, messages
            messages = []
    # Tools that are still running have no result yet, and must not be shown as lost.
    if messages and not (is_under_way and all(message["role"] == "tool" for message in messages[1:])):
        yield first, messages
