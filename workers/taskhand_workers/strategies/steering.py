"""Steering beyond a thread: what comes between model calls, and what a job passes to its children."""

from itertools import count, takewhile

from taskhand._core.jsonio import Message
from taskhand_workers.run.run import Run


def hear(run: Run, prefix: str, taken: dict[str, Message]) -> bool:
    """Add to the run the steering under this prefix, just taken or recorded before. Whether there is any."""
    run.journal.messages |= taken
    keys = list(takewhile(run.journal.messages.__contains__, (f"{prefix}:{n}" for n in count())))
    run.steering += keys
    return bool(keys)


def texts(run: Run) -> list[str]:
    """For a child that does a part of this job's own work."""
    return [run.journal.messages[key]["content"] for key in run.steering]


def inherit(run: Run) -> None:
    for number, text in enumerate(run.job.options.steering):
        key = f"parent/steer:{number}"
        run.journal.message(key, {"role": "user", "content": text})
        run.steering.append(key)
