"""The routine events of a run, stored many to a row.

A conversation's row holds the latest of them, as its trail. A trail is of one job and has no gap, so it
moves to the table of events, as one row, when the next routine event cannot continue it. That row has the
ids and the time of its last event. The layout is a stored format.
"""

from collections.abc import Iterator

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.conversations import EventRow

TYPE = "job.trail"
MAX_EVENTS = 16

_ROUTINE = [
    ("job.started", ("worker", "attempt")),
    ("step.started", ("step", "kind", "name", "tries")),
    ("step.finished", ("step", "kind", "name", "status")),
]
_NUMBERS = {shape: number for number, shape in enumerate(_ROUTINE)}


def entry(type: str, data: JsonObject, at: float) -> list[object] | None:
    """`None` for an event that needs a row of its own."""
    number = _NUMBERS.get((type, tuple(data)))
    return None if number is None else [number, at, *data.values()]


def can_take(trail: JsonObject, job_id: str, seq: int, job_seq: int) -> bool:
    follows = (trail["job_id"], trail["seq"] + 1, trail["job_seq"] + 1) == (job_id, seq, job_seq)
    return follows and len(trail["events"]) < MAX_EVENTS


def as_row(conversation_id: str, trail: JsonObject) -> EventRow:
    return EventRow(
        conversation_id=conversation_id,
        seq=trail["seq"],
        job_id=trail["job_id"],
        job_seq=trail["job_seq"],
        type=TYPE,
        data={"events": trail["events"]},
        created_at=trail["events"][-1][1],
    )


def unpack(row: EventRow) -> Iterator[EventRow]:
    """The events of any row."""
    if row.type != TYPE:
        yield row
        return
    assert row.job_seq is not None
    for back, (number, at, *values) in enumerate(row.data["events"], 1 - len(row.data["events"])):
        type, names = _ROUTINE[number]
        yield EventRow(
            conversation_id=row.conversation_id,
            seq=row.seq + back,
            job_id=row.job_id,
            job_seq=row.job_seq + back,
            type=type,
            data=dict(zip(names, values, strict=True)),
            created_at=at,
        )
