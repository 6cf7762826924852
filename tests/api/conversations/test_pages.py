"""The examples of the pages on jobs, conversations, streams and approvals, run as they are written."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from harness import Stack, clean_environment, eventually
from harness.docs import ROOT
from taskhand._core.schemas.jobs import JobRequest
from taskhand.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def script(request):
    if request.output_schema:
        return {"category": "billing", "urgency": "high", "summary": "Charged twice"}
    if request.user_text.startswith("Refund"):
        return request.tool_results[0] if request.round else call("refund", order_id="A-1001", cents=4900)
    return "Good morning"


@pytest.fixture(scope="module")
def examples():
    with Stack(ROOT / "config", ScriptedModel(script)) as stack:
        yield stack.start()


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / "docs/use" / page).read_text(), re.S | re.M)


def run(stack, block, **env):
    language, code = block
    program = "sh" if language == "sh" else sys.executable
    env = clean_environment({"TASKHAND_URL": stack.url, **env})
    return subprocess.check_output([program, "-c", code], env=env, text=True, timeout=90)


def test_jobs(examples):
    job, listed = (json.loads(run(examples, block)) for block in blocks("jobs.md"))
    assert (job["output"]["category"], listed["data"]) == ("billing", [job])
    page = (ROOT / "docs/use/jobs.md").read_text()
    assert [name for name in JobRequest.model_fields if f"`{name}`" not in page] == []


def test_conversations(examples):
    job, copy, state, action, token = (
        json.loads(run(examples, block)) for block in blocks("conversations.md")
    )
    assert job["output"] == copy["data"][-1]["content"] == "Good morning"
    assert (state["customer"], action) == ("Ada", {"result": "Ada Lovelace"})
    assert examples.get("/v1/conversations/ada/state", token=token["token"])["customer"] == "Ada Lovelace"


def test_streams(examples):
    by_sse, by_socket = (run(examples, block) for block in blocks("streams.md"))
    assert "event: text.delta" in by_sse
    assert "event: job.succeeded" in by_sse
    assert by_socket == "Good morning"


def test_approvals(examples):
    submit, pending, decide = (block for block in blocks("approvals.md") if block[0] == "sh")
    job = json.loads(run(examples, submit))
    (approval,) = eventually(lambda: json.loads(run(examples, pending))["data"])
    assert json.loads(run(examples, decide, APPROVAL_ID=approval["id"]))["decided_by"] == "anonymous"
    assert "Refunded $20.00" in examples.wait(job)["output"]
