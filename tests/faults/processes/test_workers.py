"""Workers that die, freeze, drain and change, as real processes on a real Redis."""

import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime

import pytest

from faults.stage import agent_file
from harness import RedisServer, Stack, eventually
from taskhand._core.messaging import envelope
from taskhand._core.messaging.notices import Doorbell
from taskhand._store.db.tables.jobs import PRIORITIES

LEASE_SECONDS = 3

# These start many processes, and nothing in them depends on the database.
only_postgres = pytest.mark.parametrize("shared_database_url", ["postgresql"], indirect=True, scope="module")


@pytest.fixture(scope="module")
def fleet(stage, shared_database_url):
    env = {"TASKHAND_LEASE_SECONDS": LEASE_SECONDS}
    with (
        RedisServer(real=True) as redis,
        Stack(stage.config, stage.model, database_url=shared_database_url, redis=redis, env=env) as stack,
    ):
        yield stack.start()


@pytest.fixture
def stack(fleet):
    """With exactly one worker, `stack.worker`, so that a test knows where its jobs are."""
    alive = [worker for worker in fleet.workers if worker.alive]
    for worker in alive[1:]:
        worker.terminate()
    fleet.worker = alive[0] if alive else another_worker(fleet)
    return fleet


def another_worker(stack, **env):
    worker = stack.start_worker(env=env)
    worker.wait_for(r"Worker \S+ has")
    return worker


def statuses(stack, job):
    return [step["status"] for step in stack.steps(job)]


def starts(stack, job):
    return [event for event in stack.events(job) if event["type"] == "job.started"]


def hold_everywhere(stack, stage):
    """Three jobs, held in a model call, in a tool that is not idempotent, and in one that is."""
    asking, paying, looking = plays = stage.play("pay"), stage.play("pay"), stage.play("pay", "look")
    gate = asking.hold_model(1)
    paying.hold_tool(0)
    looking.hold_tool(1)
    jobs = [stack.submit("player", play.text) for play in plays]
    gate.wait()
    paying.wait_for_tool(0)
    looking.wait_for_tool(1)
    return plays, jobs


def check_recovery(stack, plays, jobs):
    asking, paying, looking = plays
    ended = [stack.wait(job, "succeeded") for job in jobs]
    assert (asking.asked, paying.asked, looking.asked) == ([0, 1, 1], [0, 1], [0, 1, 2])
    assert [len(play.effects(0)) for play in plays] == [1, 1, 1]
    assert ended[0]["output"] == "paid"
    assert statuses(stack, jobs[1]) == ["succeeded", "unknown", "succeeded"]
    assert ended[1]["output"].startswith("Outcome unknown")
    assert ended[2]["output"] == "paid | seen"
    first_key, second_key = looking.effects(1)
    assert first_key == second_key
    assert stack.get(f"/v1/conversations/{jobs[2]['conversation_id']}/state") == {"looks": 1}
    assert [event["type"] for event in stack.events(jobs[2])].count("looked") == 1


def test_a_killed_workers_jobs_go_on_elsewhere_within_the_lease_and_five_seconds(stack, stage):
    plays, jobs = hold_everywhere(stack, stage)
    another_worker(stack)
    stack.worker.kill()
    killed_at = time.time()
    for play in plays:
        play.release()
    check_recovery(stack, plays, jobs)
    for job in jobs:
        resumed_at = datetime.fromisoformat(starts(stack, job)[1]["created_at"]).timestamp()
        assert resumed_at - killed_at <= LEASE_SECONDS + 5


@contextmanager
def outside_transactions(stack):
    """On SQLite, a process that froze with the file's one lock would stop all the others."""
    if stack.database_url.startswith("postgresql"):
        yield
        return
    with closing(sqlite3.connect(stack.database_url.removeprefix("sqlite:///"), timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def test_a_worker_frozen_past_its_lease_writes_nothing_more(stack, stage):
    plays, jobs = hold_everywhere(stack, stage)
    heir = another_worker(stack)
    with outside_transactions(stack):
        stack.worker.freeze()
    for play in plays:
        play.release()
    check_recovery(stack, plays, jobs)
    before = [(stack.job(job), stack.steps(job), stack.events(job)) for job in jobs]

    stack.worker.thaw()
    eventually(lambda: stack.worker.log.count("so this run stops") >= len(jobs))
    assert [(stack.job(job), stack.steps(job), stack.events(job)) for job in jobs] == before
    check_recovery(stack, plays, jobs)
    heir.terminate()
    assert stack.run("player", stage.play().text)["status"] == "succeeded"


def test_a_rolling_deploy_repeats_no_call(stack, stage):
    plays, jobs = hold_everywhere(stack, stage)
    stack.worker.terminate(wait=False)
    stack.worker.wait_for("Draining")
    late = stack.submit("player", stage.play().text)
    for play in plays:
        play.release()
    assert stack.worker.wait() == 0
    # The first was in its last step. The others are handed back with no lease to wait for.
    assert [stack.job(job)["status"] for job in (*jobs, late)] == ["succeeded", "queued", "queued", "queued"]
    assert not starts(stack, late)

    another_worker(stack, TASKHAND_GRACE_SECONDS=0.5)
    ended = [stack.wait(job, "succeeded") for job in (*jobs, late)]
    assert [job["output"] for job in ended] == ["paid", "paid", "paid | seen", "done"]
    assert [job["crashes"] for job in ended] == [0, 0, 0, 0]
    assert [play.asked for play in plays] == [[0, 1], [0, 1], [0, 1, 2]]
    assert [len(play.effects(0)) for play in plays] + [len(plays[2].effects(1))] == [1, 1, 1, 1]

    # Steps that outlast the grace period are taken up as after a crash.
    plays, jobs = hold_everywhere(stack, stage)
    assert stack.workers[-1].terminate() == 0
    assert [stack.job(job)["status"] for job in jobs] == ["queued"] * 3
    for play in plays:
        play.release()
    another_worker(stack)
    check_recovery(stack, plays, jobs)


def test_a_message_delivered_again_changes_nothing(stack, stage):
    play = stage.play("pay")
    play.hold_tool(0)
    job = stack.submit("player", play.text)

    def deliver_again():
        bell = Doorbell(job["id"], "player", "default", PRIORITIES["normal"], time.time())
        message = envelope.celery_message(bell)
        with stack.redis.client() as redis:
            redis.lpush("taskhand:" + envelope.list_name(bell.queue, bell.priority), message, message)
        stack.run("player", stage.play().text)  # it is behind them on the list

    play.wait_for_tool(0)
    deliver_again()
    play.release()
    assert stack.wait(job)["output"] == "paid"
    deliver_again()
    assert (play.asked, len(play.effects(0)), len(starts(stack, job))) == ([0, 1], 1, 1)


@pytest.mark.parametrize("fields", [{}, {"conversation_id": "shared", "if_busy": "interrupt"}])
def test_one_idempotency_key_from_twenty_clients_makes_one_job(stack, stage, fields):
    play = stage.play("pay")

    def submit(_):
        return stack.submit("player", play.text, headers={"Idempotency-Key": play.text}, **fields)["id"]

    with ThreadPoolExecutor(20) as clients:
        (job_id,) = set(clients.map(submit, range(20)))
    assert stack.wait(job_id)["output"] == "paid"
    assert [job["input"] for job in stack.list("/v1/jobs")].count(play.text) == 1
    assert len(play.effects(0)) == 1


def test_a_tool_that_hangs_hits_its_timeout(stack, stage):
    plays = [stage.play(tool) for tool in ("hang_sync", "hang_async", "hang_idempotent")]
    for play in plays:
        play.hold_tool(0)
    jobs = [stack.submit("player", play.text) for play in plays]
    for job, play, status in zip(jobs, plays, ("unknown", "unknown", "failed"), strict=True):
        assert "timed out" in stack.wait(job, "succeeded")["output"]
        step = stack.steps(job)[1]
        assert (step["status"], step["error"]["code"]) == (status, "timeout")
        play.release()


def test_sync_tools_that_block_stall_no_other_job_and_cost_no_lease(stack, stage):
    plays = [stage.play("grind") for _ in range(50)]  # more than the threads of a default executor
    for play in plays:
        play.hold_tool(0)
    jobs = [stack.submit("player", play.text) for play in plays]
    for play in plays:
        play.wait_for_tool(0)
    seen_at = stack.list("/v1/workers")
    assert stack.run("player", stage.play("grind").text)["output"] == "ground"
    eventually(lambda: stack.list("/v1/workers") != seen_at)
    for play in plays:
        play.release()
    assert {(job["output"], job["crashes"]) for job in map(stack.wait, jobs)} == {("ground", 0)}


@only_postgres
def test_jobs_finish_as_they_began_when_their_agent_is_edited(stack, stage):
    keeping, missing = plays = stage.play("pay", "pay"), stage.play("pay", "grind")
    for play in plays:
        play.hold_tool(0)
    jobs = [stack.submit("player", play.text) for play in plays]
    for play in plays:
        play.wait_for_tool(0)

    edited = stage.write_config("edited", {"agents/player.md": agent_file("Edited.", "pay", model="other")})
    tools = edited / "tools/stage_tools.py"
    tools.write_text(tools.read_text().replace("@tool\ndef grind", "def grind"))
    new_worker = another_worker(stack, TASKHAND_CONFIG=edited)
    stack.worker.terminate(wait=False)
    stack.worker.wait_for("Draining")
    for play in plays:
        play.release()
    assert stack.wait(jobs[0])["output"] == "paid | paid"
    assert {(r.system, r.model, len(r.tool_names)) for r in keeping.requests} == {
        ("Follow the play.", "scripted", len(keeping.requests[0].tool_names))
    }
    later = stage.play()
    stack.run("player", later.text)
    assert [(r.system, r.model, r.tool_names) for r in later.requests] == [("Edited.", "other", ["pay"])]

    # The other job needs a tool that the new worker lacks, and waits for one that has it.
    waiting = eventually(lambda: (job := stack.job(jobs[1]))["waiting_on"] == "code" and job)
    assert 'tool "grind"' in waiting["waiting_reason"]
    new_worker.terminate(wait=False)
    another_worker(stack)
    assert stack.wait(jobs[1])["output"] == "paid | ground"
    assert missing.asked == [0, 1, 2]
    assert new_worker.wait() == 0


@only_postgres
@pytest.mark.timeout(400)
def test_a_job_that_kills_its_worker_fails_and_its_neighbours_succeed(stack, stage):
    killer, neighbours = stage.play("poison"), [stage.play("look") for _ in range(3)]
    for play in (killer, *neighbours):
        play.hold_tool(0)
    culprit, *others = [stack.submit("player", play.text) for play in (killer, *neighbours)]
    for play in (killer, *neighbours):
        play.wait_for_tool(0)
    killer.release()
    assert stack.worker.wait() == -signal.SIGKILL
    killer.hold_tool(0)
    stack.worker = stack.start_worker(env={"TASKHAND_LEASE_SECONDS": 2})
    for play in (killer, *neighbours):  # so that it takes them along again, in the process that they share
        play.wait_for_tool(0, 2)
    killer.release()
    killer.wait_for_tool(0, 3)
    for play in neighbours:
        play.release()
    eventually(lambda: all(stack.job(job)["finished_at"] for job in (culprit, *others)))
    assert stack.worker.alive and {stack.job(job)["crashes"] for job in (culprit, *others)} == {1}
    error = stack.job(culprit)["error"]
    assert (
        error["code"] == "worker_crashed" and '"poison"' in error["message"] and "SIGKILL" in error["message"]
    )
    assert [stack.job(job)["output"] for job in others] == ["seen"] * 3
