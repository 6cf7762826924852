"""Sleeps, signals and questions, in workflows and in tools."""

import asyncio
import time
from datetime import timedelta

import pytest
from faults.rig import until
from pydantic import BaseModel

from taskhand import ConflictError, Context, InvalidInputError, ToolError, tool, workflow
from taskhand._store.db.tables.waits import WAIT
from taskhand._store.jobs.waiting import waits
from taskhand.errors import OverloadedError, TooLargeError
from taskhand_workers.steps import tool_calls
from taskhand_workers.workflows import scheduler

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def test_a_wait_of_days_holds_only_a_row_and_survives_a_deploy(bench):
    @workflow
    async def patient(ctx: Context):
        nap = asyncio.create_task(ctx.sleep(timedelta(days=3)))
        return [await ctx.wait_for("bank"), nap.done()]

    job = await bench.reach(await bench.submit(patient), "waiting")
    assert (job.waiting_on, job.due_at) == ("signal", pytest.approx(time.time() + 3 * 86400, abs=60))
    await until(lambda: not bench.runs)
    await bench.deploy(patient)
    await bench.signal(job.id, "bank", {"paid": True})
    assert await bench.output(job.id) == [{"paid": True}, False]
    assert {step.status for step in bench.rig.steps(job.id).values()} == {"succeeded", "failed"}


@pytest.mark.parametrize("in_place_seconds", [0, 5])
async def test_signals_are_kept_in_order_and_each_is_taken_once(bench, monkeypatch, in_place_seconds):
    monkeypatch.setattr(scheduler, "LINGER_SECONDS", in_place_seconds)

    @workflow
    async def listener(ctx: Context):
        await ctx.wait_for("go")
        return [await ctx.wait_for("n") for _ in range(4)]

    job_id = await bench.submit(listener)
    for number, key in ((1, "a"), (1, "a"), (2, None), (2, None)):
        await bench.signal(job_id, "n", number, key)
    with pytest.raises(InvalidInputError, match="another signal"):
        await bench.signal(job_id, "n", 9, "a")
    await bench.signal(job_id, "go")
    await until(lambda: '"n"' in (bench.rig.job(job_id).waiting_reason or ""))
    await bench.signal(job_id, "n", 3, "last")
    assert await bench.output(job_id) == [1, 2, 2, 3]
    assert (bench.rig.job(job_id).epoch == 1) == bool(in_place_seconds)
    await bench.signal(job_id, "n", 3, "last")
    with pytest.raises(ConflictError):
        await bench.signal(job_id, "n", 4)


@pytest.mark.parametrize("how", ["own", "asyncio"])
async def test_a_signal_that_races_a_timeout_is_taken_exactly_once(bench, how):
    @workflow
    async def racer(ctx: Context):
        try:
            if how == "own":
                return ["in time", await ctx.wait_for("n", timeout=0.2)]
            return ["in time", await asyncio.wait_for(ctx.wait_for("n"), 0.2)]
        except TimeoutError:
            return ["late", await ctx.wait_for("n"), await ctx.wait_for("end")][:2]

    async def race(seconds):
        job_id = await bench.submit(racer)
        await until(lambda: bench.rig.job(job_id).status != "queued")
        await bench.signal(job_id, "end")
        await asyncio.sleep(seconds)
        await bench.signal(job_id, "n", seconds)
        if how == "own" or bench.rig.job(job_id).finished_at is None:
            return await bench.output(job_id)
        return bench.rig.job(job_id).output

    await bench.deploy(racer)
    delays = [0, *(n / 200 for n in range(24, 44)), 1]
    outputs = await asyncio.gather(*map(race, delays))
    assert [data for _, data in outputs] == delays and outputs[-1][0] == "late"


@pytest.mark.parametrize("signal_is_first", [True, False])
async def test_what_came_first_wins_though_no_worker_was_there(bench, monkeypatch, signal_is_first):
    monkeypatch.setattr(scheduler, "LONGEST_IN_PLACE_SECONDS", 0)

    @workflow
    async def racer(ctx: Context):
        try:
            async with asyncio.timeout(1):
                return await ctx.wait_for("n")
        except TimeoutError:
            return f"late, and then {await ctx.wait_for('n')}"

    job_id = await bench.submit(racer)
    due_at = (await bench.reach(job_id, "waiting")).due_at
    held, send = [], bench.send
    monkeypatch.setattr(bench, "send", held.append)
    if signal_is_first:
        await bench.signal(job_id, "n", "heard")
    await asyncio.sleep(due_at - time.time() + 0.05)
    if not signal_is_first:
        await bench.signal(job_id, "n", "heard")
    monkeypatch.setattr(bench, "send", send)
    for outbox in held:
        send(outbox)
    assert await bench.output(job_id) == ("heard" if signal_is_first else "late, and then heard")


@only_sqlite
async def test_signals_have_limits(bench, monkeypatch):
    @workflow
    async def deaf(ctx: Context):
        await ctx.wait_for("go")

    monkeypatch.setattr(waits, "MAX_UNREAD_SIGNALS", 1)
    job = await bench.reach(await bench.submit(deaf), "waiting")
    with pytest.raises(TooLargeError, match="262,144 bytes"):
        await bench.signal(job.id, "n", "x" * waits.MAX_SIGNAL_BYTES)
    await bench.signal(job.id, "n")
    with pytest.raises(OverloadedError, match="unread signals"):
        await bench.signal(job.id, "n")
    await bench.signal(job.id, "go")
    await bench.output(job.id)


class Address(BaseModel):
    city: str


async def test_a_childs_question_is_heard_at_the_root_and_answered_once(bench):
    @workflow
    async def child(ctx: Context):
        with pytest.raises(TimeoutError):
            await ctx.ask("Anyone there?", timeout=0)
        return (await ctx.ask("Where to?", schema=Address)).city

    @workflow
    async def parent(ctx: Context):
        return await ctx.call_agent("child")

    def questions():
        return [event["data"] for event in bench.rig.events(job_id) if event["type"] == "question.asked"]

    def answer(question, value):
        return bench.rig.change(job_id, lambda tx, _: waits.answer(tx, question["id"], value))

    await bench.deploy(parent, child)
    job_id = await bench.submit(parent)
    await until(lambda: len(questions()) == 2)
    expired, asked = questions()
    assert (asked["question"], asked["schema"]["required"]) == ("Where to?", ["city"])
    with pytest.raises(ConflictError, match="expired"):
        await answer(expired, "yes")
    with pytest.raises(InvalidInputError, match="city"):
        await answer(asked, {})
    await answer(asked, {"city": "Oslo"})
    with pytest.raises(ConflictError, match="answered"):
        await answer(asked, {"city": "Rome"})
    assert await bench.output(job_id) == "Oslo"
    assert len(bench.rig.api.read_now(lambda connection: connection.execute(WAIT.select()).all())) == 2


@only_sqlite
async def test_only_an_idempotent_tool_may_wait(bench):
    async def waiter(ctx: Context):
        await ctx.sleep(0.01)
        return [await ctx.wait_for("go"), str(await ctx.uuid())][0]

    @workflow
    async def caller(ctx: Context):
        with pytest.raises(ToolError, match="idempotent=True"):
            await ctx.step(waiter)
        return await ctx.step(tool(waiter, idempotent=True))

    job = await bench.reach(await bench.submit(caller), "waiting")
    await bench.signal(job.id, "go", "gone")
    assert (job.waiting_on, await bench.output(job.id)) == ("signal", "gone")


@workflow
async def reporter(name: str):
    return f"report on {name}"


@only_sqlite
@pytest.mark.parametrize("at_once", [True, False])
async def test_a_tools_calls_get_their_own_results_in_whatever_order_they_come(bench, at_once):
    names = ["alice", "bob", "cy", "di", "ed"]

    @tool(idempotent=True)
    async def reports(ctx: Context):
        async def one(name):
            await asyncio.sleep(0.02 * names.index(name))
            return await ctx.call_agent("reporter", name)

        names.append(names.pop(0))
        found = await asyncio.gather(*map(one, names)) if at_once else [await one(name) for name in names]
        return dict(zip(names, found, strict=True))

    @workflow
    async def caller(ctx: Context):
        return await ctx.step(reports)

    await bench.deploy(caller, reporter)
    job_id = await bench.submit(caller)
    assert await bench.output(job_id) == {name: f"report on {name}" for name in names}
    assert bench.rig.job(job_id).children == 5


@only_sqlite
async def test_a_tool_that_never_asks_for_the_same_twice_is_stopped(bench, monkeypatch):
    monkeypatch.setattr(tool_calls, "PATIENCE_SECONDS", 0.01)

    @tool(idempotent=True)
    async def careless(ctx: Context):
        return await ctx.call_agent("reporter", str(time.time()))

    @workflow
    async def caller(ctx: Context):
        await ctx.step(careless)

    await bench.deploy(caller, reporter)
    job = await bench.end(await bench.submit(caller))
    assert (job.error_code, job.children) == ("replay_diverged", 2)


@only_sqlite
async def test_a_signal_that_a_cancelled_tool_never_saw_goes_to_the_next_wait(bench):
    @tool(idempotent=True)
    async def listen(ctx: Context):
        return await ctx.wait_for("n")

    @workflow
    async def racer(ctx: Context):
        listening = asyncio.create_task(ctx.step(listen))
        await ctx.wait_for("stop")
        listening.cancel()
        return await ctx.wait_for("n", timeout=0.5)

    job_id = await bench.submit(racer)
    await bench.reach(job_id, "waiting")
    await bench.rig.change(job_id, lambda tx, job: [waits.send_signal(tx, job, n, n) for n in ("stop", "n")])
    assert await bench.output(job_id) == "n"


@only_sqlite
async def test_a_tools_writes_take_effect_once_though_their_order_and_their_times_differ(bench):
    names = ["alice", "bob", "cy"]

    @tool(idempotent=True)
    async def greet(ctx: Context):
        await ctx.emit("began", {"at": time.time()})
        names.reverse()
        for name in list(names):
            await ctx.update_state(lambda state: state["greeted"].append(name))  # noqa: B023
            await ctx.emit("greeted", {"name": name})
            await ctx.wait_for(name)
        return ctx.state

    @workflow(initial_state={"greeted": []})
    async def caller(ctx: Context):
        return await ctx.step(greet)

    job = await bench.reach(await bench.submit(caller), "waiting")
    for name in ("alice", "bob", "cy"):
        await bench.signal(job.id, name)
    assert sorted((await bench.output(job.id))["greeted"]) == ["alice", "bob", "cy"]
    told = [event["data"].get("name", "") for event in bench.rig.events(job.id) if "." not in event["type"]]
    assert sorted(told) == ["", "alice", "bob", "cy"]
