"""A file is read by a process of its own: one from outside may take any time and memory."""

import asyncio
import json
import sys
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from typing import Any

from taskhand._core.files import scratch
from taskhand_workers.models.files import readers

MAX_SECONDS = 120
MAX_PROCESSES = 2


class Apart:
    """Runs one of `readers`. Each has its own line, so that slow files hold up no other kind of work."""

    def __init__(self, reader: Callable[..., object], cpu_seconds: int = MAX_SECONDS) -> None:
        self._command = (sys.executable, "-P", readers.__file__, reader.__name__)
        self._cpu_seconds, self._line = cpu_seconds, asyncio.Semaphore(MAX_PROCESSES)

    async def read(self, pieces: AsyncIterable[bytes], *numbers: int) -> Any:
        """Raises `ValueError`."""
        async with self._line, scratch.async_folder() as folder:
            with (path := folder / "copy").open("wb") as copy:
                async for piece in pieces:
                    await asyncio.to_thread(copy.write, piece)
            return await self._run(*map(str, (path, self._cpu_seconds, *numbers)))

    async def _run(self, *arguments: str) -> Any:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *self._command, *arguments, stdin=nowhere, stdout=pipe, stderr=nowhere
        )
        try:
            async with asyncio.timeout(MAX_SECONDS):
                output, _ = await process.communicate()
        except TimeoutError:
            raise ValueError(f"reading it took more than {MAX_SECONDS} s") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode != 0:
            raise ValueError("it is damaged, or too complex to read")
        return json.loads(output)
