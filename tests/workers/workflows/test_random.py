"""Seeded random workflows with a restart at every step. WORKFLOW_SEEDS=200 runs more of them."""

import asyncio
import itertools
import os
import random
import selectors
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from taskhand import Context, ToolError, workflow
from taskhand.testing import check_replay

SEEDS = range(int(os.environ.get("WORKFLOW_SEEDS", 4)))
LEAVES = {"step": 3, "steps": 1, "fail": 1, "signal": 3, "silence": 1, "uuid": 1}
BRANCHES = ("sequence", "gather", "group", "first", "as_completed", "timeout", "catch", "finally", "child")


def generate(chance, spread, depth=3, ids=None):
    """A tree of `[kind, id, seconds, parts]`. With a wide `spread` of times, every race has one outcome."""
    ids = ids or itertools.count()
    seconds = chance.uniform(0.1, 1) * spread
    if depth == 0 or (depth < 3 and chance.random() < 0.2):
        return [chance.choices([*LEAVES], LEAVES.values())[0], next(ids), seconds, []]
    kind = chance.choice(BRANCHES[:3] if depth == 3 else BRANCHES)
    count = {"timeout": 1, "catch": 1, "child": 1, "finally": 2}.get(kind) or chance.randint(2, 3)
    return [kind, next(ids), seconds, [generate(chance, spread, depth - 1, ids) for _ in range(count)]]


class Failed(Exception):
    pass


class Program:
    """One function for both runs. It knows of its context only what a workflow does."""

    def __init__(self, is_spaced):
        self.is_spaced, self.effects, self.traces = is_spaced, [], []

    async def work(self, id, fails=False):
        self.effects.append(id)
        if fails:
            raise Failed(id)
        return id

    async def main(self, ctx, given):
        self.traces.append((ctx.job_id, trace := []))
        tree, ctx.signal = given["tree"], given["signal"]
        try:
            outcome = await self.node(ctx, tree, trace)
        except Exception as error:
            outcome = named(error)
        with suppress(TimeoutError):
            while ctx.signal == "root" and not self.is_spaced:  # those that are left
                trace.append(["signal", None, await ctx.wait_for("root", timeout=1e6)])
        return [outcome, list(trace)]

    async def node(self, ctx, tree, trace):
        kind, id, seconds, parts = tree
        if not parts and (self.is_spaced or id % 4 == 0):
            await (ctx.sleep if id % 3 else asyncio.sleep)(seconds)
        result = await self.perform(ctx, tree, trace)
        trace.append([kind, id, result])
        return id

    async def perform(self, ctx, tree, trace):
        kind, id, seconds, parts = tree

        def each():
            return [self.node(ctx, part, trace) for part in parts]

        async def quietly(work):
            try:
                return await work
            except Exception as error:
                return named(error)

        match kind:
            case "step" | "fail":
                return await ctx.step(self.work, id, fails=kind == "fail")
            case "steps":
                return await asyncio.gather(*(ctx.step(self.work, f"{id}.{n}") for n in range(3)))
            case "signal" if not self.is_spaced:  # both take one, and the loser must give its own back
                tasks = [asyncio.create_task(ctx.wait_for(ctx.signal)) for _ in range(2)]
                try:
                    [first], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                    return first.result()
                finally:
                    for task in tasks:
                        task.cancel()
            case "signal":
                return await ctx.wait_for(ctx.signal)
            case "silence":
                return await ctx.wait_for("never", timeout=seconds)
            case "uuid":
                value = str(await ctx.uuid())
                return None if self.is_spaced else value
            case "child":
                return await ctx.call_agent("random", {"tree": parts[0], "signal": "child"})
            case "sequence":
                return [await quietly(self.node(ctx, part, trace)) for part in parts]
            case "gather":
                return await asyncio.gather(*map(quietly, each()))
            case "group":
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(work) for work in each()]
                return [task.result() for task in tasks]
            case "as_completed":
                tasks = [asyncio.create_task(work) for work in each()]
                return [await quietly(work) for work in asyncio.as_completed(tasks)]
            case "first":
                tasks = [asyncio.create_task(work) for work in each()]
                done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in pending:
                    task.cancel()
                return [await quietly(task) for task in tasks if task in done]
            case "timeout":
                async with asyncio.timeout(seconds):
                    return await self.node(ctx, parts[0], trace)
            case "catch":
                return await quietly(self.node(ctx, parts[0], trace))
        try:
            return await self.node(ctx, parts[0], trace)
        finally:
            await self.node(ctx, parts[1], trace)

    def durably(self, tree):
        @workflow(name="random")
        async def interpreter(ctx: Context, given: dict):
            return await self.main(ctx, given)

        signals = {"root": range(str(tree).count("signal")), "child": itertools.count()}
        return check_replay(interpreter, {"tree": tree, "signal": "root"}, signals=signals).output


def named(error):
    assert not isinstance(error, ToolError), error
    if isinstance(error, ExceptionGroup):
        return [named(each) for each in error.exceptions]
    return f"Failed {error}" if isinstance(error, Failed) else type(error).__name__


class PlainContext:
    job_id = None

    def __init__(self, program, signals):
        self.program, self.signals, self.sleep = program, signals, asyncio.sleep

    async def step(self, function, *args, **kwargs):
        return await function(*args, **kwargs)

    async def uuid(self):
        return ""

    async def wait_for(self, name, timeout=None):
        if name != "never":
            return next(self.signals[name])
        await asyncio.sleep(timeout)
        raise TimeoutError

    async def call_agent(self, name, given):
        """A child is a job: its branches end with it, and nothing more of it runs."""
        child = PlainContext(self.program, self.signals)
        try:
            return await asyncio.shield(asyncio.create_task(self.program.main(child, given)))
        finally:
            child.stop()

    def stop(self):
        self.step = self.wait_for = self.call_agent = lambda *_, **__: asyncio.Future()


class SkippingLoop(asyncio.SelectorEventLoop):
    """asyncio's own loop, but for a clock that jumps to the next timer."""

    def __init__(self):
        self.now, loop = 0.0, self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.now += timeout + 1e-6 if timeout else 0
                return super().select(0)

        super().__init__(Selector())

    def time(self):
        return self.now


def plainly(program, tree):
    async def main():
        context = PlainContext(program, defaultdict(itertools.count))
        return await context.call_agent("random", {"tree": tree, "signal": "root"})

    loop = SkippingLoop()
    try:
        output = loop.run_until_complete(main())
        while left := asyncio.all_tasks(loop):
            for task in left:
                task.cancel()
            loop.run_until_complete(asyncio.sleep(0))
        return output
    finally:
        loop.close()


@pytest.fixture(autouse=True)
def no_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_workflow_does_what_the_same_function_does_plainly(seed):
    tree = generate(random.Random(seed), spread=5e7)
    plain, durable = Program(is_spaced=True), Program(is_spaced=True)
    assert durable.durably(tree) == plainly(plain, tree)
    assert Counter(durable.effects) == Counter(plain.effects)


@pytest.mark.parametrize("seed", SEEDS)
def test_real_races_replay_as_they_ran_and_repeat_nothing(seed):
    """Times are so close here that no plain run could say who wins."""
    tree, program = generate(random.Random(-1 - seed), spread=0.03), Program(is_spaced=False)
    program.durably(tree)
    assert max(Counter(program.effects).values(), default=1) == 1
    last = {}
    for job_id, trace in program.traces:
        earlier = last.get(job_id, [])
        assert trace[: len(earlier)] == earlier[: len(trace)]
        last[job_id] = max(earlier, trace, key=len)
    for trace in last.values():
        assert all(result == id for kind, id, result in trace if kind == "step")
    of_root = [result for kind, _, result in last[program.traces[0][0]] if kind == "signal"]
    assert sorted(of_root) == [*range(str(tree).count("signal"))]
