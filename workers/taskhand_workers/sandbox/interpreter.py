"""The worker's side of a confined Python process. Nothing that the process says is trusted."""

import asyncio
import contextlib
import keyword
import os
import re
import signal
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

from taskhand._core import jsonio
from taskhand._core.files import scratch
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand.errors import ToolError
from taskhand_workers.sandbox import launch, limits
from taskhand_workers.sandbox.folders import Folders
from taskhand_workers.sandbox.launch import Confinement, SandboxUnavailableError

DEFAULT_IMPORTS = (
    *("collections.*", "datetime", "itertools", "json.*", "math"),
    *("random", "re", "statistics", "time", "unicodedata"),
)
IMPORT_NAMES = tuple(name.removesuffix(".*") for name in DEFAULT_IMPORTS)
"""As a model is told of them."""
_OUT_OF_MEMORY_STATUS = 77

CallTool = Callable[[str, JsonObject], Awaitable[Any]]


@dataclass
class BlockResult:
    printed: str = ""
    value: str | None = None
    """The last expression as text, unless it is `None`."""
    error: str | None = None
    is_final: bool = False
    """Whether `final_answer` was called."""
    answer: Any = None
    """What it was given, as JSON."""
    lost: bool = False
    """Whether the process is gone with its variables. `error` says why; the next block starts a new one."""


class _ProcessLostError(Exception):
    """The message completes "The code was stopped: ..."."""

    def __init__(self, reason: str = "it wrote to the interpreter's own pipe") -> None:
        super().__init__(reason)


def function_name(tool: str) -> str:
    """What a tool is called in code."""
    name = re.sub(r"\W|^(?=\d)", "_", tool)
    return f"{name}_" if keyword.iskeyword(name) else name


class Interpreter:
    """Runs blocks of Python, one at a time, in a confined process that keeps their variables.

    The same seed, blocks, clocks and tool results lead to the same tool calls. Entering raises
    `SandboxUnavailableError` where nothing can confine the process. The process starts with the first
    block. The caller holds one of the slots in `limits` for it.
    """

    def __init__(
        self,
        *,
        tools: Iterable[ToolSpec] = (),
        authorized_imports: Iterable[str] = (),
        seed: int = 0,
        allow_unconfined: bool = False,
        timeout_seconds: float = limits.BLOCK_SECONDS,
        folders: Folders | None = None,
    ) -> None:
        self._folders = folders
        self._tools = {tool.name: tool for tool in tools}
        self._imports = [*DEFAULT_IMPORTS, *authorized_imports]
        self._seed = seed
        self._allow_unconfined = allow_unconfined
        self._timeout_seconds = timeout_seconds
        self._held = contextlib.AsyncExitStack()
        self._process: asyncio.subprocess.Process | None = None
        self._seconds_left = 0.0

    async def __aenter__(self) -> Self:
        found = await asyncio.to_thread(launch.find_confinement)
        if found is None and not self._allow_unconfined:
            raise SandboxUnavailableError(
                "Code cannot be confined on this machine: neither Landlock with seccomp nor bubblewrap "
                "works. Run the worker on Linux or in a container, or set TASKHAND_ALLOW_UNCONFINED_CODE=1 "
                "to give model-written code all the rights of the worker."
            )
        self._confinement = found or Confinement()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._held.aclose()

    async def run(self, code: str, *, clock: float, call_tool: CallTool | None = None) -> BlockResult:
        """Run a block, for which the time is `clock` (epoch seconds). Its faults are in the result.

        A `ToolError` from `call_tool` is raised inside the code. Anything else from it, and cancellation,
        kills the process and propagates.
        """
        result = BlockResult()
        try:
            if self._process is None:
                await self._start()
            self._seconds_left = self._timeout_seconds
            await self._send({"code": code, "clock": clock})
            await self._follow(result, call_tool)
        except _ProcessLostError as reason:
            await self._held.aclose()
            result.lost = True
            result.error = f"The code was stopped: {reason}. Its variables and files are lost."
        except BaseException:
            await self._held.aclose()
            raise
        result.printed = limits.cut(result.printed)
        return result

    async def _follow(self, result: BlockResult, call_tool: CallTool | None) -> None:
        calls = 0
        while True:
            match await self._receive():
                case {"type": "print", "text": str(text)} if (
                    text and len(result.printed) <= limits.MAX_OUTPUT_CHARACTERS
                ):
                    result.printed += text
                case {"type": "answer", "answer": answer} if not result.is_final:
                    result.is_final, result.answer = True, answer
                case {"type": "call", "name": str(name), "arguments": dict(arguments)} if (
                    call_tool and name in self._tools and not result.is_final
                ):
                    calls += 1
                    if calls > limits.MAX_TOOL_CALLS_PER_BLOCK:
                        raise _ProcessLostError(f"it made more than {calls - 1:,} tool calls in one block")
                    self._pause()
                    try:
                        reply = {"value": await call_tool(name, arguments)}
                    except ToolError as failure:
                        reply = {"error": failure.message}
                    await self._send(reply)
                case {"type": "done", "value": str() | None as value, "error": str() | None as error}:
                    self._pause()
                    result.value, result.error = value and limits.cut(value), error and limits.cut(error)
                    return
                case _:
                    raise _ProcessLostError

    async def _start(self) -> None:
        home = await self._held.enter_async_context(scratch.async_folder())
        if self._folders:
            self._folders.link_into(home)
        command = launch.confined_command(
            self._confinement,
            "repl",
            cwd=str(home),
            writable=[str(home)],
            folders=self._folders,
            message_bytes=limits.MAX_MESSAGE_BYTES,
            out_of_memory_status=_OUT_OF_MEMORY_STATUS,
        )
        self._process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=str(home),
            env=launch.environment(home) | {"PYTHONHASHSEED": str(self._seed % 2**32)},
            start_new_session=True,
            limit=limits.MAX_MESSAGE_BYTES,
        )
        self._held.push_async_callback(self._kill, self._process)
        assert self._process.stdout
        said = b""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limits.START_SECONDS):
                async for line in self._process.stdout:
                    if line == b'{"type": "ready"}\n':
                        return await self._set_up()
                    said = line
        raise SandboxUnavailableError(f"The sandbox did not start: {said.decode(errors='replace').strip()}")

    async def _set_up(self) -> None:
        tools = {
            function_name(name): {
                "name": name,
                "description": tool.description,
                "parameters": list(tool.parameters.get("properties", ())),
            }
            for name, tool in self._tools.items()
        }
        self._seconds_left = limits.START_SECONDS
        await self._send(
            {
                "tools": tools,
                "imports": self._imports,
                "seed": self._seed,
                "max_characters": limits.MAX_OUTPUT_CHARACTERS,
                "max_depth": jsonio.MAX_DEPTH - 1,
            }
        )

    async def _send(self, message: JsonObject) -> None:
        assert self._process and self._process.stdin
        self._signal(signal.SIGCONT)
        if not self._process.stdin.is_closing():  # If it has died, the next read says how.
            self._process.stdin.write(jsonio.dump_bytes(message) + b"\n")
            with contextlib.suppress(ConnectionError):
                await self._on_the_clock(self._process.stdin.drain())

    async def _receive(self) -> Any:
        assert self._process and self._process.stdout
        try:
            if line := await self._on_the_clock(self._process.stdout.readline()):
                return jsonio.parse(line)
        except ValueError:  # too long, too deep or not JSON
            raise _ProcessLostError from None
        except ConnectionError:
            pass
        status = await self._on_the_clock(self._process.wait())
        if status == _OUT_OF_MEMORY_STATUS:
            raise _ProcessLostError(f"it needed more than {limits.MAX_MEMORY_BYTES // 2**20:,} MiB of memory")
        raise _ProcessLostError(f"its process ended with status {status}")

    async def _on_the_clock(self, waiting: Awaitable[Any]) -> Any:
        """Only time spent waiting for the process counts against its limit."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                return await waiting
        except TimeoutError:
            raise _ProcessLostError(f"it ran for more than {self._timeout_seconds:g} seconds") from None
        finally:
            self._seconds_left -= time.monotonic() - started

    def _pause(self) -> None:
        # Off the clock it gets no CPU, whatever it claims to be waiting for. An unconfined process must
        # keep running, as outside Linux it has to notice the worker's death by itself.
        if self._confinement != Confinement():
            self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    async def _kill(self, process: asyncio.subprocess.Process) -> None:
        self._signal(signal.SIGKILL)
        self._process = None
        assert process.stdin
        process.stdin.close()
        with contextlib.suppress(TimeoutError, ConnectionError):
            # Reading what is left lets the pipe close; an unconfined descendant could hold it open.
            await asyncio.wait_for(process.communicate(), 5)
