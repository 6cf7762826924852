"""A code agent's blocks, as steps. Variables are not stored: a resumed job gets them back by replay."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass
from itertools import count, takewhile
from typing import Any, Self

from taskhand._core import jsonio
from taskhand._core.files import references
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand.errors import ToolError
from taskhand_workers.base.interruptions import LONGEST_IN_PLACE_SECONDS, Suspend
from taskhand_workers.run.run import Run
from taskhand_workers.sandbox import limits
from taskhand_workers.sandbox.folders import folders
from taskhand_workers.sandbox.interpreter import BlockResult, Interpreter
from taskhand_workers.steps import wait
from taskhand_workers.steps.calling.results import OUTCOME_UNKNOWN
from taskhand_workers.steps.files.workspace import Workspace, readable
from taskhand_workers.steps.tool import call_tool, result_text

MAX_CALLS_RECALLED = 20

_VARIABLES_LOST = (
    "The job was interrupted, and your code did not behave the same when it was run again, so this block was "
    "not completed. Your variables and files are lost: make anew what you need."
)


class _DivergedError(Exception):
    """The code did not do what the journal says that it did."""


@dataclass(frozen=True, slots=True)
class _Block:
    key: str
    code: str


class Notebook:
    """No process runs until there is a new block, so a replay that only waits again costs none."""

    def __init__(self, run: Run, tools: Sequence[ToolSpec]) -> None:
        self._run, self._journal = run, run.journal
        self._tools = {tool.name: tool for tool in tools}
        self._held = AsyncExitStack()
        self._python: Interpreter | None = None
        self._workspace: Workspace
        self._behind: list[_Block] = []
        """The finished blocks on which the variables rest, and which this process has yet to run."""

    async def __aenter__(self) -> Self:
        # Where code cannot be confined, this fails before a model call is paid for.
        async with Interpreter(allow_unconfined=self._run.host.settings.allow_unconfined_code):
            return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    async def run(self, key: str, code: str) -> BlockResult:
        block, step = _Block(key, code), self._journal.steps.get(key)
        if step is not None and step.output is not None:
            await self._review_calls(block)
            self._behind.append(block)
            result = BlockResult(**step.output)
        else:
            result = await self._execute(block)
        if result.lost:
            self._behind.clear()
            await self._stop()
        return result

    async def _execute(self, block: _Block) -> BlockResult:
        self._run.before_step()
        if self._python is None:
            await self._take_slot()
        if f"{block.key}/start" not in self._journal.steps:
            start = {"clock": time.time(), "seed": secrets.randbits(32), "files": await readable(self._run)}
            self._journal.note(f"{block.key}/start", start)
        await self._run.begin_step(block.key, "code", "python", {"code": block.code})
        saved: list[str] = []
        try:
            while self._behind:
                await self._replay(self._behind.pop(0))
            result = await self._play(block, is_new=True)
            if not result.lost:
                saved = [f"{jsonio.dumps(each)}\n" for each in await self._workspace.collect(block.key)]
        except _DivergedError:
            result = BlockResult(error=_VARIABLES_LOST, lost=True)
        remarks = await self._review_calls(block)
        if result.lost:
            result.error = "\n".join([result.error or "", *self._recall_calls(block)])
        result.printed = "".join([*remarks, *saved, result.printed])
        error = None if result.error is None else {"code": "code_error", "message": result.error}
        self._journal.finish(
            block.key, "failed" if error else "succeeded", output=asdict(result), error=error
        )
        return result

    async def _take_slot(self) -> None:
        reason = "All of its worker's interpreters are in use."
        try:
            with wait.in_place(self._run, "sandbox", reason):
                async with asyncio.timeout(LONGEST_IN_PLACE_SECONDS):
                    await self._held.enter_async_context(limits.INTERPRETERS.one())
        except TimeoutError:
            raise Suspend("sandbox", reason, delay_seconds=1) from None

    async def _stop(self) -> None:
        self._python = None
        await self._held.aclose()

    async def _replay(self, block: _Block) -> None:
        self._run.before_step()
        recorded = BlockResult(**self._journal.steps[block.key].output)
        result = await self._play(block, is_new=False)
        if result.lost or (result.error is None) != (recorded.error is None):
            raise _DivergedError
        await self._workspace.collect(None)

    async def _play(self, block: _Block, *, is_new: bool) -> BlockResult:
        """Run a block, whose calls must be the recorded ones. Only a new block may go on to make more."""
        start = self._journal.steps[f"{block.key}/start"].output
        keys = _call_keys(block)

        async def call(name: str, arguments: JsonObject) -> Any:
            key, asked = next(keys), jsonio.fingerprint([name, arguments])
            if is_new and not self._was_asked(key):
                self._journal.note(f"{key}/asked", asked)
            if not self._was_asked(key) or self._journal.steps[f"{key}/asked"].output != asked:
                raise _DivergedError
            step = await call_tool(self._run, key, name, arguments, offered=self._tools)
            if step.status != "succeeded":
                raise ToolError(result_text(step).removeprefix("Error: "))
            if '"sha256":' in (text := jsonio.as_text(step.output)):  # it may have returned files
                await self._workspace.fill(references.ID.findall(text)[: references.MAX_FILES_OF_JOB])
            return step.output

        if self._python is None:
            places = await self._held.enter_async_context(folders())
            self._workspace = Workspace(self._run, places)
            interpreter = Interpreter(
                folders=places,
                tools=self._tools.values(),
                authorized_imports=self._run.spec.additional_authorized_imports,
                seed=start["seed"],
                allow_unconfined=self._run.host.settings.allow_unconfined_code,
            )
            self._python = await self._held.enter_async_context(interpreter)
        await self._workspace.fill(start.get("files", ()))
        result = await self._python.run(block.code, clock=start["clock"], call_tool=call)
        if not result.lost and self._was_asked(next(keys)):
            raise _DivergedError
        return result

    def _was_asked(self, key: str) -> bool:
        return f"{key}/asked" in self._journal.steps

    def _calls_made(self, block: _Block) -> Iterator[str]:
        return takewhile(self._journal.steps.__contains__, _call_keys(block))

    async def _review_calls(self, block: _Block) -> list[str]:
        """Apply to the run what a block's recorded calls changed; give what the model must hear."""
        remarks = []
        for key in self._calls_made(block):
            step = self._journal.steps[key]
            if step.status == "started":  # cut short by a crash, and the replay never came back to it
                error = {"code": OUTCOME_UNKNOWN, "message": "The call was interrupted."}
                self._journal.finish(key, "unknown", error=error)
            await call_tool(self._run, key, step.name, step.input, offered=self._tools)
            if self._journal.steps[f"{key}/asked"].output != jsonio.fingerprint([step.name, step.input]):
                remarks.append(
                    f"[A person changed the arguments of {step.name} to {jsonio.dumps(step.input)}]\n"
                )
        return remarks

    def _recall_calls(self, block: _Block) -> list[str]:
        """So that the model does not repeat what a block did before it was lost."""
        steps = [self._journal.steps[key] for key in self._calls_made(block)]
        lines = [
            f"{step.name}({jsonio.dumps(step.input)[:300]}) -> {result_text(step)[:300]}"
            for step in steps[-MAX_CALLS_RECALLED:]
        ]
        return [f"The block had already made {len(steps)} tool calls, ending with:", *lines] if steps else []


def _call_keys(block: _Block) -> Iterator[str]:
    return (f"{block.key}/tool:{index}" for index in count())
