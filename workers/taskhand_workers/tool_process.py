"""A worker's child process. It loads the config folder, and makes the tool calls that it is handed."""

import asyncio
import copy
import math
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from taskhand._context import Context, ContextProvider
from taskhand._core import logs
from taskhand._core.jsonio import JsonObject
from taskhand._core.settings import Settings
from taskhand._core.tenant_secrets import Secrets
from taskhand._loading.project import LoadedAgent
from taskhand_workers import startup
from taskhand_workers.background.hooks import AgentHooks
from taskhand_workers.base import threads
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.base.peer import Peer
from taskhand_workers.steps import writes
from taskhand_workers.steps.calling import results

BLOCKED_SECONDS = 30
"""A shared process whose loop is blocked for this long exits, so that the innocent can run alone."""
STOP_SECONDS = 5


class _Server:
    def __init__(self) -> None:
        self.peer: Peer
        self._prepared: dict[int, tuple[str, Callable[..., Any], JsonObject, bool]] = {}
        self._running: dict[int, _RemoteContext] = {}
        self._is_shared, self._alive_at = False, time.monotonic()

    async def serve(self, end: socket.socket) -> None:
        self.peer = await Peer.over(end, lambda name, *arguments: getattr(self, name)(*arguments))
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        # A tool that reads its stdin gets nothing, and not the worker's pipe.
        lifeline = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._watch, args=(lifeline, loop, stop), daemon=True).start()
        await stop.wait()
        with suppress(AttributeError):  # it never loaded
            await self._hooks.stop_all()

    def _watch(self, lifeline: int, loop: asyncio.AbstractEventLoop, stop: asyncio.Event) -> None:
        while not select.select([lifeline], [], [], 1)[0]:
            loop.call_soon_threadsafe(lambda: setattr(self, "_alive_at", time.monotonic()))
            if self._is_shared and time.monotonic() - self._alive_at > BLOCKED_SECONDS:
                os._exit(70)
        if not self._running:  # else its worker has died, and the call must not go on behind its back
            loop.call_soon_threadsafe(stop.set)
            time.sleep(STOP_SECONDS)
        os._exit(0)

    async def load(self, settings: Settings, path: list[str], is_shared: bool) -> None:
        sys.path[:] = path
        logs.configure(settings)
        self.settings, self.project = settings, startup.load(settings, report=False)
        self._hooks = AgentHooks(self.project.agents, lambda _: None, ())
        self._is_shared, self._alive_at = is_shared, time.monotonic()

    async def prepare(self, number: int, agent: str, kind: str, function: Any, arguments: JsonObject) -> None:
        try:
            await self._hooks.require_started(agent)
        except Suspend as failure:
            raise RuntimeError(failure.reason) from None
        if kind != "function":
            own = self.project.agents.get(agent)
            tools = {**self.project.tools, **(own.tools if own else {})}
            tool = (own.actions if own and kind == "action" else tools)[function]
            function, arguments = tool.function, tool.bind(arguments)
        self._prepared[number] = (agent, function, arguments, kind == "function")

    async def call(
        self, number: int, context_parameter: str | None, facts: JsonObject, secrets: Secrets
    ) -> Any:
        secrets.use()
        agent, function, bound, to_raise = self._prepared.pop(number)
        context = _RemoteContext(self, number, self.project.agents.get(agent), facts or {})
        if context_parameter is not None:
            bound[context_parameter] = context
        self._running[number] = context
        try:
            result = await results.of_call(function, bound, math.inf, to_raise=to_raise)
        finally:
            del self._running[number]
        return result, context.provider_changes

    async def change(self, number: int, change_id: int, state: Any) -> Any:
        returned = self._running[number].changes[change_id](state)
        return state if returned is None else returned


def _forwarded(method: str) -> Any:
    return lambda self, *args, **kwargs: threads.on_loop(self._loop, self.ask_worker(method, args, kwargs))


class _RemoteContext(Context):
    """Each call goes to the step's real context, in the worker."""

    def __init__(self, server: _Server, number: int, agent: LoadedAgent | None, facts: JsonObject) -> None:
        self._server, self._number, self._state = server, number, facts.pop("state", None)
        vars(self).update(facts, _settings=server.settings)
        self._providers = dict(agent.context_providers) if agent else {}
        self._loop = asyncio.get_running_loop()
        self.changes: dict[int, Any] = {}
        """By id, the functions of the state that the worker may ask to have applied."""
        self.provider_changes: dict[str, ContextProvider | bool | None] = {}

    async def ask_worker(self, method: str, args: tuple[Any, ...], kwargs: JsonObject) -> Any:
        return await self._server.peer.ask(self._number, method, args, kwargs)

    emit, call_agent, sleep, wait_for = map(_forwarded, ("emit", "call_agent", "sleep", "wait_for"))
    ask, now, uuid = map(_forwarded, ("ask", "now", "uuid"))
    read_file, save_file = map(_forwarded, ("read_file", "save_file"))

    @property
    def state(self) -> Any:
        return copy.deepcopy(self._state)

    def update_state(self, change: Callable[[Any], Any] | None = None, /, **fields: Any) -> Awaitable[Any]:
        return threads.on_loop(self._loop, self._update_state(change, fields))

    async def _update_state(self, change: Callable[[Any], Any] | None, fields: JsonObject) -> Any:
        later, mark = writes.of_change(change, fields)
        self.changes |= {id(change): change, id(later): later}
        ids = [each and id(each) for each in (change, later)]
        self._state = await self.ask_worker("change_state", (*ids, mark, fields), {})
        return self.state

    def register_context_provider(self, name: str, provider: ContextProvider | None = None) -> None:
        self.provider_changes[name] = provider

    def unregister_context_provider(self, name: str) -> None:
        self.provider_changes[name] = False

    def get_context_provider(self, name: str) -> ContextProvider:
        provider = self.provider_changes.get(name)
        if isinstance(provider, bool):
            raise KeyError(name)
        return provider or self._providers[name]


if __name__ == "__main__":
    # A signal to the whole service is for the worker, which lets the calls end first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    with asyncio.Runner() as runner:
        runner.run(_Server().serve(socket.socket(fileno=int(sys.argv[1]))))
        os._exit(0)
