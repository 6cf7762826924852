"""A job's journal, as its run sees it: what is recorded already, and the way to record more."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject, Message
from taskhand._store import Store, Transaction
from taskhand._store.db.backlog import LARGE_WRITE_BYTES
from taskhand._store.db.tables.jobs import SET_ASIDE, JobRow, StepRow
from taskhand._store.jobs import runs
from taskhand._store.jobs.waiting import waits
from taskhand._store.records import messages, steps
from taskhand_workers.base.interruptions import LeaseLost
from taskhand_workers.base.tasks import DatabaseWait

T = TypeVar("T")

# Long enough for the next step to begin and share the commit; short enough that nobody sees it.
_LINGER_SECONDS = 0.003


class Journal:
    """Entries are kept in order and committed in groups. Await `commit` before anything that costs
    money or has an effect: then a crash can lose only the step in flight."""

    def __init__(self, store: Store, claim: runs.Claim, log: logging.Logger) -> None:
        self.steps: dict[str, StepRow] = {}
        self.messages: dict[str, Message] = {}
        self.waiting: set[str] = set()
        """The keys of the steps that something outside the run must end."""
        self.unread = claim.job.unread
        self.state_version = claim.state_version
        self.secrets_set_at = claim.secrets_set_at
        self.on_secrets: Callable[[float | None], Awaitable[None]] | None = None
        """Awaited by a commit which shows that the tenant's secrets have changed."""
        self.writes_in_flight = 0
        self.linger_seconds = _LINGER_SECONDS
        self.on_progress: Callable[[], None] | None = None
        self.on_step: Callable[[StepRow, bool], None] = lambda step, began: None
        """Told of each step as it begins (true) and as it changes."""
        self.run_seconds: Callable[[], float] = lambda: claim.job.run_seconds
        """Each commit records the job's running time, so neither a wait nor a crash can add to it."""
        self.on_woken: Callable[[], None] = lambda: None
        """Told when a step that waits may have ended; `look` then says. The news can be lost."""
        self._clock_offset = (claim.job.claimed_at or 0.0) - time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._store = store
        self._log = log
        self._job = claim.job
        self._entries: list[runs.Entry] = []
        self._size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._failure: BaseException | None = None

    def now(self) -> float:
        """By the database's clock, and never ahead of it."""
        return time.monotonic() + self._clock_offset

    def leave_run(self) -> None:
        """So that no cycle keeps an ended run in memory until a collection."""
        seconds = self.run_seconds()
        self.run_seconds, self.on_woken = lambda: seconds, lambda: None

    def add(self, entry: runs.Entry) -> None:
        """Record this with the next commit, which comes within milliseconds."""
        self._entries.append(entry)
        if self._timer is None:
            self._timer = self._loop.call_later(self.linger_seconds, self._send)

    def hurry(self) -> None:
        """No step is about to begin, so what is waiting for one need not."""
        if self._timer is not None:
            self._send()

    def _weigh(self, value: Any) -> None:
        """Before an entry that stores this. Large values go one to a write, so that others' can pass."""
        size = len(value if isinstance(value, str) else jsonio.dump_bytes(value))
        if size > LARGE_WRITE_BYTES // 4 and self._size > LARGE_WRITE_BYTES:
            self._send()
        self._size += size

    async def commit(self, entry: Callable[[Transaction, JobRow], T]) -> T:
        """Record this and all before it, and give its result. Raises `LeaseLost` if the job has moved."""
        self._entries.append(entry)
        self.writes_in_flight += 1  # until this task has heard of it, not only until it is written
        try:
            with DatabaseWait():
                recorded = await asyncio.shield(self._send())
            if not isinstance(recorded, str) and recorded.secrets_set_at != self.secrets_set_at:
                if self.on_secrets is not None:
                    await self.on_secrets(recorded.secrets_set_at)
                self.secrets_set_at = recorded.secrets_set_at
        except Exception:
            self._failure = None
            raise
        finally:
            self.writes_in_flight -= 1
        if isinstance(recorded, str):
            raise LeaseLost(recorded)
        if self._failure is not None:  # of an earlier write that nobody awaited
            failure, self._failure = self._failure, None
            raise failure
        result: T = recorded.result
        return result

    async def flush(self) -> None:
        await self.commit(lambda tx, job: None)

    def _send(self) -> "asyncio.Future[runs.Recorded | str]":
        if self._timer is not None:
            self._timer.cancel()
        entries, self._entries, self._timer = self._entries, [], None
        size, self._size = self._size, 0
        job = self._job
        record = partial(
            runs.record, job_id=job.id, epoch=job.epoch, entries=entries, seconds=self.run_seconds()
        )
        written = self._store.write(record, job_id=job.id, size=size)
        self.writes_in_flight += 1
        written.add_done_callback(self._on_written)
        return written

    def _on_written(self, written: "asyncio.Future[runs.Recorded | str]") -> None:
        self.writes_in_flight -= 1
        if (error := written.exception()) is not None:
            self._failure = error
        elif not isinstance(recorded := written.result(), str):
            self.unread, self.state_version = recorded.unread, recorded.state_version

    async def look(self, keys: Collection[str], *, are_all: bool = False) -> list[StepRow]:
        """Learn which of these steps have ended, since others end a step that waits."""
        ended = await self.commit(partial(waits.look, keys=keys, are_all=are_all))
        self.adopt({step.key: step for step in ended})
        return ended

    def adopt(self, rows: Mapping[str, StepRow]) -> None:
        self.steps |= rows
        for step in rows.values():
            self._track(step)

    def _track(self, step: StepRow) -> None:
        if step.status == "waiting" and step.kind != "model":
            self.waiting.add(step.key)
        else:
            self.waiting.discard(step.key)

    def start(self, key: str, kind: str, name: str, input: Any, status: str = "started") -> None:
        """Open a step, or open it again after a crash or a failure."""
        step = {"key": key, "kind": kind, "name": name, "input": input, "tries": self.tries(key) + 1}
        self._weigh(input)
        self.add(partial(steps.start, status=status, **step))
        self.on_step(self.mirror(status=status, error=None, heard_at=None, **step), status == "started")

    async def start_with(
        self, key: str, kind: str, name: str, input: Any, commit: Callable[[runs.Entry], Awaitable[T]]
    ) -> T:
        """`start`, for a step that has to be admitted: `commit` commits the entry that it gets, or raises."""
        step = {"key": key, "kind": kind, "name": name, "input": input, "tries": self.tries(key) + 1}
        result = await commit(partial(steps.start, **step))
        self.on_step(self.mirror(status="started", error=None, heard_at=None, **step), True)
        return result

    def amend(self, key: str, **columns: Any) -> None:
        self.add(partial(steps.amend, key=key, **columns))
        self.on_step(self.mirror(key, **columns), False)

    def mark_heard(self, key: str, at: float | None) -> None:
        self.add(partial(steps.amend, key=key, heard_at=at))
        self.mirror(key, heard_at=at)

    def finish(
        self, key: str, status: str, *, output: Any = None, error: Mapping[str, Any] | None = None
    ) -> StepRow:
        self._weigh(output)
        step = self.mirror(key, status=status, output=output, error=error, finished_at=self.now())
        known: JsonObject = {"kind": step.kind, "name": step.name, "usage": step.usage}
        self.add(partial(steps.finish, key=key, status=status, output=output, error=error, **known))
        self._log.debug("Step %s (%s): %s", key, step.name, status)
        if self.on_progress is not None:
            self.on_progress()
        self.on_step(step, False)
        return step

    def failed(self, key: str, kind: str, name: str, input: Any, error: JsonObject) -> StepRow:
        """Record a step that fails as it begins."""
        self.start(key, kind, name, input)
        return self.finish(key, "failed", error=error)

    def charge(self, key: str, usage: JsonObject) -> None:
        """Add to the usage of an open step and of the job."""
        self.amend(key, usage=steps.add_usage(self.steps[key].usage, usage))
        self.add(lambda _, job: steps.charge(job, usage))

    def note(self, key: str, value: Any = None) -> None:
        """Record something that the replay needs and users do not; read it as `steps[key].output`."""
        self._weigh(value)
        self.add(partial(steps.note, key=key, value=value))
        self.mirror(key, output=value)

    def warn(self, code: str, message: str) -> None:
        """Show this on the job, in place of an earlier warning with that code."""
        self.add(partial(steps.warn, code=code, message=message))

    def emit(self, key: str, type: str, data: JsonObject, mark: Any = None) -> None:
        """Add an event, unless an earlier run added it under this key."""
        if key not in self.steps:
            self.note(key, mark)
            self.add(lambda tx, job: tx.emit(job, type, data))

    def message(self, key: str, body: Message, *, in_history: bool = False) -> Message:
        """Record a message, unless one is recorded under this key; give the recorded one."""
        if key not in self.messages:
            self._weigh(body)
            self.messages[key] = body
            self.add(partial(messages.add, key=key, body=body, in_history=in_history))
        return self.messages[key]

    def extend(self, key: str, base_key: str | None, text: str) -> str:
        """Record a user's message that is another with more text, without storing that again. Gives `key`."""
        if base_key is None:
            self.message(key, {"role": "user", "content": text})
        elif key not in self.messages:
            self.messages[key] = messages.extended(self.messages[base_key], text)
            self.add(partial(messages.add, key=key, body=messages.addition(base_key, text), in_history=False))
        return key

    def is_done(self, key: str) -> bool:
        """Whether the step has a result that stands, good or bad."""
        step = self.steps.get(key)
        if step is None or step.status in ("started", "waiting"):
            return False
        return step.error is None or not (
            step.error["code"] == steps.INTERRUPTED or step.heard_at == SET_ASIDE
        )

    def tries(self, key: str) -> int:
        return self.steps[key].tries if key in self.steps else 0

    def mirror(self, key: str, **columns: Any) -> StepRow:
        """Keep this run's copy of a step abreast of an entry that writes it. It begins as a note."""
        if key not in self.steps:
            self.steps[key] = StepRow(
                job_id=self._job.id,
                key=key,
                position=0,
                kind=steps.NOTE,
                name="",
                status="succeeded",
                started_at=0,
            )
        vars(self.steps[key]).update(columns)
        self._track(self.steps[key])
        return self.steps[key]
