"""The sandbox's limits."""

import asyncio
from weakref import WeakKeyDictionary

from taskhand._core.jsonio import clean_text

BLOCK_SECONDS = 30.0
START_SECONDS = 60.0
MAX_SHELL_SECONDS = 240.0
MAX_MEMORY_BYTES = 1024**3
MAX_FILE_BYTES = 64 * 1024**2
MAX_OUTPUT_FILES = 100
MAX_OPEN_FILES = 256
MAX_MESSAGE_BYTES = 4 * 1024**2
MAX_OUTPUT_CHARACTERS = 20_000
MAX_COMMAND_CHARACTERS = 30_000
MAX_TOOL_CALLS_PER_BLOCK = 1000
MAX_SHELL_PROCESSES = 64


class Slots:
    """A cap on processes alive at once on an event loop, which is to say in a worker."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

    def one(self) -> asyncio.Semaphore:
        return self._by_loop.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._count))


INTERPRETERS = Slots(32)
# Apart from those, since interpreters that all waited on a tool that needed one more would wait for ever.
TOOL_PROCESSES = Slots(8)


def cut(text: str) -> str:
    """Storable text of at most `MAX_OUTPUT_CHARACTERS`, and a note if there was more."""
    note = f"\n[cut at {MAX_OUTPUT_CHARACTERS:,} characters]" if len(text) > MAX_OUTPUT_CHARACTERS else ""
    return clean_text(text[:MAX_OUTPUT_CHARACTERS]) + note
