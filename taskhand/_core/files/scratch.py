"""Temporary folders, which hold users' data and so must not outlast even a killed process for long.

Each is locked while it is in use. The kernel drops a dead process's locks, which tells its folders apart.
"""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

PREFIX = "taskhand-work-"


@contextmanager
def folder() -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(prefix="taskhand-")).resolve()
    with _locked(path):
        try:
            # Only now, or another process could take it for a leftover.
            path = path.rename(path.with_name(PREFIX + path.name.removeprefix("taskhand-")))
            yield path
        finally:
            with suppress(OSError, RecursionError):
                remove(path)


@asynccontextmanager
async def async_folder() -> AsyncIterator[Path]:
    """It is removed in a thread, even if the task is cancelled meanwhile."""
    held = ExitStack()
    path = held.enter_context(folder())
    try:
        yield path
    finally:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, held.close))


def remove_leftovers() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError, RecursionError), _locked(path):  # it is in use, or is gone already
            if path.stat().st_uid == os.geteuid():
                remove(path)


def remove(top: Path) -> None:
    """With the folders that confined code has made for nobody to enter."""
    for parent, names, _ in os.walk(top):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
    shutil.rmtree(top)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
