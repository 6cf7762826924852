"""Tool calls that run in a child process: by the tool's wish, or because one was under way in a crash.

Suspects share one process at first, since most are innocent and there may be thousands. If that dies too,
each runs alone, and one that kills its own process fails its job.
"""

import asyncio
import inspect
import logging
import pickle
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from taskhand._context import Context
from taskhand._core.jsonio import JsonObject
from taskhand._tools import Tool
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import LeaseLost, Suspend
from taskhand_workers.base.peer import PeerGone
from taskhand_workers.run.processes import Process
from taskhand_workers.run.run import Run
from taskhand_workers.steps import wait
from taskhand_workers.steps.calling.results import Result
from taskhand_workers.steps.context import ToolContext

START_SECONDS = 300

_OURS = ("taskhand.", "taskhand_workers.")
_FACTS = [name for name in inspect.get_annotations(Context) if name[0] != "_"]

log = logging.getLogger(__name__)


class Died(Exception):
    """The process ended during the call."""


def note_suspects(run: Run) -> None:
    """Until a call of such a tool has returned, the job calls it apart."""
    for step in list(run.journal.steps.values()) if run.job.strikes else ():
        if (step.kind, step.status) == ("tool", "started") and not _suspicion(run, step.name):
            run.journal.note(f"suspect:{step.name}", "shared")


def _suspicion(run: Run, name: str) -> str | None:
    note = run.journal.steps.get(f"suspect:{name}")
    return None if note is None else note.output


class Place:
    """A call that its process is ready to make."""

    def __init__(self, run: Run, tool: Tool, process: Process, *, is_alone: bool) -> None:
        self._run, self._tool, self._process, self._is_alone = run, tool, process, is_alone
        self._context: ToolContext | None = None
        self._interruption: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    async def prepare(self, what: tuple[Any, ...], stack: AsyncExitStack) -> None:
        self._number = stack.enter_context(self._process.one_call(self._serve_context))
        async with asyncio.timeout(START_SECONDS):
            self._peer = await asyncio.shield(self._process.peer)
            await self._peer.ask("prepare", self._number, self._run.job.agent, *what)

    async def call(self, context: ToolContext | None, timeout_seconds: float) -> Result:
        """Raises `TimedOut` and `Died`, and what stops the run."""
        self._context, name = context, self._tool.spec.name
        facts = context and {key: getattr(context, key) for key in (*_FACTS, "state")}
        calling = asyncio.ensure_future(
            self._peer.ask("call", self._number, self._tool.context_parameter, facts, self._run.secrets)
        )
        try:
            await asyncio.wait(
                [calling, self._interruption], timeout=timeout_seconds, return_when="FIRST_COMPLETED"
            )
        finally:
            if (is_cut := calling.cancel() or self._interruption.done()) and self._is_alone:
                await self._process.kill()
        if self._interruption.done():
            raise self._interruption.result()
        if is_cut:
            raise user_code.TimedOut(f"It did not return within {timeout_seconds:g} s.")
        if isinstance(calling.exception(), PeerGone):
            raise self._death(await self._process.kill())
        result, provider_changes = calling.result()
        if context is not None:
            for provider, change in provider_changes.items():
                if change is False:
                    context.unregister_context_provider(provider)
                else:
                    context.register_context_provider(provider, change)
        if _suspicion(self._run, name):
            self._run.journal.note(f"suspect:{name}", None)
        assert isinstance(result, Result)
        return result

    def _death(self, status: int) -> Exception:
        name = self._tool.spec.name
        how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
        if self._is_alone and not self._tool.has_own_process:
            return TaskhandError(
                f'The tool "{name}" was under way when a worker died, and then its own process {how}. Look '
                "for what exits or runs out of memory there; then retry the job.",
                code="worker_crashed",
            )
        if not self._is_alone:
            self._run.journal.note(f"suspect:{name}", "alone")
        return Died(f"The tool's process {how}.")

    async def _serve_context(self, method: str, args: tuple[Any, ...], kwargs: JsonObject) -> Any:
        self._run.secrets.use()  # this task descends from whichever job started the process
        if method == "change_state":  # its process knows the two functions by numbers
            apply = partial(self._peer.ask, "change", self._number)
            args = (*(number and partial(apply, number) for number in args[:2]), *args[2:])
        try:
            return await getattr(self._context, method)(*args, **kwargs)
        except (Suspend, LeaseLost) as interruption:
            with suppress(asyncio.InvalidStateError):
                self._interruption.set_result(interruption)
            raise asyncio.CancelledError from None


@asynccontextmanager
async def place_for(
    run: Run, tool: Tool, arguments: JsonObject, bound: JsonObject | None
) -> AsyncIterator[Place | None]:
    """`None` for a call in the worker itself. `bound` is given with a function that no agent lists."""
    suspicion, processes = _suspicion(run, tool.spec.name), run.host.processes
    is_ours = bound is None and getattr(tool.function, "__module__", "").startswith(_OURS)
    if is_ours or not (tool.has_own_process or suspicion):
        yield None
        return
    # One that cannot run again must not die of another's fault.
    is_alone = (
        tool.has_own_process or suspicion == "alone" or (processes.has_room and not tool.spec.idempotent)
    )
    async with AsyncExitStack() as stack:
        place: Place | None
        try:
            what = (
                (run.job.kind, tool.spec.name, arguments)
                if bound is None
                else ("function", tool.function, bound)
            )
            pickle.dumps(what)
            with wait.in_place(run, "process", f'It waits for a process for the tool "{tool.spec.name}".'):
                if is_alone:
                    process = await stack.enter_async_context(processes.alone())
                else:
                    process = processes.shared(idempotent=tool.spec.idempotent)
                place = Place(run, tool, process, is_alone=is_alone)
                await place.prepare(what, stack)
        except Exception as error:
            if isinstance(error, PeerGone) and not is_alone:
                run.journal.note(f"suspect:{tool.spec.name}", "alone")
                raise Suspend("process", "The process for suspects died.", delay_seconds=0) from None
            why = user_code.storable(f"{type(error).__name__}: {error}")
            advice = "Its function must be at the top of a module, and a workflow's arguments must pickle."
            message = f'"{tool.spec.name}" cannot run in a child process. {why} {advice}'
            if tool.has_own_process:
                raise TaskhandError(message, code="no_process") from error
            log.info("%s", message)
            place = None
            await stack.aclose()
        yield place
