"""A retry or a fork goes back in a workflow, and what it had recorded past that place misleads nobody."""

import asyncio
import time
from functools import partial
from operator import call, methodcaller

import pytest

from taskhand import Context, tool, workflow
from taskhand._core.schemas.jobs import ForkRequest
from taskhand._store.jobs import forks
from taskhand_workers.workflows.loop import WorkflowLoop

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def flaky():
    """A step that fails the first time."""
    calls = []

    async def flaky():
        calls.append(1)
        await asyncio.sleep(0.01)
        if len(calls) == 1:
            raise ConnectionError("down")
        return "up"

    flaky.calls = calls
    return flaky


async def retried(bench, workflow, pause_seconds=0):
    """The id of a job that has failed, and then succeeded."""
    job_id = await bench.submit(workflow)
    assert (await bench.end(job_id)).status == "failed"
    await asyncio.sleep(pause_seconds)
    await bench.retry(job_id)
    await bench.output(job_id)
    return job_id


async def fork(bench, job_id, name):
    [key] = (key for key, step in bench.rig.steps(job_id).items() if step.name == name)
    source = bench.rig.job(job_id)
    request = ForkRequest(from_step=key)
    plan = bench.rig.api.read_now(forks.plan, source, bench.rig.specs[source.agent], request)
    return (await bench.rig.api.write(lambda tx: forks.create(tx, plan, None))).id


async def test_a_timeout_does_not_run_out_while_a_job_awaits_its_retry_or_its_fork(bench, flaky):
    flaky = tool(flaky, idempotent=True)

    @workflow
    async def impatient(ctx: Context):
        async with asyncio.timeout(1):
            return await ctx.step(flaky)

    job_id = await retried(bench, impatient, pause_seconds=1)
    assert await bench.output(await fork(bench, job_id, "flaky")) == "up"


async def test_a_retry_finds_the_timeout_that_failed_it_among_other_timers(bench):
    delays = [60, 0]

    @tool(idempotent=True)
    async def slow():
        await asyncio.sleep(delays.pop(0))

    @workflow
    async def impatient(ctx: Context):
        try:
            await asyncio.wait_for(ctx.step(slow), 0.5)
        finally:
            await asyncio.sleep(0.01)

    await retried(bench, impatient)


async def test_a_retry_leaves_a_child_that_the_workflow_had_cancelled(bench, flaky):
    @workflow
    async def child(ctx: Context):
        await ctx.wait_for("never")

    @workflow
    async def parent(ctx: Context):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ctx.call_agent("child"), 0.1)
        await ctx.step(flaky)

    await bench.deploy(parent, child)
    steps = bench.rig.steps(await retried(bench, parent))
    [cancelled] = (bench.rig.job(step.input["job_id"]) for step in steps.values() if step.kind == "agent")
    assert (cancelled.status, cancelled.attempt) == ("cancelled", 1)


async def test_a_retry_need_not_call_the_child_that_its_failure_led_to(bench, flaky):
    @workflow
    async def alert():
        raise ValueError("nobody listens")

    @workflow
    async def parent(ctx: Context):
        try:
            await ctx.step(flaky)
        except ConnectionError:
            await ctx.call_agent("alert")

    await bench.deploy(parent, alert)
    await retried(bench, parent)


@pytest.mark.parametrize("through_a_tool", [False, True])
async def test_a_retry_continues_the_child_that_failed_it(bench, flaky, through_a_tool):
    paid = []

    @workflow
    async def child(ctx: Context):
        await ctx.step(paid.append, "once")
        return await ctx.step(flaky)

    @tool(idempotent=True)
    async def delegate(ctx: Context):
        return await ctx.call_agent("child")

    @workflow
    async def parent(ctx: Context):
        return await (ctx.step(delegate) if through_a_tool else ctx.call_agent("child"))

    await bench.deploy(parent, child)
    job = bench.rig.job(await retried(bench, parent))
    assert (job.output, job.children, paid) == ("up", 1, ["once"])


async def test_what_the_failure_led_to_is_not_taken_for_what_the_retry_asks(bench, flaky):
    slept = []

    @workflow
    async def order(ctx: Context):
        status, seconds = "failed", 0
        try:
            await ctx.step(flaky)
            status, seconds = "done", 0.3
        finally:
            await ctx.update_state(lambda state: {**state, "runs": state.get("runs", 0) + 1})
            await ctx.update_state(status=status)
            await ctx.emit("status", {"status": status})
            began = time.monotonic()
            await ctx.sleep(seconds)
            slept.append(time.monotonic() - began)
        await ctx.wait_for("go")
        return ctx.state

    job_id = await bench.submit(order)
    await bench.end(job_id)
    await bench.retry(job_id)
    await bench.reach(job_id, "waiting")
    await bench.signal(job_id, "go")
    assert await bench.output(job_id) == {"runs": 1, "status": "done"}
    told = [event["data"]["status"] for event in bench.rig.events(job_id) if event["type"] == "status"]
    assert told == ["failed", "done"] and slept[1] > 0.25


class Marks:
    def __init__(self, status=None):
        self.status = status

    def __call__(self, state):
        return with_status(self.status, state)

    def failed(self, state):
        return with_status("failed", state)

    def done(self, state):
        return with_status("done", state)


def with_status(status, state):
    return {"seen": [*state.get("seen", ()), status]}


def with_first(statuses):
    return lambda state: with_status(statuses[0], state)


def with_last(statuses, state):
    return with_status(statuses[-1], state)


def logged(function):
    def wrapper(*args):
        return function(*args)

    return wrapper


class Hidden:
    def __init__(self, status):
        self._held = [status]

    def mark(self, state):
        return with_status(self._held[0], state)


CHANGES = {
    "closure": lambda status: lambda state: with_status(status, state),
    "list": lambda status: with_first([status]),
    "default": lambda status: lambda state, status=status: with_status(status, state),
    "keyword": lambda status: lambda state, *, status=status: with_status(status, state),
    "partial": lambda status: partial(with_status, status),
    "partial of a list": lambda status: partial(with_last, [status] * 50),
    "partial of a closure": lambda status: partial(call, CHANGES["closure"](status)),
    "closure of a closure": lambda status: logged(CHANGES["closure"](status)),
    "private": lambda status: Hidden(status).mark,
    "method": lambda status: getattr(Marks(), status),
    "object": Marks,
}


@pytest.mark.parametrize("form", CHANGES)
async def test_a_retry_tells_changes_of_state_apart_however_they_hold_their_values(bench, flaky, form):
    @workflow
    async def order(ctx: Context):
        status = "failed"
        try:
            await ctx.step(flaky)
            status = "done"
        finally:
            await ctx.update_state(CHANGES[form]("done"))  # the same both times, so it is made once
            await ctx.update_state(CHANGES[form](status))
        return ctx.state["seen"]

    assert await bench.output(await retried(bench, order)) == ["done", "failed", "done"]


async def test_a_retry_makes_a_change_of_state_that_failed(bench):
    changes = [lambda state: 1 / 0, lambda state: {"done": True}]

    @workflow(timeout_seconds=5)
    async def order(ctx: Context):
        return await ctx.update_state(changes.pop(0))

    assert await bench.output(await retried(bench, order)) == {"done": True}


async def test_a_fork_of_a_retried_job_need_not_ask_first_for_what_the_failure_led_to(bench, flaky):
    @tool(idempotent=True)
    def ship():
        return "shipped"

    @workflow
    async def order(ctx: Context):
        try:
            await ctx.step(flaky)
            return await ctx.step(ship)
        finally:
            await ctx.step(str, "clean up")

    job_id = await retried(bench, order)
    assert await bench.output(await fork(bench, job_id, "ship")) == "shipped"


async def test_a_crash_as_a_workflow_fails_is_no_retry(bench, flaky, monkeypatch):
    runs, close = [], WorkflowLoop.close

    async def crash_and_close(loop):
        if len(runs) == 1:
            await runs[0].journal.flush()
            await bench.crash(runs[0].job.id)
        await close(loop)

    @workflow
    async def order(ctx: Context):
        runs.append(ctx.run)
        await ctx.step(flaky)

    monkeypatch.setattr(WorkflowLoop, "close", crash_and_close)
    job = await bench.end(await bench.submit(order))
    assert (job.status, len(runs), flaky.calls) == ("failed", 2, [1])


async def test_a_retry_of_a_divergence_starts_no_second_child(bench):
    @workflow
    async def child(ctx: Context, at: float):
        await ctx.wait_for("never")

    @workflow
    async def careless(ctx: Context):
        await asyncio.gather(ctx.call_agent("child", time.time()), ctx.wait_for("go"))

    await bench.deploy(careless, child)
    job_id = await bench.submit(careless)
    await bench.reach(job_id, "waiting")
    await bench.signal(job_id, "go")
    await bench.end(job_id)
    await bench.retry(job_id)
    job = await bench.reach(job_id, "failed", "waiting")
    assert (job.error_code, job.children) == ("replay_diverged", 1)


async def test_a_retry_tells_methodcallers_apart(bench, flaky):
    @workflow
    async def order(ctx: Context):
        status = "failed"
        try:
            status = await ctx.step(flaky)
        finally:
            await ctx.update_state(methodcaller("update", status=status))
        return ctx.state

    assert await bench.output(await retried(bench, order)) == {"status": "up"}


@pytest.mark.parametrize("form", ["closure of a closure", "private"])
async def test_a_retry_never_takes_the_result_of_a_step_that_held_something_else(bench, flaky, form):
    @workflow
    async def order(ctx: Context):
        try:
            await ctx.step(flaky)
        except ConnectionError:
            await ctx.step(CHANGES[form]("failed"), {})
            raise
        return await ctx.step(CHANGES[form]("paid"), {})

    job_id = await bench.submit(order)
    await bench.end(job_id)
    for _ in range(2):
        await bench.retry(job_id)
        job = await bench.end(job_id)
        assert (job.error_code, "ran after the failure" in job.error_message) == ("replay_diverged", True)


class Mailer:
    _sent = 0

    def send(self):
        self._sent += 1
        return self._sent


MAILER = Mailer()


async def test_a_retry_keeps_the_result_of_a_modules_object_that_has_changed_since(bench, flaky):
    @workflow
    async def order(ctx: Context):
        try:
            await ctx.step(flaky)
        finally:
            number = await ctx.step(MAILER.send)
        return number

    assert await bench.output(await retried(bench, order)) == MAILER._sent == 1
