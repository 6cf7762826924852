"""The tests' side of `server.py`."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from taskhand._launch.child import TASKHAND, Child


class ForkServer:
    """It starts on first use, and ends when this process closes its stdin by ending."""

    def __init__(self, env):
        self._env, self._server, self._lock = env, None, threading.Lock()

    def fork(self, **request):
        with self._lock:
            self._server = self._server or subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("server.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._env,
                text=True,
                start_new_session=True,
            )
            print(json.dumps(request, default=str), file=self._server.stdin, flush=True)
            return _Fork(int(self._server.stdout.readline()), request["status"])


class ForkedChild(Child):
    def _spawn(self, command, *, server, **request):
        return server.fork(args=command[len(TASKHAND) :], **request)


class _Fork:
    """The part of `Popen` that `Child` and `Process` use."""

    returncode = None

    def __init__(self, pid, status_file):
        self.pid, self._status_file = pid, status_file

    def poll(self):
        with suppress(FileNotFoundError):
            if self.returncode is None and (status := self._status_file.read_text()).endswith("\n"):
                self.returncode = int(status)
        return self.returncode

    def wait(self, timeout=600):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
