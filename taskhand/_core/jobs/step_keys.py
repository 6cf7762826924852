"""The keys in a job's journal that the store reads as well as a run. A stored format.

A key is a path: what lies inside a step has that step's key, a slash, and more.
"""

import re

INPUT = "input"
"""Of the user's message, which is in the journal and the history before a strategy begins."""
EARLIER_CALLS = "earlier_calls"
"""Of a fork's note with the idempotency keys of the calls that it did not copy."""

_CALL = re.compile(r"[a-z]+:[^/]*:[0-9a-f]{12}:\d+")
_DRAFT = re.compile(r"draft:(\d+)/")


def call(kind: str, name: str, fingerprint: str) -> str:
    """Of a call that Python code makes, by what it is. A colon and the occurrence's number follow."""
    return f"{kind}:{name.replace('/', '_')[:100]}:{fingerprint[:12]}"


def is_call(key: str) -> bool:
    return _CALL.fullmatch(key) is not None


def approval(tool_key: str) -> str:
    return f"{tool_key}/approval"


def idempotency(tool_key: str) -> str:
    """Of a note with the idempotency key of a fork's call, if that is an earlier job's."""
    return f"{tool_key}/idempotency"


def passed(child_key: str) -> str:
    """Of a note that the job went on after this child's failure, so that a retry leaves the child alone."""
    return f"{child_key}/passed"


def of_attempt(attempt: int, name: str) -> str:
    """Of something that neither a later attempt nor a fork goes on from."""
    return f"attempt:{attempt}/{name}"


def is_of_attempt(key: str) -> bool:
    return key.startswith("attempt:")


def steering(before_key: str) -> str:
    """Begins the keys of the steering that was taken before a model call, or before a draft could stand."""
    return f"{before_key}/steer"


def is_steering(key: str) -> bool:
    return "/steer:" in key


def sent(idempotency_key: str) -> str:
    """Of the copy of a message to the job by which a repeat of it is known. No model sees it."""
    return f"sent:{idempotency_key}"


def draft(number: int) -> str:
    """Of one try at ending the job with a result. Each but the last was made stale by steering."""
    return f"draft:{number}"


def draft_number(key: str) -> int | None:
    return int(match[1]) if (match := _DRAFT.match(key)) else None
