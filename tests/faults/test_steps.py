"""Fine points of tool calls and of commits, on an engine in this process."""

import asyncio
import gc
import threading
import time
from dataclasses import replace
from functools import partial

import pytest

from faults.rig import until
from harness.relay import Relay, is_commit
from taskhand._core.schemas.jobs import ForkRequest, RetryRequest
from taskhand._store.jobs import forks, lifecycle, recovery, retries, runs, submission
from taskhand._store.records import inbox
from taskhand._store.records.agents import fleet
from taskhand.errors import UnavailableError
from taskhand.testing import call, http_error
from taskhand_workers import kinds
from taskhand_workers.base.interruptions import LeaseLost
from taskhand_workers.models import outages
from taskhand_workers.run import run as run_module
from taskhand_workers.run.journal import Journal
from taskhand_workers.steps import tool as tool_step

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def perform(rig, play):
    engine = await rig.worker()
    job_id = await rig.submit(play.text)
    await rig.deliver(engine)
    return rig.job(job_id), rig.steps(job_id)


@only_sqlite
async def test_whatever_a_tool_raises_fails_its_step_alone(rig, stage):
    job, steps = await perform(
        rig, stage.play([("misbehave", {"how": h}) for h in ("exit", "base", "cancel")])
    )
    assert (job.status, job.crashes) == ("succeeded", 0)
    assert [step.status for step in steps.values() if step.kind == "tool"] == ["failed"] * 3


@only_sqlite
async def test_a_result_that_cannot_be_stored_is_not_told_as_a_call_without_effect(rig, stage):
    job, steps = await perform(rig, stage.play(("misbehave", {"how": "deep"})))
    assert steps["round:0/tool:0"].error["code"] == "invalid_result"
    assert "ran to its end" in job.output


@only_sqlite
async def test_an_ended_run_is_freed_without_a_collection(rig, stage):
    gc.collect()
    gc.disable()
    try:
        job, _ = await perform(rig, stage.play("pay"))
        await asyncio.sleep(0.05)
        runs_kept = [each.job.id for each in gc.get_objects() if type(each) is run_module.Run]
    finally:
        gc.enable()
    assert job.output == "paid"
    assert job.id not in runs_kept


@only_sqlite
async def test_a_tool_may_wait_for_a_child_inside_a_task_group(rig, stage):
    job, _ = await perform(rig, stage.play(("delegate_in_group", {"play": stage.play("pay").text})))
    assert (job.output, job.crashes) == ("paid", 0)


@only_sqlite
@pytest.mark.parametrize("first", [("hang_async", {}), ("misbehave", {"how": "unsure"})])
async def test_a_call_whose_outcome_is_unknown_needs_approval_to_be_made_again(rig, stage, first):
    again = (first[0], first[1] | {"label": "same"})
    (stage.folder / "hold-same").touch()
    job, steps = await perform(rig, stage.play(again, again))
    assert steps["round:0/tool:0"].status == "unknown"
    assert (job.waiting_on, "round:1/tool:0" in steps) == ("approval", False)


async def test_a_worker_frozen_between_a_tools_commit_and_its_call_does_not_make_it(rig, stage, monkeypatch):
    engine, play = await rig.worker(lease_seconds=1), stage.play("pay")
    job_id = await rig.submit(play.text)
    flush, frozen = Journal.flush, threading.Event()
    renew = fleet.renew
    monkeypatch.setattr(fleet, "renew", lambda *args: (frozen.is_set() and time.sleep(2)) or renew(*args))

    async def freeze_after(journal):
        await flush(journal)
        if "round:0/tool:0" in journal.steps and not frozen.is_set():
            frozen.set()
            await asyncio.sleep(1)
            await rig.change(job_id, partial(recovery.rescue, epoch=1))
            rig.bells.rung.clear()

    monkeypatch.setattr(Journal, "flush", freeze_after)
    await rig.deliver(engine)
    assert frozen.is_set()
    assert not play.effects(0)


@only_sqlite
async def test_a_worker_frozen_between_a_model_steps_commit_and_its_call_pays_nothing(
    rig, stage, monkeypatch
):
    engine, play = await rig.worker(), stage.play()
    job_id, commit = await rig.submit(play.text), Journal.commit

    async def lose_the_job_after(journal, entry):
        result = await commit(journal, entry)
        await rig.change(job_id, lifecycle.cancel)
        return result

    monkeypatch.setattr(Journal, "commit", lose_the_job_after)
    monkeypatch.setattr(engine.host.lease, "held_since", lambda moment: False)
    await rig.deliver(engine)
    assert (list(rig.steps(job_id)), play.asked) == (["round:0/model"], [])


@only_sqlite
async def test_fallbacks_that_fail_slowly_in_turn_do_not_hold_a_job_for_ever(rig, stage, monkeypatch):
    engine, play = await rig.worker(model_retry_seconds=0), stage.play()
    [first] = engine.host.endpoints(rig.specs["player"], rig.project.agents["player"])
    monkeypatch.setattr(
        engine.host, "endpoints", lambda *_: [replace(first, model_name=name) for name in "abc"]
    )
    monkeypatch.setattr(outages, "DOWN_SECONDS", 0)  # each is forgiven by the time that the next has failed
    play.upsets[0] = [http_error(503)] * 10
    job_id = await rig.submit(play.text)
    await rig.deliver(engine)
    assert (rig.job(job_id).status, [request.model for request in play.requests]) == ("failed", list("abc"))


@only_sqlite
async def test_an_approval_predicate_that_blocks_stalls_nothing_and_a_person_is_asked(
    rig, stage, monkeypatch
):
    engine, play, loop = await rig.worker(), stage.play("refund"), threading.current_thread()
    answered = threading.Event()
    rig.callback(answered.set)
    monkeypatch.setattr(tool_step, "PREDICATE_SECONDS", 0.05)
    tools = rig.project.agents["player"].tools

    def never_answers(arguments):
        return threading.current_thread() is not loop and not answered.wait()

    monkeypatch.setitem(tools, "refund", replace(tools["refund"], needs_approval=never_answers))
    job_id = await rig.submit(play.text)
    await rig.deliver(engine)
    assert (rig.job(job_id).waiting_on, play.effects(0)) == ("approval", [])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_waiting_for_the_database_does_not_count_towards_the_timeout(rig, stage):
    engine, play, back = await rig.worker(), stage.play("pay"), threading.Event()
    rig.callback(back.set)
    await rig.submit(stage.play("pay").text)
    await rig.deliver(engine)  # so that the next job pays for no import
    play.hold_tool(0)
    job_id = await rig.submit(play.text, timeout_seconds=2)
    running = asyncio.create_task(rig.deliver(engine))
    await until(lambda: play.effects(0))
    engine.host.store.write(lambda _: back.wait())
    play.release()
    await asyncio.sleep(2.1)
    back.set()
    await running
    assert (rig.job(job_id).error_code, rig.job(job_id).output) == (None, "paid")


async def test_every_commit_of_a_run_that_has_lost_its_job_is_refused(rig):
    job_id = await rig.submit()
    claim = await rig.api.write(partial(runs.claim, job_id=job_id, worker_id="zombie"), job_id=job_id)
    journal = Journal(rig.api, claim, None)
    await rig.change(job_id, lifecycle.cancel)
    refusals = await asyncio.gather(*(journal.flush() for _ in range(5)), return_exceptions=True)
    assert [type(refusal) for refusal in refusals] == [LeaseLost] * 5


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_the_api_never_repeats_writes_whose_commit_is_in_doubt(rig, postgres_server):
    job_id, answers, gathered = await rig.submit(), [], threading.Event()

    def lose_second_answer(link, to_server, data):
        if is_commit(link, to_server, data) and not to_server:
            answers.append(data)
            return "cut" if len(answers) == 2 else None
        return None

    with Relay(postgres_server.port) as relay:
        relay.rule = lose_second_answer
        store, busy = rig.store(database_url=relay.reroute(rig.settings.database_url)), threading.Event()
        first = store.write(lambda tx: busy.set() or gathered.wait(), job_id=job_id)
        await until(busy.is_set)
        group = [store.write(lambda tx: inbox.steer(tx, tx.job(job_id), "Hi"), job_id=job_id) for _ in "ab"]
        gathered.set()
        _, *results = await asyncio.gather(first, *group, return_exceptions=True)
    assert [type(result) for result in results] == [UnavailableError] * 2
    assert rig.job(job_id).unread == 2


@only_sqlite
async def test_an_outage_that_reaches_the_runner_does_not_fail_the_job(rig, stage, monkeypatch):
    async def away(run):
        raise UnavailableError("The database cannot be reached.", code="database_unavailable")

    monkeypatch.setitem(kinds.PERFORM, "tools", away)
    job, _ = await perform(rig, stage.play())
    assert (job.status, job.waiting_on) == ("queued", "retry")


@only_sqlite
async def test_a_job_whose_tool_no_worker_has_fails_and_says_so(rig, stage, monkeypatch):
    engine, play = await rig.worker(), stage.play("pay")
    monkeypatch.setattr(run_module, "MISSING_CODE_SECONDS", 0)
    monkeypatch.setattr(tool_step, "_find", lambda run, name: asyncio.sleep(0))
    job_id = await rig.submit(play.text)
    await rig.deliver(engine)
    assert rig.job(job_id).error_code == "missing_code"
    assert 'tool "pay"' in rig.job(job_id).error_message


async def test_only_crashes_in_which_a_suspect_ran_alone_count_against_it(rig):
    job_id = await rig.submit()

    async def crash(*, alone):
        epoch = await rig.claim(job_id)
        if alone:
            await rig.change(job_id, runs.isolate)
        await rig.change(job_id, partial(recovery.rescue, epoch=epoch))

    for _ in range(2 * recovery.MAX_STRIKES):
        await crash(alone=False)
    for _ in range(recovery.MAX_STRIKES - recovery.SUSPECT_STRIKES):
        assert rig.job(job_id).status == "queued"
        await crash(alone=True)
    assert rig.job(job_id).error_code == "worker_crashed"


async def test_the_limits_that_a_retry_raises_reach_the_children_that_it_continues(rig):
    job_id, child = await rig.submit(), rig.new_job(timeout_seconds=1)
    await rig.change(job_id, partial(submission.spawn, key="child", new=child))
    await rig.change(job_id, partial(lifecycle.fail, code="timeout", message="Too slow."))
    await rig.change(job_id, partial(retries.retry, limits=RetryRequest(max_steps=50, timeout_seconds=90)))
    again = rig.job(child.id)
    assert (again.status, again.max_steps, again.timeout_seconds) == ("queued", 50, 90)


@only_sqlite
async def test_a_round_of_large_results_is_written_one_result_at_a_time(rig, stage, monkeypatch):
    engine, sizes = await rig.worker(), []
    write = engine.host.store.write
    monkeypatch.setattr(
        engine.host.store, "write", lambda *a, **k: sizes.append(k.get("size", 0)) or write(*a, **k)
    )
    job_id = await rig.submit(stage.play([("flood", {"characters": 500_000})] * 4).text)
    await rig.deliver(engine)
    assert rig.job(job_id).status == "succeeded"
    assert [size // 500_000 for size in sizes if size >= 500_000] == [1] * 4


@only_sqlite
async def test_neither_a_crash_nor_waiting_as_a_suspect_counts_as_running_time(rig, stage):
    engine = await rig.worker()
    job_id = await rig.submit(stage.play().text, timeout_seconds=30)

    def crash_after_an_hour(tx, job):
        job.claimed_at -= 3600
        recovery.rescue(tx, job, job.epoch)

    for _ in range(3):
        await rig.claim(job_id)
        await rig.change(job_id, crash_after_an_hour)
    await rig.deliver(engine)
    job = rig.job(job_id)
    assert job.status == "succeeded" and 0 < job.run_seconds < 30


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("cents", "waiting_on"), [(5, "approval"), (6, None)])
async def test_spelling_out_a_default_does_not_make_an_unknown_call_new(rig, stage, cents, waiting_on):
    unsure = {"label": "the same", "how": "unsure"}
    play = stage.play(("misbehave", unsure), ("misbehave", unsure | {"cents": cents}))
    engine = await rig.worker()
    job_id = await rig.submit(play.text)
    await rig.deliver(engine)
    assert rig.job(job_id).waiting_on == waiting_on


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_fork_that_spells_out_a_default_keeps_the_key(rig, stage):
    engine, play = await rig.worker(), stage.play("look")
    job_id = await rig.submit(play.text)
    await rig.deliver(engine)
    play.upsets[0] = [call("look", label=play.label(0), times=1)]
    request = ForkRequest(from_step="round:0/model")
    plan = rig.api.read_now(forks.plan, rig.job(job_id), rig.specs["player"], request)
    await rig.api.write(partial(forks.create, plan=plan, key_name=None))
    await rig.deliver(engine)
    assert play.effects(0) == [f"{job_id}/round:0/tool:0"] * 2
