"""The calls of one run of a tool. A wait stops the tool, which then runs again from its start."""

import asyncio
from contextlib import suppress
from typing import Any

from taskhand._core import validation
from taskhand._core.jobs import step_keys
from taskhand._store.jobs import reading
from taskhand.errors import TaskhandError, ToolError
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.run.run import Run
from taskhand_workers.steps import wait
from taskhand_workers.steps.calls import Call, Keys

MAX_UNCLAIMED = 1
"""A tool reads the world afresh each time, so it may drop the call that it was waiting for. But one that
never asks for the same twice would pay for ever."""
PATIENCE_SECONDS = 3


class ToolCalls:
    def __init__(self, run: Run, tool_key: str) -> None:
        self._run, self._prefix, self._keys = run, f"{tool_key}/", Keys()
        may_have_run = run.journal.tries(tool_key) > 1 or run.job.options.forked_from
        steps = run.journal.steps if may_have_run else {}
        own = {key: step for key, step in steps.items() if key.startswith(self._prefix)}
        names = {key: key.removeprefix(self._prefix) for key in own}
        self._unclaimed = {key for key in own if step_keys.is_call(names[key]) and not own[key].heard_at}
        self._numbered = [key for key in own if names[key].removeprefix("agent:").isdigit()]
        """Children from format 1, whose keys were a counter."""
        self._claimed = asyncio.Event()
        self._matching = asyncio.Lock()

    async def make(self, call: Call) -> Any:
        journal, key = self._run.journal, self._prefix + self._keys.next(call)
        if key not in journal.steps:
            key = await self._numbered_key(call) or key
        if key not in journal.steps:
            await self._require_steady(call)
        self._unclaimed.discard(key)
        if len(self._unclaimed) <= MAX_UNCLAIMED:
            self._claimed.set()
        while not journal.is_done(key):
            try:
                await call.perform(key)
            except Suspend as pause:
                if pause.waiting_on != "sleep":
                    raise
                await wait.sleep(self._run, "sleep", pause.reason or "", pause.delay_seconds or 0)
        if not journal.steps[key].heard_at:
            journal.mark_heard(key, journal.now())
        return call.read(journal.steps[key])

    async def _require_steady(self, call: Call) -> None:
        if len(self._unclaimed) > MAX_UNCLAIMED:
            with suppress(TimeoutError):  # its other branches may be slower
                await asyncio.wait_for(self._claimed.wait(), PATIENCE_SECONDS)
        if len(self._unclaimed) > MAX_UNCLAIMED:
            raise ToolError(
                f'Each time that it runs again, the tool asks for "{call.name}" with other arguments. Keep '
                "the time and random values out of them, or take those from ctx.now() and ctx.uuid(). "
                "If it loops over a set, or a list in no fixed order, sort that.",
                code="replay_diverged",
            )

    async def _numbered_key(self, call: Call) -> str | None:
        if call.kind != "agent" or not self._numbered:
            return None
        async with self._matching:
            for key in self._numbered:
                child = await self._run.host.read(reading.get, self._run.journal.steps[key].input["job_id"])
                schema = (await self._run.host.pinned_spec(child.spec_hash)).input_schema
                file, asked_file = child.options.input_file or "", call.arguments.get("input_file", "")
                with suppress(TaskhandError):
                    asked = (call.name, validation.coerce_input(schema, call.arguments["input"]))
                    same_file = f"/{file}".endswith(f"/{asked_file.removeprefix('./')}")
                    if asked == (child.agent, child.input) and same_file:
                        self._numbered.remove(key)
                        return key
        return None
