"""A real process, with its output captured."""

import os
import re
import signal
import subprocess
import tempfile
import weakref
from pathlib import Path

import pytest

from harness.forking import ForkedChild
from harness.waiting import PATIENCE_SECONDS, eventually
from taskhand._launch.child import TASKHAND, Child
from taskhand._launch.ports import free_port

PERSONAL_PREFIXES = ("TASKHAND_", "OPENAI_", "ANTHROPIC_", "OTEL_", "FLOWER_", "CELERY_")

DEAD_PROXY = {"http_proxy": f"http://127.0.0.1:{free_port()}", "NO_PROXY": None, "no_proxy": None}
"""For an `env` in which whatever is sent to loopback by way of a proxy fails."""

_open = weakref.WeakSet()
_recently_closed = []


def clean_environment(extra=None):
    """This process's environment without the developer's own settings. A value of None unsets a name."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(PERSONAL_PREFIXES)}
    # Compiling every library afresh would make each process several times slower to start.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env |= {"PYTHONUNBUFFERED": "1", "NO_PROXY": "127.0.0.1,localhost", **(extra or {})}
    return {name: str(value) for name, value in env.items() if value is not None}


def take_logs():
    """(title, last lines) of the open processes, and of those closed since the last call."""
    logs = [*_recently_closed, *(process._summary() for process in _open)]
    _recently_closed.clear()
    return logs


def descendants(pid):
    """The ids of the live processes below `pid`."""
    children = {}
    for child, parent in _live_processes().items():
        children.setdefault(parent, []).append(child)
    found = list(children.get(pid, []))
    for child in found:
        found += children.get(child, [])
    return found


def survivors(pids):
    """Those of `pids` that still run."""
    return set(pids) & set(_live_processes())


def _live_processes():
    table = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="], text=True)
    rows = (line.split() for line in table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


class Process:
    """`python -m taskhand ARGS`, or another `program`. Without a `cwd` it runs in an empty folder.

    While there is a `fork_server`, taskhand starts from it, unless `program` is given.
    """

    fork_server = None

    def __init__(self, *args, env=None, cwd=None, program=None):
        self.args = [str(arg) for arg in args]
        self._folder = tempfile.TemporaryDirectory(prefix="taskhand-process-")
        self._log_path = Path(self._folder.name, ".log")
        self._final_log = None
        command = [*map(str, TASKHAND if program is None else program), *self.args]
        options = {"patience_seconds": 2, "env": clean_environment(env), "cwd": cwd or self._folder.name}
        with self._log_path.open("ab") as log:
            if program is None and self.fork_server:
                files = {"log": self._log_path, "status": self._log_path.with_name(".status")}
                self._child = ForkedChild(command, server=self.fork_server, **files, **options)
            else:
                self._child = Child(command, stdout=log, stderr=log, **options)
        self.pid = self._child.pid
        _open.add(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        """Its stdout and stderr so far."""
        return self._log_path.read_text(errors="replace") if self._final_log is None else self._final_log

    @property
    def returncode(self):
        return self._child.process.poll()

    @property
    def alive(self):
        return self.returncode is None

    def wait(self, timeout=PATIENCE_SECONDS):
        """Its exit status."""
        return self._child.process.wait(timeout)

    def wait_for(self, pattern, timeout=PATIENCE_SECONDS):
        """The first match of a regular expression in its log."""

        def search():
            was_alive = self.alive
            if not (match := re.search(pattern, self.log)) and not was_alive:
                pytest.fail(f"it exited with {self.returncode} and never logged {pattern!r}:\n{self.log}")
            return match

        return eventually(search, timeout)

    def signal(self, number):
        self._child.process.send_signal(number)

    def kill(self):
        """SIGKILL, to this process alone."""
        self.signal(signal.SIGKILL)
        return self.wait()

    def terminate(self, wait=True):
        """SIGTERM; returns the exit status, unless told not to wait for it."""
        self.signal(signal.SIGTERM)
        return self.wait() if wait else None

    def freeze(self):
        """Returns once it has stopped: a thread on another core runs on for a moment after the signal."""
        self.signal(signal.SIGSTOP)
        stats = list(Path(f"/proc/{self.pid}/task").glob("*/stat"))
        eventually(lambda: all(_has_stopped(stat) for stat in stats), interval=0.005)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def close(self):
        if self._final_log is None:
            self._child.kill()
            self._final_log = self.log
            _open.discard(self)
            _recently_closed[:] = [*_recently_closed[-9:], self._summary()]
            self._folder.cleanup()

    def _summary(self):
        return f"log of `{' '.join(self.args)}` (pid {self.pid})", "\n".join(self.log.splitlines()[-60:])


def _has_stopped(stat):
    try:
        return stat.read_text().rpartition(")")[2].split()[0] in "TZX"
    except OSError:  # the thread has ended
        return True
