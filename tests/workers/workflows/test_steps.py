"""A workflow's steps: once each, by what they are, and never a silent wrong replay."""

import asyncio
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace

import httpx2
import pytest
from faults.rig import until
from pydantic import BaseModel

from taskhand import Context, ToolError, tool, workflow
from taskhand._core.schemas.jobs import ForkRequest
from taskhand._store.db.tables.jobs import APPROVAL
from taskhand._store.jobs import forks, lifecycle, runs
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records import conversations
from taskhand_workers.workflows import scheduler

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Claim(BaseModel):
    cents: int
    day: date


class Declined(Exception):
    def __init__(self, card, *, retry):
        super().__init__(f"{card} was declined")
        self.retry = retry


@tool
def ship(order: str) -> None:
    pass


class Region:
    def __init__(self, name):
        self.name, self._calls = name, 0

    def send(self) -> str:
        self._calls += 1
        return self.name


class Private:
    __slots__ = ("_connection", "_row", "_sent")

    def __init__(self, name, sent, **more):
        self._row, self._connection, self._sent = {"of": [name], "self": self, **more}, None, sent

    def send(self) -> str:
        self._sent(self._row["of"][0])
        self._connection = self._row["opened"] = object()
        return self._row["of"][0]


class Refunds:
    @staticmethod
    def send() -> str:
        return "refunded"


async def resume(bench, job_id):
    """Past `await ctx.wait_for("go")`, by a replay."""
    await bench.reach(job_id, "waiting")
    await bench.signal(job_id, "go")
    return await bench.end(job_id)


async def decide(bench, job_id, status="approved", **more):
    await until(
        lambda: bench.rig.job(job_id).waiting_on == "approval" and bench.rig.job(job_id).status == "waiting"
    )
    pending = APPROVAL.select().filter_by(job_id=job_id, status="pending")
    asked = bench.rig.api.read_now(lambda connection: connection.execute(pending).one())
    await bench.rig.change(job_id, lambda tx, _: approvals.decide(tx, asked.id, status, **more))
    return asked


async def test_a_replay_gives_each_result_as_its_annotation_and_runs_no_step_again(bench):
    ran, seen = [], []

    def double(claim: Claim, notes: list) -> Claim:
        ran.append(claim.cents)
        notes.append("changed")
        return Claim(cents=2 * claim.cents, day=claim.day)

    @workflow
    async def claims(ctx: Context, claim: Claim) -> Claim:
        notes = []
        doubled = await ctx.step(double, claim, notes)
        seen.append((doubled, notes, await ctx.now(), await ctx.uuid()))
        await ctx.wait_for("go")
        return doubled

    job = await resume(bench, await bench.submit(claims, {"cents": 4, "day": "2026-01-02"}))
    assert (job.output, ran) == ({"cents": 8, "day": "2026-01-02"}, [4])
    assert seen == [seen[0]] * 2 and seen[0][:2] == (Claim(cents=8, day=date(2026, 1, 2)), [])


async def test_a_replay_raises_the_recorded_error_as_its_class(bench):
    caught = []

    def charge():
        raise Declined("4242", retry=True)

    def check():
        Claim(cents="many")

    @workflow
    async def pay(ctx: Context):
        for function, kind in ((charge, Declined), (check, ValueError)):
            try:
                await ctx.step(function)
            except kind as error:
                caught.append((str(error)[:17], getattr(error, "retry", None)))
        await ctx.wait_for("go")

    assert (await resume(bench, await bench.submit(pay))).status == "succeeded"
    assert caught == [("4242 was declined", True), ("2 validation erro", None)] * 2


async def test_branches_get_their_own_results_in_their_recorded_order(bench):
    async def look_up(name, seconds):
        await asyncio.sleep(seconds)
        return name.upper()

    orders, names = [], ["ann", "bob", "cy"]

    @workflow
    async def race(ctx: Context):
        delays = {"ann": 0.1, "bob": 0, "cy": 0.05}
        branches = [ctx.step(look_up, name, delays[name]) for name in names]
        orders.append([await each for each in asyncio.as_completed(branches)])
        names.reverse()
        await ctx.wait_for("go")

    await resume(bench, await bench.submit(race))
    assert orders == [["BOB", "CY", "ANN"]] * 2


async def test_a_step_cut_off_by_a_crash_runs_again_only_if_it_is_idempotent(bench):
    began = []

    async def charge():
        began.append("charge")
        await asyncio.Event().wait()

    @tool(idempotent=True)
    async def read(ctx: Context):
        began.append(ctx.idempotency_key)
        if len(began) < 3:
            await asyncio.Event().wait()
        return "read"

    @workflow
    async def both(ctx: Context):
        charged, text = await asyncio.gather(ctx.step(charge), ctx.step(read), return_exceptions=True)
        return [type(charged).__name__, charged.code, text]

    job_id = await bench.submit(both)
    await until(lambda: len(began) == 2)
    await bench.crash(job_id)
    assert await bench.output(job_id) == ["ToolError", "outcome_unknown", "read"]
    assert began == ["charge", began[1], began[1]]


@pytest.mark.parametrize("finishes", [True, False])
async def test_a_timestamp_in_an_argument_diverges_and_never_pays_twice(bench, finishes):
    paid = []

    async def pay(order):
        paid.append(order)
        if not finishes:
            await asyncio.Event().wait()

    @workflow
    async def careless(ctx: Context):
        await ctx.step(pay, {"id": 7, "at": time.time()})
        await ctx.wait_for("go")

    job_id = await bench.submit(careless)
    await until(lambda: paid)
    await (resume(bench, job_id) if finishes else bench.crash(job_id))
    job = await bench.end(job_id)
    assert (job.error_code, len(paid)) == ("replay_diverged", 1)
    assert f'Recorded: step pay({{"order":{{"id":7,"at":{paid[0]["at"]}' in job.error_message
    assert "Now:      step pay(" in job.error_message and "They differ in order.at" in job.error_message


@pytest.mark.parametrize("change", ["added", "removed", "returns"])
async def test_changed_code_diverges_before_any_effect_and_goes_on_once_it_is_put_back(bench, change):
    done, now = [], [None]

    @workflow
    async def order(ctx: Context):
        if now[0] == "returns":
            return "early"
        if now[0] == "added":
            await ctx.step(done.append, "new")
        if now[0] != "removed":
            await ctx.step(done.append, "first")
        await ctx.wait_for("go")
        return await ctx.step(done.append, "last")

    job_id = await bench.submit(order)
    await bench.reach(job_id, "waiting")
    now[0] = change
    assert ((await resume(bench, job_id)).error_code, done) == ("replay_diverged", ["first"])
    now[0] = None
    await bench.retry(job_id)
    assert ((await bench.end(job_id)).status, done) == ("succeeded", ["first", "last"])


async def test_a_patch_is_false_only_for_a_job_that_had_passed_its_place(bench):
    is_new = []

    @workflow
    async def order(ctx: Context):
        checked = is_new and await ctx.patched("check") and await ctx.step(str, "checked")
        await ctx.wait_for("go")
        return checked

    old = await bench.submit(order)
    await bench.reach(old, "waiting")
    is_new.append(True)
    new = await bench.submit(order)
    assert [(await resume(bench, job_id)).output for job_id in (old, new)] == [False, "checked"]


async def test_a_retry_runs_the_steps_that_failed_it_again_and_no_other(bench):
    calls, is_down = [], [True]

    async def fetch(name):
        calls.append(name)
        if is_down[0] and name.startswith("api"):
            raise ConnectionError("the API is down")
        if name == "handled":
            raise KeyError(name)
        return name

    @workflow
    async def pipeline(ctx: Context):
        with pytest.raises(KeyError):
            await ctx.step(fetch, "handled")
        try:
            found = await asyncio.gather(*(ctx.step(fetch, name) for name in ("api1", "disk", "api2")))
        except ConnectionError:
            await ctx.step(fetch, "alert")
            raise
        return [*found, await ctx.step(fetch, "last")]

    job_id = await bench.submit(pipeline)
    job = await bench.end(job_id)
    assert (job.error_code, job.error_message) == ("workflow_error", "ConnectionError: the API is down")
    assert "in pipeline" in bench.rig.steps(job_id)["attempt:1/error"].error["traceback"]
    calls.clear()
    is_down[0] = False
    await bench.retry(job_id)
    assert (await bench.output(job_id), calls) == (["api1", "disk", "api2", "last"], ["api1", "api2", "last"])


async def test_a_retry_asks_before_it_repeats_a_step_of_unknown_outcome(bench):
    began = []

    async def charge():
        began.append(1)
        if len(began) == 1:
            await asyncio.Event().wait()

    @workflow
    async def pay(ctx: Context):
        await ctx.step(charge)

    job_id = await bench.submit(pay)
    await until(lambda: began)
    await bench.crash(job_id)
    assert (await bench.end(job_id)).error_code == "outcome_unknown"
    await bench.retry(job_id)
    assert "outcome is unknown" in (await decide(bench, job_id)).why
    assert ((await bench.end(job_id)).status, began) == ("succeeded", [1, 1])


async def test_a_tool_keeps_its_approval_and_the_job_holds_no_slot_for_it(bench):
    cleaned = []

    @tool(approval=lambda cents: cents > 100)
    def refund(cents: int, note: str = "") -> int:
        return cents

    @workflow
    async def refunds(ctx: Context):
        try:
            paid = [await ctx.step(refund, 5), await ctx.step(refund, 500)]
            with pytest.raises(ToolError, match="rejected"):
                await ctx.step(refund, cents=900)
            return paid
        finally:
            await ctx.step(cleaned.append, "once")

    job_id = await bench.submit(refunds)
    await decide(bench, job_id, arguments={"cents": 250})
    await decide(bench, job_id, "rejected")
    assert (await bench.output(job_id), cleaned) == ([5, 250], ["once"])


async def test_a_timeout_cancels_its_step_on_the_first_run_and_on_the_replay(bench):
    began, paths = [], []

    async def slow():
        began.append(1)
        await asyncio.sleep(60)

    @workflow
    async def impatient(ctx: Context):
        try:
            async with asyncio.timeout(0.1):
                await ctx.step(slow)
        except TimeoutError:
            paths.append("timed out")
        async with asyncio.timeout(600):
            await ctx.wait_for("go")

    job = await resume(bench, await bench.submit(impatient))
    assert (job.status, began, paths) == ("succeeded", [1], ["timed out"] * 2)
    assert [step.status for step in bench.rig.steps(job.id).values() if step.name == "slow"] == ["unknown"]


async def test_a_retry_gives_a_timeout_that_failed_the_job_its_whole_time_again(bench):
    delays = [60, 0.05]

    @tool(idempotent=True)
    async def slow():
        await asyncio.sleep(delays.pop(0))

    @workflow
    async def impatient(ctx: Context):
        await asyncio.wait_for(ctx.step(slow), 0.5)

    job_id = await bench.submit(impatient)
    assert (await bench.end(job_id)).error_message.startswith("TimeoutError")
    await bench.retry(job_id)
    assert (await bench.end(job_id)).status == "succeeded"


async def test_a_task_group_cancels_its_other_branches_and_their_children(bench):
    @workflow
    async def child(ctx: Context):
        await ctx.wait_for("never")

    async def fail():
        await asyncio.sleep(0.2)
        raise ValueError("no")

    @workflow
    async def parent(ctx: Context):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(ctx.call_agent("child"))
                group.create_task(ctx.step(fail))
        except* ValueError:
            pass
        await ctx.wait_for("go")

    await bench.deploy(parent, child)
    job_id = await bench.submit(parent)
    await until(lambda: bench.rig.job(job_id).waiting_on == "signal")
    [call] = (step for step in bench.rig.steps(job_id).values() if step.kind == "agent")
    assert bench.rig.job(call.input["job_id"]).status == "cancelled"
    assert (await resume(bench, job_id)).status == "succeeded"


async def test_each_child_is_heard_as_it_ends(bench):
    @workflow
    async def child(ctx: Context, name: str):
        if name == "slow":
            await ctx.wait_for("never")
        return name

    @workflow
    async def parent(ctx: Context):
        with pytest.raises(ToolError, match="Unknown agent"):
            await ctx.call_agent("nobody")
        calls = [asyncio.create_task(ctx.call_agent("child", name)) for name in ("slow", "quick")]
        [first], _ = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        return first.result()

    await bench.deploy(parent, child)
    assert await bench.run(parent) == "quick"


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda ctx: ctx.step(print, sep=object()), "cannot be stored"),
        (lambda ctx: ctx.step(print, sep=map(str, "ab")), "an iterator can be read only once"),
        (lambda ctx: ctx.step(print, sep={"rows": [iter("ab")]}), "an iterator can be read only once"),
        (lambda ctx: ctx.step(print, sep={"a": 1}.values()), "cannot be copied"),
        (lambda ctx: ctx.step(threading.Event), "The result of Event cannot be stored"),
        (lambda ctx: ctx.step(lambda: 1), "a lambda or a partial hides them"),
        (lambda ctx: ctx.step(ship), "missing a required argument: 'order'"),
        (lambda ctx: ctx.call_agent(ship), "takes the name of an agent"),
        (lambda ctx: ship("lamp"), 'the tool "ship" outside a step'),
        (lambda ctx: ctx.step(ship, "lamp") and ctx.now(), 'never awaited its call of "ship"'),
        (lambda ctx: ctx.sleep("1 day"), "A wait is a timedelta or seconds"),
        (lambda ctx: ctx.wait_for("a b"), "A signal's name is"),
        (lambda ctx: httpx2.AsyncClient(trust_env=False).get("http://127.0.0.1:9"), "may use no network"),
        (lambda ctx: ctx.durable(len)("text"), "must be called in a thread"),
    ],
)
async def test_misuse_fails_the_job_with_its_cause(bench, make, said):
    @workflow
    async def wrong(ctx: Context):
        await make(ctx)

    assert said in (await bench.end(await bench.submit(wrong))).error_message


async def test_a_step_may_not_use_the_workflows_context(bench):
    @workflow
    async def nested(ctx: Context):
        async def outer():
            await ctx.step(str, 1)

        await ctx.step(outer)

    assert (await bench.end(await bench.submit(nested))).error_code == "inside_a_step"


async def test_a_sync_workflow_and_its_threads_are_let_go_while_it_waits(bench):
    calls, left = [], []

    def look_up(order: str) -> str:
        """Find an order."""
        calls.append(order)
        return order.upper()

    @workflow
    def threaded(ctx: Context):
        durable = ctx.durable(look_up)
        assert (durable.__name__, durable.__doc__) == ("look_up", "Find an order.")
        try:
            return [durable("a"), ctx.wait_for("go"), ctx.step(look_up, "b")]
        finally:
            left.append(1)

    job_id = await bench.submit(threaded)
    await until(lambda: left)
    assert ((await resume(bench, job_id)).output, calls) == (["A", None, "B"], ["a", "b"])


async def test_a_replay_sees_the_state_that_the_first_run_saw(bench):
    seen = []

    @workflow(initial_state={"notes": []})
    async def notes(ctx: Context):
        seen.append(ctx.state)
        seen.append(await ctx.update_state(lambda state: state["notes"].append("one")))
        await ctx.emit("noted", {"at": time.time()})
        await ctx.wait_for("go")
        return await ctx.update_state(done=True)

    job_id = await bench.submit(notes)
    await bench.reach(job_id, "waiting")
    await bench.rig.change(
        job_id,
        lambda tx, _: conversations.set_state(tx, tx.conversation(job_id), {"notes": ["mine"]}, version=1),
    )
    assert (await resume(bench, job_id)).output == {"notes": ["mine"], "done": True}
    assert seen == [{"notes": []}, {"notes": ["one"]}] * 2
    assert [event["type"] for event in bench.rig.events(job_id)].count("noted") == 1


async def test_a_fork_goes_on_from_a_step_and_the_same_call_keeps_its_idempotency_key(bench):
    calls, amounts = [], [1, 2, 3]

    @tool(idempotent=True)
    def refund(ctx: Context, cents: int):
        calls.append((cents, ctx.idempotency_key))

    @workflow
    async def refunds(ctx: Context):
        for cents in amounts:
            await ctx.step(refund, cents)

    async def fork(job_id):
        [key] = (key for key, step in bench.rig.steps(job_id).items() if step.input == {"cents": 2})
        source = bench.rig.job(job_id)
        plan = bench.rig.api.read_now(
            forks.plan, source, bench.rig.specs["refunds"], ForkRequest(from_step=key)
        )
        return (await bench.end((await bench.rig.api.write(lambda tx: forks.create(tx, plan, None))).id)).id

    source = (await bench.end(await bench.submit(refunds))).id
    amounts[2] = 4
    first = await fork(source)
    amounts[2] = 3
    await fork(first)
    _, two, three, *again = calls
    assert again == [two, (4, again[1][1]), two, three] and again[1][1].startswith(first)


async def test_a_cancel_stops_the_step_and_runs_nothing_while_the_workflow_unwinds(bench):
    log = []

    async def slow():
        log.append("began")
        try:
            await asyncio.sleep(60)
        finally:
            log.append("stopped")

    @workflow
    async def stubborn(ctx: Context):
        try:
            await ctx.step(slow)
        except BaseException:
            await ctx.step(log.append, "after")

    job_id = await bench.submit(stubborn)
    await until(lambda: log)
    await bench.rig.change(job_id, lifecycle.cancel)
    await asyncio.gather(*bench.runs)
    assert log == ["began", "stopped"]


@pytest.mark.parametrize("how", ["as_completed", "wait"])
async def test_branches_that_asyncio_keeps_in_a_set_get_their_own_values(bench, how):
    seen, ballast = [], []

    @workflow
    async def scattered(ctx: Context):
        async def branch(number):
            return number, await ctx.uuid()

        # A set's order follows from addresses, so no run may have those of the last.
        ballast.append(branches := [branch(number) for number in range(20)])
        if how == "as_completed":
            seen.append([await each for each in asyncio.as_completed(branches)])
        else:
            done, _ = await asyncio.wait(map(asyncio.create_task, branches))
            ballast.append(done)
            seen.append([each.result() for each in done])
        await ctx.wait_for("go")

    await resume(bench, await bench.submit(scattered))
    assert seen[0] == seen[1]


async def test_a_steps_end_shares_a_write_with_the_next_start_on_a_busy_loop(bench, monkeypatch):
    writes, record = [], runs.record
    monkeypatch.setattr(runs, "record", lambda tx, **given: writes.append(1) or record(tx, **given))
    monkeypatch.setattr("taskhand_workers.run.journal._LINGER_SECONDS", 0)
    monkeypatch.setattr(scheduler, "BETWEEN_STEPS_SECONDS", 60)

    @workflow
    async def ten(ctx: Context):
        for number in range(10):
            await ctx.step(str, number)

    await bench.run(ten)
    assert len(writes) == 11


@pytest.mark.parametrize("form", ["closure", "default", "method"])
async def test_functions_of_one_name_get_their_own_results_in_any_order(bench, form):
    rows = [{"name": name} for name in "abc"]

    async def branch(ctx, row):
        def closure() -> str:
            return row["name"]

        def default(row=row) -> str:
            return row["name"]

        return await ctx.step(
            {"closure": closure, "default": default, "method": Region(row["name"]).send}[form]
        )

    @workflow
    async def shuffled(ctx: Context):
        rows.reverse()
        found = await asyncio.gather(*(branch(ctx, row) for row in rows))
        await ctx.wait_for("go")
        return {row["name"]: name for row, name in zip(rows, found, strict=True)}

    assert (await resume(bench, await bench.submit(shuffled))).output == {name: name for name in "abc"}


@pytest.mark.parametrize("is_nested", [False, True])
async def test_objects_that_differ_only_in_private_cannot_change_places(bench, is_nested):
    names, sent = ["bob", "ada"], []

    @workflow
    async def swapped(ctx: Context):
        names.reverse()
        for name in names:
            senders = [Private(name, sent.append)]

            def nested(senders=senders) -> str:
                return senders[0].send()

            await ctx.step(nested if is_nested else senders[0].send)
            await ctx.wait_for("go")

    job = await resume(bench, await bench.submit(swapped))
    assert (job.error_code, "changed places" in job.error_message, sent) == ("replay_diverged", True, ["ada"])


async def test_private_values_may_differ_from_run_to_run(bench):
    runs, sent = [], []

    @workflow
    async def counted(ctx: Context):
        runs.append(1)
        ada, bob = (Private(name, sent.append, run=len(runs)) for name in ("ada", "bob"))
        before = [await ctx.step(one.send) for one in (ada, ada, bob)]
        await ctx.wait_for("go")
        return before + [await ctx.step(one.send) for one in (ada, ada, bob)]

    assert (await resume(bench, await bench.submit(counted))).output == sent == ["ada", "ada", "bob"] * 2


async def test_another_function_of_the_same_name_diverges(bench):
    senders = [Refunds, Region("eu")]

    @workflow
    async def edited(ctx: Context):
        await ctx.step(senders.pop().send)
        await ctx.wait_for("go")

    assert "another of that name" in (await resume(bench, await bench.submit(edited))).error_message


async def test_a_result_with_a_dataclass_beside_a_list_and_an_errors_number_come_back(bench):
    @dataclass
    class Line:
        cents: int

    def split() -> tuple[Line, list[int]]:
        return Line(1), [2]

    @workflow
    async def reader(ctx: Context):
        try:
            await ctx.step(open, "/no/such/file")
        except FileNotFoundError as error:
            return [error.errno, error.filename, await ctx.step(split) == (Line(1), [2])]

    assert await bench.run(reader) == [2, "/no/such/file", True]


class Lazy(BaseModel):
    rows: Iterable[int]


@pytest.mark.parametrize("hold", [lambda rows: SimpleNamespace(rows=rows), lambda rows: Lazy(rows=rows)])
async def test_knowing_a_step_does_not_use_up_the_iterators_that_it_holds(bench, hold):
    @workflow
    async def totals(ctx: Context):
        in_list, in_object = [iter([1, 2])], hold(iter([3, 4]))

        def total() -> list[int]:
            return [sum(in_list[0]), sum(in_object.rows)]

        return await ctx.step(total)

    assert await bench.run(totals) == [3, 7]


async def test_an_iterator_in_a_change_of_state_outlasts_another_writer(bench, monkeypatch):
    set_state, refused = conversations.set_state, []

    def refuse_once(*args, **kwargs):
        refused.append(True)
        return len(refused) > 1 and set_state(*args, **kwargs)

    monkeypatch.setattr(conversations, "set_state", refuse_once)

    @workflow
    async def numbers(ctx: Context):
        return await ctx.update_state(seen=map(int, "12"))

    assert await bench.run(numbers) == {"seen": [1, 2]} and len(refused) == 2
