"""Starting and stopping the agents of this worker, with their set-up and clean-up hooks."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from taskhand.loading.project import LoadedAgent
from taskhand_workers import user_code
from taskhand_workers.interruptions import Suspend

HOOK_TIMEOUT_SECONDS = 300
RETRY_START_SECONDS = 15

log = logging.getLogger(__name__)


class Hosting:
    def __init__(
        self, agents: Mapping[str, LoadedAgent], on_errors: Callable[[dict[str, str]], None]
    ) -> None:
        self._hooked = {name: agent for name, agent in agents.items() if agent.on_start or agent.on_stop}
        self._on_errors = on_errors
        self._started: set[str] = set()
        self._errors: dict[str, str] = {}
        self._failed_at: dict[str, float] = {}
        self._changing = {name: asyncio.Lock() for name in self._hooked}

    async def follow(self, *, stopped: Collection[str], busy: Collection[str]) -> None:
        """Bring each agent into line with the database. One that is stopped first finishes its runs."""
        for name in self._hooked:
            if name not in stopped:
                await self._start(name)
            elif name not in busy:
                await self._stop(name)

    async def stop_all(self) -> None:
        await asyncio.gather(*(self._stop(name) for name in self._hooked))

    async def require_started(self, name: str) -> None:
        if name in self._hooked and not await self._start(name):
            raise Suspend("agent_error", self._errors[name], delay_seconds=RETRY_START_SECONDS)

    async def _start(self, name: str) -> bool:
        async with self._changing[name]:
            may_try = time.monotonic() - self._failed_at.get(name, float("-inf")) >= RETRY_START_SECONDS
            if name not in self._started and may_try:
                if await self._call(name, "on_start", self._hooked[name].on_start):
                    self._started.add(name)
                else:
                    self._failed_at[name] = time.monotonic()
            return name in self._started

    async def _stop(self, name: str) -> None:
        async with self._changing[name]:
            self._failed_at.pop(name, None)
            if name in self._started:
                self._started.remove(name)
                await self._call(name, "on_stop", self._hooked[name].on_stop)

    async def _call(self, name: str, label: str, hook: Callable[[], Any] | None) -> bool:
        before = self._errors.pop(name, None)
        try:
            if hook is not None:
                await user_code.call(hook, {}, timeout_seconds=HOOK_TIMEOUT_SECONDS)
        except Exception as error:
            log.exception('The %s hook of "%s" failed.', label, name)
            self._errors[name] = f"The agent's {label} hook failed: {user_code.describe(error)['message']}"
        if self._errors.get(name) != before:
            self._on_errors(dict(self._errors))
        return name not in self._errors
