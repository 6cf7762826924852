"""Starting and stopping the agents of this worker, with their set-up and clean-up hooks."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from taskhand._loading.project import LoadedAgent
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import Suspend

HOOK_TIMEOUT_SECONDS = 300
RETRY_START_SECONDS = 15

log = logging.getLogger(__name__)


class AgentHooks:
    """Each hook runs in a task of its own: a slow one delays no other agent, and no job's end cuts it short.

    An agent that is not on one of `queues` starts only if a job of it comes here all the same.
    """

    def __init__(
        self,
        agents: Mapping[str, LoadedAgent],
        on_errors: Callable[[dict[str, str]], None],
        queues: Collection[str],
    ) -> None:
        self._hooked = {name: agent for name, agent in agents.items() if agent.on_start or agent.on_stop}
        self._on_errors, self._queues = on_errors, queues
        self._started: set[str] = set()
        self._errors: dict[str, str] = {}
        self._reasons: dict[str, str] = {}
        """The errors as a waiting job shows them, which a token may read."""
        self._failed_at: dict[str, float] = {}
        self._changing: dict[str, asyncio.Task[None]] = {}

    def follow(self, *, stopped: Collection[str], busy: Collection[str]) -> None:
        """Bring each agent into line with the database. One that is stopped first finishes its runs."""
        for name, agent in self._hooked.items():
            if name in stopped and name not in busy:
                self._begin_stop(name)
            elif name not in stopped and agent.spec.queue in self._queues:
                self._begin_start(name)

    async def stop_all(self) -> None:
        """A start that is still under way is abandoned."""
        for name in self._hooked:
            if name in self._changing and name not in self._started:
                self._changing[name].cancel()
            self._begin_stop(name)
        if self._changing:
            await asyncio.wait(self._changing.values())

    async def require_started(self, name: str) -> None:
        if name not in self._hooked:
            return
        self._begin_start(name)
        while name in self._changing:
            await asyncio.wait([self._changing[name]])
            self._begin_start(name)
        if name not in self._started:
            raise Suspend("agent_error", self._reasons[name], delay_seconds=RETRY_START_SECONDS)

    def _begin_start(self, name: str) -> None:
        may_try = time.monotonic() - self._failed_at.get(name, float("-inf")) >= RETRY_START_SECONDS
        if may_try and name not in self._started:
            self._change(name, self._start)

    def _begin_stop(self, name: str) -> None:
        self._failed_at.pop(name, None)
        if name in self._started:
            self._change(name, self._stop)

    def _change(self, name: str, change: Callable[[str], Any]) -> None:
        if name not in self._changing:
            self._changing[name] = asyncio.create_task(change(name))
            self._changing[name].add_done_callback(lambda _: self._changing.pop(name))

    async def _start(self, name: str) -> None:
        if await self._call(name, "on_start", self._hooked[name].on_start):
            self._started.add(name)
        else:
            self._failed_at[name] = time.monotonic()

    async def _stop(self, name: str) -> None:
        await self._call(name, "on_stop", self._hooked[name].on_stop)
        self._started.remove(name)

    async def _call(self, name: str, label: str, hook: Callable[[], Any] | None) -> bool:
        before = self._errors.get(name)
        try:
            if hook is not None:
                await user_code.call(hook, {}, timeout_seconds=HOOK_TIMEOUT_SECONDS)
        except Exception as error:
            log.exception('The %s hook of "%s" failed.', label, name)
            failed = f"The agent's {label} hook failed: "
            whole = user_code.storable(f"{type(error).__name__}: {error}")[: user_code.MAX_ERROR_CHARACTERS]
            self._errors[name] = failed + whole
            self._reasons[name] = failed + user_code.describe(error, hook)["message"]
        else:
            self._errors.pop(name, None)
        if self._errors.get(name) != before:
            self._on_errors(self._errors)
        return name not in self._errors
