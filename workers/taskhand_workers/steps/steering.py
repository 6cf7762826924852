"""Steering: taken from the job's inbox before a model call, or before a result is let stand."""

from functools import partial
from itertools import count, takewhile

from taskhand._core.jobs import step_keys
from taskhand._store.jobs import runs
from taskhand_workers.run.run import Run


def hear(run: Run, before_key: str) -> int:
    """Add to the run the steering that is recorded at this place. Gives how much there is."""
    numbered = (f"{step_keys.steering(before_key)}:{number}" for number in count())
    keys = list(takewhile(run.journal.messages.__contains__, numbered))
    run.steering += [key for key in keys if key not in run.steering]
    return len(keys)


async def take(run: Run, before_key: str, *, otherwise: runs.Entry | None = None) -> bool:
    """Record and hear what is unread, if there is any. If not, `otherwise` is done in the same commit."""
    first = hear(run, before_key)
    taken = await run.journal.commit(
        partial(runs.take_steering, before_key=before_key, first=first, otherwise=otherwise)
    )
    run.journal.messages |= taken
    return hear(run, before_key) > first


def texts(run: Run) -> list[str]:
    """For a child that does a part of this job's own work."""
    return [run.journal.messages[key]["content"] for key in run.steering]


def inherit(run: Run) -> None:
    for number, text in enumerate(run.job.options.steering):
        run.journal.message(f"{step_keys.steering('parent')}:{number}", {"role": "user", "content": text})
    hear(run, "parent")
