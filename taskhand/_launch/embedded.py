"""The Redis that taskhand starts for itself, and how other processes find it."""

import fcntl
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

from taskhand._launch.child import Child
from taskhand._launch.ports import LOOPBACK, free_port, is_listening
from taskhand.errors import ConfigError, UnavailableError

ADDRESS_FILE = "redis.url"
START_SECONDS = 60


def installed_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@dataclass(frozen=True)
class EmbeddedRedis:
    """A Redis on loopback, with a password. It saves nothing, since the database holds every job."""

    port: int = field(default_factory=free_port)
    password: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    program: str | None = field(default_factory=installed_server)
    """None stands for fakeredis."""

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"

    def start(self, **options: Any) -> Child:
        """Returns once it accepts connections. `options` are `Popen`'s."""
        command = (
            [self.program, "-"] if self.program else [sys.executable, "-m", "taskhand._launch.fake_redis"]
        )
        options.setdefault("stdout", subprocess.DEVNULL)
        # An empty folder, since Redis would load any dump.rdb that it found in the current one.
        with tempfile.TemporaryDirectory() as empty:
            child = Child(command, stdin=subprocess.PIPE, cwd=empty, **options)
            assert child.process.stdin
            # On stdin, because every user of the machine can read a command line.
            with child.process.stdin as config:
                config.write(f"bind {LOOPBACK}\nport {self.port}\nrequirepass {self.password}\n".encode())
                config.write(b'save ""\n')
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(self.port):
                if child.poll() is not None or time.monotonic() > deadline:
                    child.kill()
                    name = self.program or "fakeredis"
                    raise UnavailableError(
                        f"{name} did not start. Set TASKHAND_REDIS_URL to use another Redis."
                    )
                time.sleep(0.01)
        return child


@contextmanager
def advertised_redis(data_dir: Path) -> Iterator[EmbeddedRedis]:
    """A Redis, not yet started, that `find_redis` finds for as long as the block lasts."""
    with _open_address(data_dir) as file:
        if not _lock(file, fcntl.LOCK_EX):
            raise ConfigError(
                f"`taskhand up` is already running on {data_dir}. "
                "Add to it with `taskhand worker`, or set TASKHAND_DATA_DIR to start another."
            )
        # The same address as last time, so that workers that had joined come back by themselves.
        last = urlsplit(file.read().strip())
        if last.port and last.password and not is_listening(last.port):
            server = EmbeddedRedis(last.port, last.password)
        else:
            server = EmbeddedRedis()
            file.seek(0)
            file.truncate()
            print(server.url, file=file, flush=True)
        yield server


def find_redis(data_dir: Path) -> str:
    """The URL of the Redis of a running `taskhand up`. Raises `ConfigError` if there is none."""
    if (data_dir / ADDRESS_FILE).exists():
        with _open_address(data_dir) as file:
            # The lock, not the file, says that it runs: a lock goes even with a killed process.
            if not _lock(file, fcntl.LOCK_SH) and (url := file.read().strip()):
                return url
    raise ConfigError("no Redis to use. Set TASKHAND_REDIS_URL, or start `taskhand up` in this folder first.")


def _open_address(data_dir: Path) -> TextIO:
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        return open(os.open(data_dir / ADDRESS_FILE, os.O_RDWR | os.O_CREAT, 0o600), "r+", encoding="ascii")
    except OSError as error:
        raise ConfigError(f"cannot write to {data_dir}: {error.strerror}. Set TASKHAND_DATA_DIR.") from error


def _lock(file: TextIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
