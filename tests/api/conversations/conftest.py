import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from harness import Process, Stack, eventually, free_port
from harness.streams import open_socket, open_stream
from harness.waiting import PATIENCE_SECONDS
from taskhand.testing import ScriptedModel

CONFIG = Path(__file__).parent / "config"
ENV = {"TASKHAND_ADMIN_KEY": "admin-key-for-tests", "TASKHAND_CORS_ORIGINS": "https://shop.example"}

# `taskhand`, with two long waits made short.
_IMPATIENT = """
from taskhand_api.http import responses
from taskhand_api.live import hub
hub.HEARTBEAT_SECONDS, responses.SLOW_CLIENT_SECONDS = 1, 1
from taskhand._cli import main
main()
"""


class Chat:
    """One conversation of a stack."""

    def __init__(self, stack):
        self.stack, self.id = stack, str(uuid.uuid4())
        self.path = f"/v1/conversations/{self.id}"

    def submit(self, input, agent="clerk", **fields):
        return self.stack.submit(agent, input, conversation_id=self.id, **fields)

    def run(self, input, agent="clerk", **fields):
        return self.stack.wait(self.submit(input, agent, **fields), "succeeded")

    def request(self, method, tail, body=None, **params):
        return self.stack.http.request(method, f"{self.path}/{tail}", json=body, params=params)

    def stream(self, job=None, *, http=None, **options):
        path = self.path if job is None else f"/v1/jobs/{job['id']}"
        return open_stream(http or self.stack.http, f"{path}/events", **options)

    def socket(self, query="agent=clerk", *, http=None):
        return open_socket(http or self.stack.http, f"{self.path}/ws?{query}")

    def approvals(self, count=1):
        """The pending ones, once there are that many."""

        def pending():
            found = self.stack.list("/v1/approvals", conversation_id=self.id, limit=2)
            return len(found) == count and sorted(found, key=lambda approval: approval["step"])

        return eventually(pending)

    @property
    def contents(self):
        return [message["content"] for message in self.stack.list(f"{self.path}/messages")]

    @property
    def state(self):
        return self.stack.get(f"{self.path}/state")

    @property
    def events(self):
        return self.stack.list(f"{self.path}/events")


@contextmanager
def _second_api(stack):
    port = free_port()
    program = [sys.executable, "-c", _IMPATIENT]
    with (
        Process("api", "--port", port, env=stack.env, program=program) as stack.other_api,
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers=stack.http.headers, timeout=PATIENCE_SECONDS
        ) as http,
    ):
        yield http


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shared_stack(request):
    url = request.getfixturevalue("postgres_server").new_database() if request.param != "sqlite" else None
    with (
        Stack(CONFIG, ScriptedModel(), database_url=url, env=ENV) as stack,
        _second_api(stack) as stack.other,
    ):
        stack.start(workers=2)
        eventually(lambda: stack.other.get("/readyz").json().get("redis") == "ok")
        yield stack
        for process in (stack.api, stack.other_api, *stack.workers):
            # One test breaks a provider, whose traceback belongs in the log.
            assert process.log.count("Traceback") == process.log.count('context provider "note" failed.')


@pytest.fixture
def stack(shared_stack):
    """Two workers and two APIs with a key; `other` is a client of the second. The model echoes by default."""
    shared_stack.model.reset(lambda request: f"re {request.user_text}")
    yield shared_stack
    shared_stack.model.verify()


@pytest.fixture
def chat(stack):
    return Chat(stack)
