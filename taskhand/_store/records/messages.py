"""A job's messages. Each is stored once; one that only adds text to another is stored as that addition."""

from collections.abc import Mapping, Set

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, Message
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.fleet import SPEC
from taskhand._store.db.tables.jobs import JobRow, StepRow
from taskhand._store.db.transaction import Transaction

PINNED = "spec:"
"""Before a spec's hash, it is the key of that spec's system prompt, which no job stores again."""


def of_job(job: JobRow) -> sa.ColumnElement[bool]:
    return sa.and_(MESSAGE.c.conversation_id == job.conversation_id, MESSAGE.c.job_id == job.id)


def add(tx: Transaction, job: JobRow, *, key: str, body: Message, in_history: bool) -> None:
    seq = None
    if in_history and job.turn is not None:
        conversation = tx.conversation(job.conversation_id)
        seq = conversation.messages = conversation.messages + 1
    row = {"conversation_id": job.conversation_id, "job_id": job.id, "key": key, "seq": seq, "body": body}
    tx.insert(MESSAGE, row)


def system_key(sent: JsonObject) -> str | None:
    """Of a model step's input. A pinned one stands apart, or an older worker would store a text under it."""
    return sent["system"] or sent.get("pinned")


def sent_keys(steps: Mapping[str, StepRow], sent: JsonObject) -> list[str]:
    """Of the messages in a model step's input. It goes on `after` a step, or the part that is `kept`."""
    chain = [sent]
    while "after" in chain[-1]:
        chain.append(steps[chain[-1]["after"]].input)
    keys: list[str] = []
    for link in reversed(chain):
        keys[link.get("kept", len(keys)) :] = link["messages"]
    return keys


def addition(base_key: str, text: str) -> JsonObject:
    """The stored form of `extended`. It is private to its job, and never part of a history."""
    return {"extends": base_key, "text": text}


def base_key(stored: JsonObject) -> str | None:
    return None if "role" in stored else str(stored["extends"])


def extended(base: Message, text: str) -> Message:
    """A user's message with one more paragraph. Stored ones depend on this never changing."""
    content = base["content"]
    if isinstance(content, str):
        return base | {"content": f"{content}\n\n{text}"}
    if content[-1]["type"] == "text":
        content, text = content[:-1], f"{content[-1]['text']}\n\n{text}"
    return base | {"content": [*content, {"type": "text", "text": text}]}


def whole(stored: Mapping[str, JsonObject]) -> dict[str, Message]:
    """All the messages of a job, with each addition joined to what it extends."""
    found = dict(stored)
    for key in stored:
        path = [key]
        while (base := base_key(found[path[-1]])) is not None:
            path.append(base)
        message = found[path.pop()]
        for link in reversed(path):
            message = found[link] = extended(message, found[link]["text"])
    return found


def read_whole(
    connection: sa.Connection, job: JobRow, keys: Set[str], known: Mapping[str, Message]
) -> dict[str, Message]:
    """`known`, with those of `keys` that exist and whatever they extend."""
    stored = dict(known)
    for key in keys - stored.keys():
        if key.startswith(PINNED):
            spec = connection.execute(sa.select(SPEC.c.body).filter_by(hash=key.removeprefix(PINNED)))
            stored[key] = {"role": "system", "content": spec.scalar_one()["system_prompt"]}
    while missing := keys - stored.keys():
        wanted = sa.select(MESSAGE.c.key, MESSAGE.c.body).where(of_job(job), MESSAGE.c.key.in_(missing))
        found = {row.key: row.body for row in connection.execute(wanted)}
        stored |= found
        keys = {base for body in found.values() if (base := base_key(body)) is not None}
    return whole(stored)
