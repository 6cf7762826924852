"""A conversation's history: reading it, and replacing it between turns."""

from collections.abc import Sequence
from itertools import dropwhile

import sqlalchemy as sa

from taskhand._core.chat.transcript import close_open_calls
from taskhand._core.jsonio import Message, loads_exactly
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.conversations import MESSAGE, NO_JOB, ConversationRow, MessageRow
from taskhand._store.db.tables.jobs import APPROVAL, PENDING, JobRow, Span
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import messages
from taskhand.errors import ConflictError

MAX_MESSAGES_SEEN = 2000
"""A job sees at most this many of the latest messages; the stored history stays whole."""

_NOT_MADE = "The call was not made: the turn was cancelled before anyone approved it."


NO_HISTORY = Span(after=0, through=0, initial=True)


def span(conversation: ConversationRow) -> Span:
    after, through = conversation.history_after, conversation.messages
    return Span(after=after, through=through, initial=not conversation.history_loaded)


def is_empty(seen: Span, spec: AgentSpec) -> bool:
    """Whether a job sees no stored message, and so needs no query."""
    return spec.flush_memory or seen["after"] == seen["through"]


def is_cut(seen: Span | None, spec: AgentSpec) -> bool:
    return seen is not None and not spec.flush_memory and seen["through"] - seen["after"] > MAX_MESSAGES_SEEN


def opening(seen: Span, spec: AgentSpec) -> list[Message]:
    return list(spec.initial_history) if seen["initial"] or spec.flush_memory else []


def seen_by_job(connection: sa.Connection, job: JobRow, spec: AgentSpec) -> list[Message]:
    seen = job.history or NO_HISTORY
    if is_empty(seen, spec):
        return opening(seen, spec)
    after = max(seen["after"], seen["through"] - MAX_MESSAGES_SEEN)
    stored = read(connection, job.conversation_id, after, seen["through"])
    if after > seen["after"]:
        stored = list(dropwhile(lambda message: message["role"] != "user", stored))
    return close_open_calls([*opening(seen, spec), *stored])


def read(connection: sa.Connection, conversation_id: str, after: int, through: int) -> list[Message]:
    inside = (MESSAGE.c.conversation_id == conversation_id, MESSAGE.c.seq > after, MESSAGE.c.seq <= through)
    bodies = sa.select(sa.cast(MESSAGE.c.body, sa.Text)).where(*inside).order_by(MESSAGE.c.seq)
    # As one document: parsing a long history message by message would cost more than the rest of its turn.
    found: list[Message] = loads_exactly(f"[{','.join(connection.scalars(bodies).all())}]")
    return found


def replace(tx: Transaction, conversation: ConversationRow, messages: Sequence[Message] | None) -> None:
    """Load a history, or with `None` go back to the agent's initial one."""
    if conversation.open_turns:
        raise ConflictError(
            "The conversation is in the middle of a turn. Wait for it, or cancel it.",
            code="conversation_busy",
        )
    conversation.history_after = conversation.messages
    conversation.history_loaded = messages is not None
    append(tx, conversation, messages or ())
    tx.emit(conversation, "history.replaced", {})


def append(tx: Transaction, conversation: ConversationRow, messages: Sequence[Message]) -> None:
    """Add messages that belong to no job."""
    for body in messages:
        seq = conversation.messages = conversation.messages + 1
        row = MessageRow(conversation_id=conversation.id, job_id=NO_JOB, key=str(seq), seq=seq, body=body)
        tx.insert(MESSAGE, vars(row))


def close_unapproved_calls(tx: Transaction, job: JobRow) -> None:
    """For a cancelled turn. Left open, a call that never began would read as one of unknown outcome."""
    own = sa.select(APPROVAL.c.step).filter_by(conversation_id=job.conversation_id, job_id=job.id)
    for key in tx.execute(own.where(sa.text(PENDING))).scalars().all():
        round_key, _, index = key.rpartition("/tool:")
        in_history = (MESSAGE.c.key == f"{round_key}/model", MESSAGE.c.seq.is_not(None))
        asked = tx.execute(sa.select(MESSAGE.c.body).where(messages.of_job(job), *in_history)).scalar()
        if asked and asked.get("tool_calls"):
            result = {
                "role": "tool",
                "tool_call_id": asked["tool_calls"][int(index)]["id"],
                "content": _NOT_MADE,
            }
            messages.add(tx, job, key=f"{key}/withdrawn", body=result, in_history=True)
