"""Too much work is left in the queue, or refused, and never dropped."""

import time

import pytest

from harness import Stack, eventually
from taskhand._core.messaging.envelope import list_name
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand.testing import ScriptedModel, call
from taskhand_workers.consumer.pool import MAX_LAG_SECONDS

MAX_BACKLOG = 12
CONFIG = {
    "agents/plain.md": "---\ntools: [hog]\n---\nAnswer.",
    "agents/unserved.md": "---\nqueue: elsewhere\n---\nAnswer.",
    "tools/hog.py": '''
        import time

        from taskhand import Context, tool

        @tool
        async def hog(ctx: Context) -> str:
            """Hold the worker's loop for as long as a file exists."""
            (ctx.safe_dir / "hogging").touch()
            while (ctx.safe_dir / "hogging").exists():
                time.sleep(0.02)
            return "done"
        ''',
}


@pytest.fixture(scope="module")
def stack():
    model = ScriptedModel(
        lambda request: call("hog") if request.messages[-1]["content"] == "hog" else "Done."
    )
    with Stack(CONFIG, model, env={"TASKHAND_MAX_BACKLOG": str(MAX_BACKLOG)}) as stack:
        stack.start_api()
        stack.start_worker(queues="default")
        stack.wait_ready()
        yield stack


def test_a_worker_whose_loop_lags_leaves_jobs_in_the_queue(stack):
    redis, queue = stack.redis.client(), "taskhand:" + list_name("default", PRIORITIES["normal"])
    jobs = [stack.submit("plain", "hog")]
    eventually((stack.safe_dir / "hogging").exists)
    jobs.append(stack.submit("plain", "first in line"))
    time.sleep(MAX_LAG_SECONDS + 1.5)
    jobs += [stack.submit("plain", "later") for _ in range(8)]
    time.sleep(0.5)
    eventually(lambda: redis.llen(queue) >= 7, timeout=10)  # a pop that was under way may take one
    (stack.safe_dir / "hogging").unlink()
    assert {stack.wait(job)["status"] for job in jobs} == {"succeeded"}


def test_a_backlog_past_its_limit_is_refused_until_there_is_room(stack):
    def submit():
        return stack.http.post("/v1/jobs", json={"agent": "unserved", "input": "Hello"})

    accepted = [eventually(lambda: submit().json().get("id")) for _ in range(MAX_BACKLOG)]
    refused = submit()
    assert (refused.status_code, refused.json()["code"]) == (429, "backlog_full")
    assert refused.headers["Retry-After"] == "1"
    assert len(stack.list("/v1/jobs", agent="unserved")) == MAX_BACKLOG
    stack.post(f"/v1/jobs/{accepted[0]}/cancel")
    eventually(lambda: submit().status_code == 202)
