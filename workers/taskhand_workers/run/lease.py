"""The worker's lease, renewed by a thread of its own so that no job can starve it."""

import asyncio
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable

from taskhand._store import Store
from taskhand._store.records.agents import fleet
from taskhand.errors import UnavailableError

BEATS_PER_LEASE = 5
STUCK_LOOP_LEASES = 4
STUCK_LOOP_MIN_SECONDS = 30

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, store: Store, worker_id: str, seconds: float) -> None:
        self.fleet_size = 0
        self._store, self._worker_id, self._seconds = store, worker_id, seconds
        self._loop = asyncio.get_running_loop()
        self._contact_since = self._renewed_at = time.monotonic()
        self._unanswered_beats = 0
        self._wake = threading.Event()
        self._stopping = self._exit_if_blocked = False
        self._thread = threading.Thread(target=self._keep, name="taskhand-lease", daemon=True)

    def start(self, on_beat: Callable[[fleet.Beat, float], None], *, exit_if_blocked: bool) -> None:
        """`on_beat` is called on the loop with each renewal, and the time at which it began."""
        self._on_beat, self._exit_if_blocked = on_beat, exit_if_blocked
        self._contact_since = self._renewed_at = time.monotonic()
        self._thread.start()

    def renew_now(self) -> None:
        self._wake.set()

    async def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        if self._thread.is_alive():
            await asyncio.to_thread(self._thread.join, 5)

    def held_since(self, moment: float) -> bool:
        """Whether no freeze or outage has come near to costing the lease since this monotonic time."""
        # In this order: the thread notes a break before it notes the renewal that ends it.
        return time.monotonic() - self._renewed_at < self._seconds / 2 and self._contact_since <= moment

    @property
    def may_judge_others(self) -> bool:
        """An outage expires every lease, so others get a whole one to renew theirs after it."""
        return self.held_since(time.monotonic() - self._seconds)

    def _keep(self) -> None:
        interval = self._seconds / BEATS_PER_LEASE
        while not self._stopping:
            began = time.monotonic()
            try:
                beat = self._store.read_now(fleet.renew, self._store.dialect, self._worker_id, self._seconds)
            except Exception as error:
                if not isinstance(error, UnavailableError):
                    log.exception("The lease could not be renewed.")
                self._wake.wait(min(interval, 0.5))
            else:
                if time.monotonic() - self._renewed_at >= self._seconds / 2:
                    self._contact_since = time.monotonic()
                self._renewed_at = time.monotonic()
                self._loop.call_soon_threadsafe(self._answer, beat, began)
                if not self._wake.wait(interval) and self._exit_if_blocked:
                    self._watch_loop(interval)
            self._wake.clear()

    def _answer(self, beat: fleet.Beat, began: float) -> None:
        self._unanswered_beats, self.fleet_size = 0, len(beat.live_workers)
        self._on_beat(beat, began)

    def _watch_loop(self, interval: float) -> None:
        """A blocked loop would hold its jobs for ever behind a healthy lease; dying frees them."""
        # Counted in beats and not by the clock, so that a frozen process is not mistaken for one.
        self._unanswered_beats += 1
        limit = max(STUCK_LOOP_LEASES * self._seconds, STUCK_LOOP_MIN_SECONDS)
        if self._unanswered_beats * interval > limit and self._loop.is_running():
            frame = sys._current_frames().get(threading.main_thread().ident or 0)
            where = "".join(traceback.format_stack(frame, limit=5))
            log.critical("An async function has blocked the worker for %g s. Make it sync.\n%s", limit, where)
            os._exit(70)
