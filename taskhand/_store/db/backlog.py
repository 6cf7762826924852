"""The writes that wait for the writer, and which of them go into its next commit."""

import queue
import time
from collections import deque
from typing import Generic, Protocol, TypeVar

MAX_GROUP = 256
LARGE_WRITE_BYTES = 256 * 1024
MAX_GROUP_BYTES = 1024 * 1024
"""Unless one write alone has more."""

_LULL_SECONDS = 0.02


class _Write(Protocol):
    job_id: str | None
    conversation_id: str | None
    size: int


W = TypeVar("W", bound=_Write)


class Backlog(Generic[W]):
    """Large writes go a few at a time, and others pass them; those of one job stay in order."""

    def __init__(self) -> None:
        self._arrivals: queue.SimpleQueue[W | None] = queue.SimpleQueue()
        self._held: dict[str | int, deque[W]] = {}
        self._is_closed = False
        self._large_began: float | None = None
        self._small_until = 0.0

    def put(self, write: W | None) -> None:
        """From any thread. `None` closes it."""
        self._arrivals.put(write)

    def next_group(self) -> list[W]:
        """Blocks. Empty once it is closed and all is taken."""
        now = time.monotonic()
        if self._large_began is not None:  # for as long as that commit took, small ones come first
            self._small_until, self._large_began = 2 * now - self._large_began, None
        while not (self._held and time.monotonic() > self._small_until):
            if group := self._take_small(_LULL_SECONDS if self._held else None):
                return group
            if self._held:
                break
            if self._is_closed:
                return []
        self._large_began = time.monotonic()
        return self._take_held()

    def _take_small(self, patience_seconds: float | None) -> list[W]:
        group: list[W] = []
        size, may_wait = 0, not self._is_closed
        while len(group) < MAX_GROUP and size < MAX_GROUP_BYTES:
            try:
                write = self._arrivals.get(may_wait, patience_seconds)
            except queue.Empty:
                break
            may_wait = False
            if write is None:
                self._is_closed = True
                continue
            owner = write.job_id or write.conversation_id or id(write)
            if owner in self._held or write.size > LARGE_WRITE_BYTES:
                self._held.setdefault(owner, deque()).append(write)
            else:
                group.append(write)
                size += write.size
        return group

    def _take_held(self) -> list[W]:
        """From each job in turn."""
        group: list[W] = []
        size = 0
        while self._held and len(group) < MAX_GROUP and size < MAX_GROUP_BYTES:
            writes = self._held.pop(owner := next(iter(self._held)))
            group.append(writes.popleft())
            size += group[-1].size
            if writes:
                self._held[owner] = writes
        return group
