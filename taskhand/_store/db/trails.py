"""The routine events of a run, stored many to a row.

A conversation's row holds the latest of them, as its trail. A trail is of one job and has no gap, so it
moves to the table of events, as one row, when the next routine event cannot continue it. That row has the
ids and the time of its last event. Each entry has its kind, the microseconds since the entry before, and
its values. The layout is a stored format.
"""

from collections.abc import Iterator
from typing import Any

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.conversations import EventRow

TYPE = "job.trail"
MAX_EVENTS = 16

# A job's end keeps a row of its own, by which retention knows when a conversation was last touched.
_ROUTINE = [
    ("job.started", ("worker", "attempt")),
    ("step.started", ("step", "kind", "name", "tries")),
    ("step.finished", ("step", "kind", "name", "status")),
    ("job.queued", ()),
]
_KINDS = {shape: kind for kind, shape in enumerate(_ROUTINE)}
_FINISHED = 2


def is_routine(type: str, data: JsonObject) -> bool:
    return (type, tuple(data)) in _KINDS


def can_take(trail: JsonObject, job_id: str, seq: int, job_seq: int) -> bool:
    follows = (trail["job_id"], trail["seq"] + 1, trail["job_seq"] + 1) == (job_id, seq, job_seq)
    return follows and len(trail["events"]) < MAX_EVENTS


def extended(
    trail: JsonObject | None, place: JsonObject, type: str, data: JsonObject, at: float
) -> JsonObject:
    """With one more routine event, whose `job_id`, `seq` and `job_seq` are `place`."""
    kind, values, now = _KINDS[type, tuple(data)], list(data.values()), round(at * 1e6)
    if trail is None:
        return place | {"at": now, "events": [[kind, 0, *values]]}
    if kind == _FINISHED and values == _success_of(trail["events"][-1]):
        values = []
    return place | {"at": now, "events": [*trail["events"], [kind, now - trail["at"], *values]]}


def _success_of(entry: list[Any]) -> list[Any]:
    """The values that the next entry leaves out, if it says that this one's step has succeeded."""
    return [*entry[2:5], "succeeded"]


def as_row(conversation_id: str, trail: JsonObject) -> EventRow:
    return EventRow(
        conversation_id=conversation_id,
        seq=trail["seq"],
        job_id=trail["job_id"],
        job_seq=trail["job_seq"],
        type=TYPE,
        data={"events": trail["events"]},
        created_at=trail["at"] / 1e6,
    )


def unpack(row: EventRow) -> Iterator[EventRow]:
    """The events of any row."""
    if row.type != TYPE:
        yield row
        return
    assert row.job_seq is not None
    entries = row.data["events"]
    at = round(row.created_at * 1e6) - sum(entry[1] for entry in entries)
    for index, (kind, pause, *values) in enumerate(entries):
        type, names = _ROUTINE[kind]
        if kind == _FINISHED and not values:
            values = _success_of(entries[index - 1])
        at, back = at + pause, len(entries) - 1 - index
        yield EventRow(
            conversation_id=row.conversation_id,
            seq=row.seq - back,
            job_id=row.job_id,
            job_seq=row.job_seq - back,
            type=type,
            data=dict(zip(names, values, strict=True)),
            created_at=at / 1e6,
        )
