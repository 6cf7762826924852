"""Conversations while processes and Redis come and go."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from harness import Stack, eventually, write_files
from harness.problems import refused
from taskhand.testing import Gate, ScriptedModel, call, say


@pytest.fixture(scope="module")
def shared_stack():
    """In place of the package's: each test leaves it with one API and one worker."""
    with Stack(Path(__file__).parent / "config", ScriptedModel()) as stack:
        yield stack.start()


def test_with_redis_down_stored_events_and_cancels_still_arrive(stack, chat):
    gate, stuck = Gate(), Gate()
    stack.model.script = [say("Never").held(stuck), say("Half and half").chunked(1).held(gate, after=4)]
    other = stack.submit("clerk", "Stuck")
    stuck.wait()
    job = chat.submit("Go")
    with chat.stream(job) as early:
        early.until_text("Half")
        stack.redis.kill()
        with chat.socket() as late:
            late.until("step.started")
            gate.release()
            early.rest()
            late.until("job.succeeded")
    assert early.text == late.text == "Half and half"
    assert early.stored == late.stored == stack.events(job)
    stack.post(f"/v1/jobs/{other['id']}/cancel")
    eventually(lambda: stack.model.hang_ups == 1)
    stack.redis.start()
    stack.model.script = ["Back"]
    assert chat.run("Again")["output"] == "Back"


def test_a_stopping_api_ends_its_streams_and_cancels_nothing(stack, chat):
    gate = Gate()
    stack.model.script = [say("Half and half").chunked(1).held(gate, after=4)]
    job = chat.submit("Go")
    with chat.stream(job) as stream, chat.socket() as by_socket, ThreadPoolExecutor() as pool:
        stream.until_text("Half")
        waiting = pool.submit(chat.request, "POST", "actions/wait")
        action = by_socket.until("status")["job_id"]
        assert stack.api.terminate() == 0
        stream.rest()
        with pytest.raises(ConnectionClosed, match="1012"):
            by_socket.rest()
    assert action in refused(waiting.result(), 409, "server_stopping")
    assert "Traceback" not in stack.api.log
    stack.start_api()
    stack.wait_ready()
    with chat.stream(job, after=stream.stored[-1]["id"]) as resumed:
        resumed.until_text("Half")
        gate.release()
        resumed.rest()
    assert resumed.text == "Half and half"
    (stack.safe_dir / action).touch()
    assert stack.wait(action)["output"] == "done"


def test_an_approval_survives_a_restart_of_everything_and_an_orphan_can_be_cancelled(stack, chat):
    gate = Gate()
    stack.model.script = [
        call("refund", cents=500),
        say("Never").held(gate),
        call("count"),
        "Refunded",
        "Fine",
    ]
    job = chat.submit("Refund me")
    stack.wait(job, "waiting")
    orphan = stack.submit("clerk", "Go", conversation_id="orphan")
    gate.wait()
    stack.workers[-1].kill()
    assert stack.post(f"/v1/jobs/{orphan['id']}/cancel")["status"] == "cancelled"
    stack.api.kill()
    stack.redis.kill()

    # The new release has another state class, which the waiting job's tools must be given.
    source = (stack.config / "agents/clerk.py").read_text()
    edited = source.replace("    customer: str", '    mood: str = "calm"\n    customer: str')
    stack.redis.start()
    stack.start_api()
    worker = stack.start_worker(
        env={"TASKHAND_CONFIG": write_files(stack.folder / "new", {"agents/clerk.py": edited})}
    )
    stack.wait_ready()
    stack.post(f"/v1/approvals/{chat.approvals()[0]['id']}", {"approve": True})
    assert stack.wait(job)["output"] == "Refunded"
    assert stack.model.requests[-1].tool_results == ["refunded 500", "1"]
    assert chat.state == {"count": 1, "mood": "calm", "customer": "nobody"}
    assert stack.run("clerk", "Again", conversation_id="orphan")["output"] == "Fine"
    assert "Traceback" not in worker.log
