"""Redis, PostgreSQL and the API going away, around real processes."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis

from harness import PostgresServer, RedisServer, Stack, eventually
from harness.relay import Relay, is_commit
from taskhand._core.messaging import envelope
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand_workers.background.reaper import MESSAGE_GRACE_SECONDS, PASS_SECONDS

LEASE_SECONDS = 3
ENV = {"TASKHAND_LEASE_SECONDS": LEASE_SECONDS}
LIST = "taskhand:" + envelope.list_name("default", PRIORITIES["normal"])

# These are slow, and the races on both databases cover what differs.
only_postgres = pytest.mark.parametrize("shared_database_url", ["postgresql"], indirect=True, scope="module")


@pytest.fixture(scope="module")
def stack(stage, shared_database_url):
    """Its worker has two slots."""
    with (
        RedisServer(real=True) as redis,
        Stack(stage.config, stage.model, database_url=shared_database_url, redis=redis, env=ENV) as stack,
    ):
        stack.start_api()
        stack.start_worker(concurrency=2)
        stack.wait_ready()
        yield stack


def occupy(stack, stage, slots):
    plays = [stage.play("pay") for _ in range(slots)]
    for play in plays:
        play.hold_tool(0)
    jobs = [stack.submit("player", play.text) for play in plays]
    for play in plays:
        play.wait_for_tool(0)
    return dict(zip(plays, jobs, strict=True))


def check_undisturbed(stack, jobs):
    for play, job in jobs.items():
        ended = stack.wait(job)
        assert (ended["output"], ended["crashes"]) == ("paid", 0)
        assert (play.asked, len(play.effects(0))) == ([0, 1], 1)


@pytest.mark.parametrize(
    ("fault", "repair"), [("kill", "start"), ("stop", "start"), ("flush", "flush"), ("freeze", "thaw")]
)
def test_every_job_finishes_whatever_befalls_redis(stack, stage, fault, repair):
    running = occupy(stack, stage, 2)
    queued, meanwhile, afterwards = (stage.play("pay") for _ in range(3))
    jobs = running | {queued: stack.submit("player", queued.text)}
    getattr(stack.redis, fault)()
    try:
        began = time.monotonic()
        jobs[meanwhile] = stack.submit("player", meanwhile.text)
        assert time.monotonic() - began < 2
        if fault == "freeze":
            time.sleep(6)  # past every socket's time-out
        if fault != "flush":
            for play in running:
                play.release()
            check_undisturbed(stack, running)
    finally:
        getattr(stack.redis, repair)()
    for play in running:
        play.release()
    jobs[afterwards] = stack.submit("player", afterwards.text)
    check_undisturbed(stack, jobs)
    assert stack.api.alive
    assert stack.workers[0].alive


@only_postgres
def test_a_full_redis_is_reported_briefly_and_loses_no_job(stack, stage):
    def reported():
        metric = re.search(r"^taskhand_redis_up (.+)", stack.http.get("/metrics").text, re.MULTILINE)[1]
        return stack.get("/readyz")["redis"], float(metric)

    eventually(lambda: reported() == ("ok", 1))
    [worker], play = stack.workers, stage.play("pay")
    logged = len(worker.log)
    with Redis.from_url(stack.redis.url) as redis:
        redis.config_set("maxmemory", 1)
        try:
            eventually(lambda: reported() == ("full", 0))
            job = stack.submit("player", play.text)
            eventually(lambda: "Redis is full (command not allowed" in worker.log[logged:])
            meanwhile = worker.log[logged:]
        finally:
            redis.config_set("maxmemory", 0)
    assert ("Traceback" in meanwhile, "unclaimed" in meanwhile) == (False, False)
    assert stack.api.log.count("Redis is full") == 1
    check_undisturbed(stack, {play: job})
    eventually(lambda: reported() == ("ok", 1))


@only_postgres
def test_a_job_survives_an_api_killed_between_commit_and_send(stack, stage):
    play, swallowed = stage.play("pay"), []

    def swallow_doorbells(link, to_server, data):
        if to_server and b"LPUSH" in data:
            swallowed.append(data)
            return "swallow"
        return None

    with Relay(stack.redis.port) as relay:
        relay.rule = swallow_doorbells
        stack.api.kill()
        stack.start_api(env={"TASKHAND_REDIS_URL": relay.reroute(stack.redis.url)})
        stack.wait_ready()
        job = stack.submit("player", play.text)
        eventually(lambda: swallowed)
        stack.api.kill()
    stack.start_api()
    stack.wait_ready()
    check_undisturbed(stack, {play: job})


@only_postgres
def test_the_reaper_does_not_make_a_backlog_grow(stack, stage):
    running = occupy(stack, stage, 2)
    play = stage.play()
    with ThreadPoolExecutor(8) as clients:
        list(clients.map(stack.submit, ["player"] * 1000, [play.text] * 1000))
    with stack.redis.client() as redis:

        def stays_whole():
            eventually(lambda: redis.llen(LIST) >= 1000)
            time.sleep(MESSAGE_GRACE_SECONDS + 2 * PASS_SECONDS)
            assert redis.llen(LIST) == 1000

        stays_whole()
        redis.flushall()
        stays_whole()
    for held in running:
        held.release()
    check_undisturbed(stack, running)
    eventually(lambda: len(play.asked) >= 1000)
    eventually(lambda: not stack.list("/v1/jobs", status="running") + stack.list("/v1/jobs", status="queued"))
    assert len(play.asked) == 1000


@pytest.fixture(scope="module")
def on_postgres(stage):
    """Two workers, so that each could take the other for dead."""
    with (
        PostgresServer() as postgres,
        RedisServer(real=True) as redis,
        Stack(stage.config, stage.model, database_url=postgres.url, redis=redis, env=ENV) as stack,
    ):
        stack.postgres = postgres
        yield stack.start(workers=2)


@pytest.mark.parametrize("fault", ["stop", "kill"])
def test_workers_keep_their_results_while_postgresql_restarts(on_postgres, stage, fault):
    stack = on_postgres
    jobs = occupy(stack, stage, 4)
    asking = stage.play("pay")
    gate = asking.hold_model(0)
    jobs[asking] = stack.submit("player", asking.text)
    gate.wait()
    getattr(stack.postgres, fault)()
    try:
        for play in jobs:
            play.release()
        submitted = stack.http.post("/v1/jobs", json={"agent": "player", "input": "refused"})
        for response in (submitted, stack.http.get(f"/v1/jobs/{jobs[asking]['id']}")):
            assert (response.status_code, response.json()["code"]) == (503, "database_unavailable")
            assert int(response.headers["Retry-After"]) > 0
            assert "127.0.0.1" not in response.text  # any caller may get this
        assert stack.http.get("/readyz").status_code == 503
        eventually(lambda: "cannot be reached (connection failed" in stack.api.log)
        time.sleep(LEASE_SECONDS + 1)  # every lease runs out
        assert not asking.effects(0), "a tool ran before its start was recorded"
    finally:
        stack.postgres.start()
    check_undisturbed(stack, jobs)
    assert stack.run("player", stage.play().text)["output"] == "done"
    assert all(worker.alive for worker in stack.workers)


def test_a_worker_whose_every_commit_is_in_doubt_writes_each_thing_once(stage, postgres_server):
    losses = ["answer"]

    def lose_commits(link, to_server, data):
        """By turns a commit that happens unheard of, and one that never arrives."""
        if is_commit(link, to_server, data) and to_server == (losses[-1] == "request"):
            losses.append("answer" if to_server else "request")
            return "cut"
        return None

    def story(job):
        return [(event["id"], event["type"], event["data"].get("step")) for event in stack.events(job)]

    url = postgres_server.new_database()
    with Relay(postgres_server.port) as relay, Stack(stage.config, stage.model, database_url=url) as stack:
        stack.start_api()
        stack.start_worker(env={"TASKHAND_DATABASE_URL": relay.reroute(url)})
        stack.wait_ready()
        undisturbed = stack.run("player", stage.play("pay", "look").text)
        relay.rule = lose_commits
        relay.cut_all()  # on an old connection the statements are prepared, and their text is not sent
        play = stage.play("pay", "look")
        job = stack.run("player", play.text)
        assert len(losses) > 10
        assert (job["output"], job["usage"], job["crashes"]) == ("paid | seen", undisturbed["usage"], 0)
        assert story(job) == story(undisturbed)
        assert (play.asked, len(play.effects(0)), len(play.effects(1))) == ([0, 1, 2], 1, 1)
