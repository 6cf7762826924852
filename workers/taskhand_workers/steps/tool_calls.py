"""The calls of one run of a tool. A wait stops the tool, which then runs again from its start."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Any

from taskhand._core import jsonio, validation
from taskhand._core.jobs import step_keys
from taskhand._store.jobs import reading
from taskhand.errors import TaskhandError, ToolError
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.run.run import Run
from taskhand_workers.steps import wait
from taskhand_workers.steps.calls import Call, Keys

# A tool reads the world afresh each time, so it may come to its calls in another order, or drop some. But one
# that never asks for the same twice would pay for ever. These bound the results that it has yet to collect.
MAX_UNCLAIMED = 30
MAX_UNCLAIMED_BUT_FOR_THE_TIME = 1
PATIENCE_SECONDS = 3

_TIME = re.compile(r"\d\d:\d\d:\d\d[.\d]*|\b[12]\d{9}(\d{3}|\d{9}|\.\d+)?\b")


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
        self._matching = asyncio.Lock()

    async def make(self, call: Call) -> Any:
        journal, key = self._run.journal, self._prefix + self._keys.next(call)
        if key not in journal.steps:
            key = await self._numbered_key(call) or key
        if key not in journal.steps:
            await self._require_steady(call)
        self._unclaimed.discard(key)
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
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._is_steady(call):
            if time.monotonic() > deadline:
                raise ToolError(
                    f'Each time that it runs again, the tool asks for "{call.name}" with other arguments. '
                    "Leave times and random values out, or take them from ctx.now() and ctx.uuid().",
                    code="replay_diverged",
                )
            await asyncio.sleep(0.05)  # its other branches may be slower

    def _is_steady(self, call: Call) -> bool:
        if len(self._unclaimed) > MAX_UNCLAIMED:
            return False
        steps = (self._run.journal.steps[key] for key in self._unclaimed)
        asked = [call.recorded(step) for step in steps if (step.kind, step.name) == (call.kind, call.name)]
        own, *others = (_TIME.sub("", jsonio.dumps(each)) for each in (call.arguments, *asked))
        return call.arguments is None or others.count(own) <= MAX_UNCLAIMED_BUT_FOR_THE_TIME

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
