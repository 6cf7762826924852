"""A worker's child processes, for the tools that are heavy or may be deadly."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Any

from taskhand._core.settings import Settings
from taskhand_workers.base.peer import Peer

MAX_ALONE = max(4, os.cpu_count() or 1)
"""How many run one call each. Two more are shared by any number of calls."""
IDLE_SECONDS = 60


class Process:
    def __init__(self, settings: Settings, *, is_shared: bool) -> None:
        self._calls: dict[int, Callable[..., Awaitable[Any]]] = {}
        """By the number of each call in it, what answers that call's `Context`."""
        self._numbers = count()
        ours, theirs = socket.socketpair()
        with theirs:
            # It exits when its stdin closes, as that does however the worker dies.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "taskhand_workers.tool_process", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.peer = asyncio.ensure_future(self._connect(ours, settings, is_shared))
        self._idle: asyncio.TimerHandle | None = None

    async def _connect(self, end: socket.socket, settings: Settings, is_shared: bool) -> Peer:
        peer = await Peer.over(end, lambda number, *asked: self._calls[number](*asked))
        await peer.ask("load", settings, sys.path, is_shared)
        return peer

    @property
    def is_open(self) -> bool:
        return self._child.poll() is None and not (self._child.stdin and self._child.stdin.closed)

    @contextmanager
    def one_call(self, serve_context: Callable[..., Awaitable[Any]]) -> Iterator[int]:
        """Gives the call's number. The process closes a while after its last call."""
        if self._idle is not None:
            self._idle.cancel()
        number = next(self._numbers)
        self._calls[number] = serve_context
        try:
            yield number
        finally:
            del self._calls[number]
            if not self._calls:
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.close)

    def close(self) -> None:
        assert self._child.stdin is not None
        self._child.stdin.close()
        asyncio.get_running_loop().run_in_executor(None, self._child.wait)

    async def kill(self) -> int:
        """Gives its exit status, which is its own if it had died already."""
        self._child.kill()
        return await asyncio.to_thread(self._child.wait)


class Processes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shared: dict[bool, Process] = {}
        self._idle: list[Process] = []
        self._room = asyncio.Semaphore(MAX_ALONE)

    @property
    def has_room(self) -> bool:
        return not self._room.locked()

    def shared(self, *, idempotent: bool) -> Process:
        """Calls that cannot run again are kept from those that do, since any of those may be the killer."""
        if idempotent not in self._shared or not self._shared[idempotent].is_open:
            self._shared[idempotent] = Process(self._settings, is_shared=True)
        return self._shared[idempotent]

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[Process]:
        async with self._room:
            self._idle = [process for process in self._idle if process.is_open]
            process = self._idle.pop() if self._idle else Process(self._settings, is_shared=False)
            try:
                yield process
            finally:
                self._idle.append(process)

    def close(self) -> None:
        for process in [*self._shared.values(), *self._idle]:
            process.close()
