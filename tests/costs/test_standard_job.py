"""What the standard job costs, counted at the servers, so that a regression fails with no timed test."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PostgresServer, RedisServer, Stack, eventually
from taskhand.testing import ScriptedModel, call, http_error, say

# Three model calls and two tool calls, from the submission to the result, in the API and the worker.
COMMITS = 8
STATEMENTS = 10
REDIS_ROUND_TRIPS = 5

CONFIG = {
    "agents/adder.md": "---\ntools: [add]\nmax_steps: 200\n---\nAdd.",
    "tools/add.py": '''
        from taskhand import tool

        @tool
        def add(a: int, b: int) -> int:
            """Add."""
            return a + b
        ''',
}


def rounds(request):
    return call("add", a=1, b=2) if request.round < int(request.user_text) - 1 else say("Done.")


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer(log_statement="all") as server:
        yield server


@pytest.fixture(scope="module")
def stack(postgres):
    with RedisServer(real=True) as redis:
        env = {"TASKHAND_LEASE_SECONDS": "3600"}
        with Stack(
            CONFIG, ScriptedModel(rounds), database_url=postgres.new_database(), redis=redis, env=env
        ) as stack:
            yield stack.start()


def statements(log):
    return re.findall(r"LOG:  (?:statement|execute \S+): (.*?)(?=^\S|\Z)", log, re.DOTALL | re.MULTILINE)


def test_the_standard_job_keeps_to_its_statements_and_round_trips(stack, postgres):
    redis = stack.redis.client()

    def count():
        log, reads = len(postgres.log), redis.info("stats")["total_reads_processed"]
        assert stack.post("/v1/jobs?wait=60", {"agent": "adder", "input": "3"})["output"] == "Done."
        time.sleep(0.1)  # Flower's last event follows the result
        sent = [statement.strip() for statement in statements(postgres.log[log:])]
        commits = sum(statement == "COMMIT" or "AS passed" in statement for statement in sent)
        return commits, len(sent), redis.info("stats")["total_reads_processed"] - reads - 1

    # The least of many, since the reaper's pass or a slow moment adds to some.
    least = [min(counts) for counts in zip(*(count() for _ in range(30)), strict=True)]
    assert least[:2] == [COMMITS, STATEMENTS]
    assert 0 < least[2] <= REDIS_ROUND_TRIPS


def test_a_round_stores_no_more_in_a_long_job_than_in_a_short_one(stack, postgres):
    def bytes_per_round(count):
        job = stack.run("adder", str(count))
        assert job["status"] == "succeeded"
        size = "SELECT sum(pg_column_size(t.*)) FROM {} t WHERE job_id = %s"
        tables = ("step", "message", "event")
        return (
            sum(postgres.query(size.format(t), (job["id"],), stack.database_url)[0][0] for t in tables)
            / count
        )

    assert bytes_per_round(200) < bytes_per_round(20) * 1.1


def test_an_agents_prompt_is_not_stored_again_with_each_job(stack, postgres):
    job = stack.run("adder", "2")
    bodies = postgres.query("SELECT body FROM message WHERE job_id = %s", (job["id"],), stack.database_url)
    assert sorted(body["role"] for (body,) in bodies) == ["assistant", "assistant", "tool", "user"]
    sent = stack.get(f"/v1/jobs/{job['id']}/steps/round:1/model")["input"]["messages"]
    assert sent[0] == {"role": "system", "content": "Add."}


def test_a_resume_reads_its_journal_in_one_query(stack, postgres):
    stack.model.script = lambda request: http_error(401) if request.round == 49 else rounds(request)
    job = stack.run("adder", "50")
    stack.model.script = rounds
    log = len(postgres.log)
    stack.post(f"/v1/jobs/{job['id']}/retry")
    eventually(lambda: stack.job(job)["status"] == "succeeded")
    [journal] = [sent for sent in statements(postgres.log[log:]) if "FROM step" in sent]
    assert "FROM message" in journal


def test_repeats_of_a_request_spoil_no_commit(stack, postgres):
    log, key = len(postgres.log), {"Idempotency-Key": "again"}
    with ThreadPoolExecutor(10) as clients:
        ids = set(clients.map(lambda _: stack.submit("adder", "1", headers=key)["id"], range(30)))
    assert len(ids) == 1
    assert "duplicate key" not in postgres.log[log:]
