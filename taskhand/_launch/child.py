"""A child process that cannot outlive the process that started it."""

import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# -P, or a redis.py in the user's folder would stand in for the library.
TASKHAND = (sys.executable, "-P", "-m", "taskhand")

# Its stdin is a pipe that only the parent holds, so `read` returns when the parent dies, even by SIGKILL.
# A shell costs a megabyte, guards any program, and works where Linux's PR_SET_PDEATHSIG does not.
_GUARD = """
read -r _
kill -s "$2" "$1"; kill -s CONT -- "-$1"
left=$3
while [ "$left" -gt 0 ] && kill -s 0 "$1"; do sleep 1; left=$((left - 1)); done
kill -s KILL -- "-$1"
"""


class Child:
    """A process in a session of its own, so that Ctrl-C reaches only its parent, which decides the order."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        patience_seconds: float = 5,
        stop_signal: signal.Signals = signal.SIGTERM,
        **options: Any,
    ) -> None:
        """It has `patience_seconds` to obey `stop_signal` before it is killed. `options` are `Popen`'s."""
        self.patience_seconds = patience_seconds
        self._stop_signal = stop_signal
        self.process = self._spawn(command, **options)
        self.pid = self.process.pid
        guarded = [str(self.pid), stop_signal.name.removeprefix("SIG"), str(math.ceil(patience_seconds))]
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "taskhand-guard", *guarded],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )

    def _spawn(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen(command, start_new_session=True, **options)

    def poll(self) -> int | None:
        """Its exit status, or None while it runs."""
        if self.process.poll() is not None:
            self.kill()
        return self.process.returncode

    def ask_to_stop(self) -> None:
        self.process.send_signal(self._stop_signal)
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> int:
        """End it at once, with whatever it left in its process group."""
        # Only once: afterwards the id may belong to a stranger.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._guard.kill()
            self._guard.communicate()
        return self.process.wait()
