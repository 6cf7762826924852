"""The two folders through which files reach confined code and leave it.

The code cannot write in the first, nor replace the second, so no link of its making leads the worker astray.
"""

import os
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from taskhand._core.files import scratch
from taskhand_workers.sandbox import limits


@dataclass(frozen=True)
class Folders:
    files: Path
    outputs: Path

    def link_into(self, folder: Path) -> None:
        """Before any code has run there."""
        for name, target in vars(self).items():
            (folder / name).symlink_to(target)

    def output_names(self) -> list[str]:
        """One more than may be saved, if there are more."""
        with os.scandir(self.outputs) as entries:
            return sorted(entry.name for entry in islice(entries, limits.MAX_OUTPUT_FILES + 1))

    def read_output(self, name: str) -> bytes | None:
        """`None` for anything but a plain file."""
        with suppress(OSError):
            descriptor = os.open(self.outputs / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    with open(descriptor, "rb", closefd=False) as file:
                        return file.read(limits.MAX_FILE_BYTES)
            finally:
                os.close(descriptor)
        return None


@asynccontextmanager
async def folders() -> AsyncIterator[Folders]:
    async with scratch.async_folder() as files, scratch.async_folder() as outputs:
        yield Folders(files, outputs)
