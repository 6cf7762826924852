"""Keeps a few processes running, and stops them in order."""

import logging
import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from taskhand._core.settings import Settings
from taskhand._launch.child import TASKHAND, Child
from taskhand.errors import TaskhandError

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
MAX_RESTART_DELAY_SECONDS = 30
# What a part may take to exit, on top of the grace that it gives to its jobs.
EXIT_SECONDS = 10

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(eq=False)
class Part:
    name: str
    spawn: Callable[[], Child]
    stops_last: bool = False
    """The other parts need it while they stop."""

    @classmethod
    def command(cls, name: str, arguments: Sequence[str], settings: Settings) -> Self:
        """A taskhand command. The settings travel in its environment, since some are secret."""
        patience = settings.grace_seconds + EXIT_SECONDS
        env = os.environ | settings.environment()
        return cls(name, partial(Child, [*TASKHAND, *arguments], patience_seconds=patience, env=env))


@dataclass
class _Run:
    child: Child
    started_at: float
    delay_seconds: float = 0
    restart_at: float | None = None


class Stopped(SystemExit):
    """A signal has asked for everything to stop. The process exits with 0 once it has."""


class Supervisor:
    """In its `with` block a first signal stops the parts gently, and a second Ctrl-C kills them."""

    def __init__(self) -> None:
        self._runs: dict[Part, _Run] = {}
        self._retiring: list[Child] = []
        self._stopping = False
        self._hurried = False
        self._stop_asked_at = 0.0

    def __enter__(self) -> Self:
        # Under nohup, SIGHUP is ignored and must stay so.
        wanted = [s for s in _STOP_SIGNALS if s != signal.SIGHUP or signal.getsignal(s) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._on_signal) for number in wanted}
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is Stopped:
            log.info("Stopping once the steps in flight have finished. Ctrl-C again stops at once.")
        self._stop([*self._retiring, *(run.child for part, run in self._runs.items() if not part.stops_last)])
        self._stop([run.child for part, run in self._runs.items() if part.stops_last])
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, part: Part, delay_seconds: float = 0) -> None:
        self._runs[part] = _Run(part.spawn(), time.monotonic(), delay_seconds)

    def pid_of(self, part: Part) -> int:
        return self._runs[part].child.pid

    def replace(self, part: Part) -> None:
        """Start it afresh, while its old process drains."""
        self._runs[part].child.ask_to_stop()
        self._retiring.append(self._runs[part].child)
        self.start(part)

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        """While starting, an exit is a fault in the setup, which a restart would only repeat."""
        while not is_ready():
            self._pause()
            for part, run in self._runs.items():
                if (status := run.child.poll()) is not None:
                    raise TaskhandError(f"{part.name} could not start: it {_ending(status)}.")

    def tick(self) -> None:
        """Wait a moment, then restart what has exited."""
        self._pause()
        self._retiring = [child for child in self._retiring if child.poll() is None]
        now = time.monotonic()
        for part, run in self._runs.items():
            if run.restart_at is None and (status := run.child.poll()) is not None:
                if now - run.started_at > MAX_RESTART_DELAY_SECONDS:
                    run.delay_seconds = 0
                run.restart_at = now + run.delay_seconds
                log.warning("%s %s; restarting it in %g s", part.name, _ending(status), run.delay_seconds)
            if run.restart_at is not None and now >= run.restart_at:
                delay = min(2 * run.delay_seconds or 1, MAX_RESTART_DELAY_SECONDS)
                try:
                    self.start(part, delay)
                except (TaskhandError, OSError) as error:
                    log.error("%s did not restart: %s", part.name, error)
                    run.delay_seconds, run.restart_at = delay, now + delay

    def run(self) -> None:
        while True:
            self.tick()

    def _pause(self) -> None:
        time.sleep(TICK_SECONDS)
        if self._stopping:
            raise Stopped

    def _on_signal(self, number: int, _: Any) -> None:
        if not self._stopping:
            self._stopping, self._stop_asked_at = True, time.monotonic()
        # One Ctrl-C can arrive twice: from the terminal, and again from a wrapper such as `uv run`.
        elif number == signal.SIGINT and time.monotonic() - self._stop_asked_at > 0.5:
            self._hurried = True

    def _stop(self, children: list[Child]) -> None:
        for child in children:
            if child not in self._retiring:  # it has been asked already
                child.ask_to_stop()
        asked_at = time.monotonic()
        for child in children:
            deadline = asked_at + child.patience_seconds
            while child.poll() is None and not self._hurried and time.monotonic() < deadline:
                time.sleep(TICK_SECONDS / 4)
            child.kill()


def _ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
