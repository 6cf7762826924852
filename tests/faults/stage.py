"""Plays: jobs whose input lists the tools to call, so that one agent and one script serve every test.

What really happened is counted outside taskhand: at the model server, and in a log that the tools write.
"""

import json
import uuid
from collections import defaultdict

from harness import eventually, write_files
from taskhand.testing import Gate, Reply, ScriptedModel, call, say

TOOLS = """
    import asyncio
    import os
    import signal
    import time
    from pathlib import Path

    from taskhand import Context, tool
    from taskhand.errors import ToolError

    STAGE = Path(FOLDER)

    def log(label, note="-"):
        with (STAGE / "effects.log").open("a") as file:
            file.write(f"{label} {note}\\n")

    async def act(label, note="-"):
        log(label, note)
        while (STAGE / f"hold-{label}").exists():
            await asyncio.sleep(0.02)

    def block(label):
        log(label)
        while (STAGE / f"hold-{label}").exists():
            time.sleep(0.02)

    @tool
    async def pay(label: str) -> str:
        await act(label)
        return "paid"

    @tool(idempotent=True)
    async def look(ctx: Context, label: str, times: int = 1) -> str:
        await ctx.emit("looked", {"step": label.partition(".")[2]})
        await ctx.update_state(lambda state: {"looks": state.get("looks", 0) + 1})
        await act(label, ctx.idempotency_key)
        return "seen"

    @tool(approval=True)
    async def refund(label: str) -> str:
        await act(label)
        return "refunded"

    @tool(idempotent=True)
    async def delegate(ctx: Context, label: str, play: str) -> str:
        return await ctx.call_agent("player", play)

    @tool(idempotent=True)
    async def delegate_in_group(ctx: Context, label: str, play: str) -> str:
        async with asyncio.TaskGroup() as group:
            child = group.create_task(ctx.call_agent("player", play))
        return child.result()

    @tool
    def grind(label: str) -> str:
        block(label)
        return "ground"

    @tool(timeout_seconds=0.3)
    def hang_sync(label: str) -> None:
        block(label)

    @tool(timeout_seconds=0.3)
    async def hang_async(label: str) -> None:
        await act(label)

    @tool(timeout_seconds=0.3, idempotent=True)
    async def hang_idempotent(label: str) -> None:
        await act(label)

    @tool(idempotent=True)
    def poison(label: str) -> None:
        block(label)
        os.kill(os.getpid(), signal.SIGKILL)

    @tool
    def flood(label: str, characters: int) -> str:
        return "<" + "x" * (characters - 2) + ">"

    @tool
    async def misbehave(label: str, how: str, cents: int = 5) -> object:
        if how == "deep":
            value = []
            for _ in range(100):
                value = [value]
            return value
        if how == "unsure":
            raise ToolError("The bank did not answer.", code="outcome_unknown")
        raise {"exit": SystemExit, "base": BaseException, "cancel": asyncio.CancelledError}[how]()
"""
TOOL_NAMES = (
    "pay, look, refund, delegate, delegate_in_group, grind, hang_sync, hang_async, hang_idempotent, "
    "poison, flood, misbehave"
)


def agent_file(instructions="Follow the play.", tools=TOOL_NAMES, **keys):
    lines = [f"{name}: {json.dumps(value)}" for name, value in keys.items()]
    return "\n".join(["---", f"tools: [{tools}]", *lines, "---", instructions])


class Stage:
    def __init__(self, folder):
        self.folder = folder
        self.plays = {}
        self.model = ScriptedModel(self._answer, record=False)
        (folder / "effects.log").touch()
        self.config = self.write_config("config")

    def write_config(self, name, files=None):
        tools = TOOLS.replace("FOLDER", repr(str(self.folder)))
        base = {"tools/stage_tools.py": tools, "agents/player.md": agent_file()}
        return write_files(self.folder / name, base | (files or {}))

    def play(self, *rounds):
        """A round is a call or a list of calls; a call is a tool's name, or that and its arguments."""
        play = Play(self, [one if isinstance(one, list) else [one] for one in rounds])
        self.plays[play.text] = play
        return play

    def _answer(self, request):
        # Steering is a user message too, so look for the latest one that names a play.
        messages = request.messages
        start = max(
            n for n, m in enumerate(messages) if m["role"] == "user" and str(m["content"]) in self.plays
        )
        return self.plays[messages[start]["content"]].answer(request, messages[start + 1 :])


class Play:
    """The model calls each round's tools, and then answers with all that it was told."""

    def __init__(self, stage, rounds):
        self.text = uuid.uuid4().hex
        self.requests = []
        self.asked = []
        """The round of each model call so far."""
        self.upsets = defaultdict(list)
        """By round, replies to give before the right one."""
        self._folder, self._rounds, self._gates = stage.folder, rounds, {}

    def answer(self, request, since):
        round = sum(message["role"] == "assistant" for message in since)
        self.requests.append(request)
        self.asked.append(round)
        if self.upsets[round]:
            return self.upsets[round].pop(0)
        if round < len(self._rounds):
            calls = (self._call(round, index, one) for index, one in enumerate(self._rounds[round]))
            reply = sum(calls, Reply())
        else:
            reply = say(" | ".join(m["content"] for m in since if m["role"] != "assistant") or "done")
        reply = reply.with_usage(10, 1)
        return reply.held(self._gates[round]) if round in self._gates else reply

    def _call(self, round, index, one):
        name, arguments = (one, {}) if isinstance(one, str) else one
        return call(name, **{"label": self.label(round, index), **arguments})

    def label(self, round, index=0):
        return f"{self.text}.{round}.{index}"

    def hold_model(self, round):
        return self._gates.setdefault(round, Gate())

    def hold_tool(self, round):
        (self._folder / f"hold-{self.label(round)}").touch()

    def release(self):
        for gate in self._gates.values():
            gate.release()
        for hold in self._folder.glob(f"hold-{self.text}.*"):
            hold.unlink()

    def effects(self, round, index=0):
        """What this call's tool logged, once for each time that it ran."""
        lines = (self._folder / "effects.log").read_text().splitlines()
        return [line.split()[1] for line in lines if line.startswith(f"{self.label(round, index)} ")]

    def wait_for_tool(self, round, times=1):
        eventually(lambda: len(self.effects(round)) >= times)
