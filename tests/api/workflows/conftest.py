import shutil
import uuid
from pathlib import Path

import pytest

from harness import Stack, eventually
from harness.docs import examples
from taskhand.testing import ScriptedModel

ENV = {
    "TASKHAND_ADMIN_KEY": "admin-key-for-tests",
    "TASKHAND_API_KEY": "admin-key-for-tests",
    "TASKHAND_WEBHOOK_SECRET": "whsec_" + "d29ya2Zsb3dz" * 3,
    "TASKHAND_ALLOW_PRIVATE_URLS": "true",
}


@pytest.fixture(scope="package")
def config(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("config"), tmp_path_factory.mktemp("flows") / "config")
    (folder / "agents/claims.py").write_text(examples("docs/write/workflows.md", "python")[0])
    return folder


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shared_stack(request, config):
    url = request.getfixturevalue("postgres_server").new_database() if request.param != "sqlite" else None
    with Stack(config, ScriptedModel(), database_url=url, env=ENV) as stack:
        yield stack.start()
        for process in (stack.api, *stack.workers):
            assert "Traceback" not in process.log


@pytest.fixture
def stack(shared_stack):
    shared_stack.model.reset([])
    yield shared_stack
    shared_stack.model.verify()


@pytest.fixture
def asked(stack):
    """Gives the question that holds a job up, once there is one."""
    return lambda job: eventually(lambda: stack.job(job)["question"])


@pytest.fixture
def say(stack):
    """Sends a message in one conversation, and waits for a question or the end. Gives the response."""

    def send(agent, input, key=None, **fields):
        body = {"agent": agent, "input": input, "conversation_id": send.conversation_id, **fields}
        headers = {"Idempotency-Key": send.conversation_id + key} if key else {}
        return stack.http.post("/v1/jobs?wait=60", json=body, headers=headers)

    send.conversation_id = str(uuid.uuid4())
    return send
