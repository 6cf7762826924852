"""Many jobs at once on real Redis and PostgreSQL, and what Flower shows of them."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import RedisServer, Stack, eventually
from taskhand.testing import Gate, ScriptedModel, call, http_error, say

CONFIG = {
    "agents/adder.md": "---\ntools: [double]\n---\nPRIVATE instructions.",
    "tools/maths.py": '''
        from taskhand import tool

        @tool(idempotent=True)
        def double(number: int) -> int:
            """Double a number."""
            return 2 * number
    ''',
}


def submit_all(stack, inputs):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda text: stack.submit("adder", text), inputs))


def doubling(request):
    if request.round == 0:
        return call("double", number=int(request.user_text.split()[-1])).delayed(0.05)
    return f"PRIVATE {request.tool_results[0]}"


class TestTwoWorkersAndFlower:
    @pytest.fixture(scope="class")
    @staticmethod
    def stack(postgres_server):
        with (
            RedisServer(real=True) as redis,
            Stack(CONFIG, ScriptedModel(), database_url=postgres_server.new_database(), redis=redis) as stack,
        ):
            stack.start_flower()
            stack.start(workers=2)
            # Flower hears nothing until it has subscribed, which its first heartbeats prove.
            eventually(lambda: len(stack.flower_http.get("/api/workers?status=1").json()) == 2)
            yield stack

    @staticmethod
    def task(stack, job, state):
        def find():
            tasks = stack.flower_http.get("/api/tasks", params={"state": state}).json().values()
            return next((task for task in tasks if job["id"] in task["args"] + task["kwargs"]), None)

        return eventually(find, interval=0.2)

    def test_500_jobs_succeed_on_both_workers_and_flower_counts_them_and_a_failure(self, stack):
        stack.model.script = doubling
        jobs = [stack.wait(job) for job in submit_all(stack, [f"PRIVATE {n}" for n in range(500)])]
        assert [job["output"] for job in jobs] == [f"PRIVATE {2 * n}" for n in range(500)]
        assert stack.model.calls == 1000
        shares = Counter(job["worker"] for job in jobs)
        assert len(shares) == 2
        assert min(shares.values()) >= 50, shares

        stack.model.script = [http_error(401, "PRIVATE words that the server quotes")]
        failed = stack.run("adder", "PRIVATE failure")
        assert failed["error"]["code"] in self.task(stack, failed, "FAILURE")["exception"]

        def counted():
            tasks = stack.flower_http.get("/api/tasks")
            assert Counter(task["state"] for task in tasks.json().values()) == {"SUCCESS": 500, "FAILURE": 1}
            return tasks.text

        assert "PRIVATE" not in eventually(counted, interval=0.5)
        metrics = stack.flower_http.get("/metrics").text
        succeeded = re.findall(r'^flower_events_total\{.*type="task-succeeded".*\} (\S+)', metrics, re.M)
        assert sum(map(float, succeeded)) == 500
        assert 'le="3600.0"' in metrics

    def test_flower_shows_the_agent_the_job_and_the_true_run_time(self, stack):
        stack.model.script = [say("Slowly.").delayed(1)]
        task = self.task(stack, stack.run("adder", "Take your time."), "SUCCESS")
        assert "adder" in task["name"] + task["args"]
        assert task["runtime"] >= 1

    def test_terminate_in_flower_cancels_the_job(self, stack):
        gate = Gate()
        stack.model.reset([say("Never heard.").held(gate)])
        job = stack.submit("adder", "Wait.")
        gate.wait()
        task = self.task(stack, job, "STARTED")
        assert stack.flower_http.post(f"/api/task/revoke/{task['uuid']}?terminate=true").is_success
        stack.wait(job, "cancelled")
        self.task(stack, job, "REVOKED")
        eventually(lambda: stack.model.hang_ups == 1)

    def test_a_killed_workers_task_shows_as_lost(self, stack):
        gate = Gate()
        stack.model.reset([say("Never heard.").held(gate)])
        job = stack.submit("adder", "Wait.")
        gate.wait()
        self.task(stack, job, "STARTED")
        for worker in stack.workers:
            worker.kill()
        self.task(stack, job, "LOST")
        assert stack.flower.terminate() == 0


def test_one_worker_holds_1000_jobs_on_at_most_10_connections(postgres_server):
    gate = Gate()
    model = ScriptedModel(lambda request: say(request.user_text).held(gate), record=False)
    database_url = postgres_server.new_database()
    # A role of its own tells the worker's connections from the API's.
    role = f"worker_{database_url.rpartition('/')[2]}"
    postgres_server.query(f"CREATE ROLE {role} LOGIN SUPERUSER")
    connections = []

    def watching(fact):
        count = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s"
        connections.append(postgres_server.query(count, [role])[0][0])
        return fact

    with Stack(CONFIG, model, database_url=database_url) as stack, ThreadPoolExecutor(1) as background:
        stack.start_api()
        stack.start_worker(env={"TASKHAND_DATABASE_URL": database_url.replace("taskhand@", f"{role}@")})
        stack.wait_ready()
        submitting = background.submit(submit_all, stack, [str(n) for n in range(1000)])
        eventually(lambda: watching(gate.arrived == 1000), interval=0.2)
        assert len(stack.list("/v1/jobs", status="running", limit=100)) == 1000
        gate.release()
        eventually(lambda: watching(not stack.get("/v1/jobs", status="running", limit=1)["data"]))
        outputs = {job["id"]: job["output"] for job in stack.list("/v1/jobs", status="succeeded", limit=100)}
        assert [outputs[job["id"]] for job in submitting.result()] == [str(n) for n in range(1000)]
        assert model.calls == 1000
    assert 1 <= max(connections) <= 10
