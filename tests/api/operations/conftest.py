"""One stack with keys and a webhook secret, a second API process, and a receiver of webhooks."""

import itertools
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from click.testing import CliRunner
from standardwebhooks.webhooks import Webhook

from harness import Stack, eventually, free_port
from taskhand import TaskhandError
from taskhand._cli import taskhand
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand.testing import ScriptedModel, call, http_error, say

ADMIN_KEY = "ops-tests-admin-key-0123456789"
SECRET = "whsec_b3BzLXRlc3RzLXdlYmhvb2stc2VjcmV0"
CONFIG = {
    "taskhand.toml": """
        [models.default]
        model_name = "scripted"
        input_usd_per_million = 1.0
        output_usd_per_million = 2.0
    """,
    "agents/echo.md": "You repeat.",
    "agents/counted.md": "You repeat, for the metrics alone.",
    "agents/unserved.md": "---\nqueue: nowhere\n---\nNo worker serves you.",
    "agents/cashier.md": "---\ntools: [refund]\nmemory_enabled: true\n---\nYou refund.",
    "agents/manager.md": "---\ntools: [agent_call]\n---\nYou ask the cashier.",
    "agents/tidy.py": """
        from taskhand import workflow


        @workflow
        async def tidy() -> str:
            return "Tidied."
    """,
    "tools/refund.py": '''
        from taskhand import tool


        @tool(approval=True)
        def refund(cents: int) -> str:
            """Send money back."""
            return "Refunded."
    ''',
}
_numbers = itertools.count()


def answer(request):
    if "fail" in request.user_text:
        return http_error(400)
    if request.round == 0 and "refund" in request.tool_names:
        return call("refund", cents=500)
    if request.round == 0 and "agent_call" in request.tool_names:
        return call("agent_call", agent="cashier", input_text=request.user_text)
    return say(request.user_text).with_usage(100, 10)


@pytest.fixture(scope="package")
def stack():
    env = {
        "TASKHAND_ADMIN_KEY": ADMIN_KEY,
        "TASKHAND_WEBHOOK_SECRET": SECRET,
        "TASKHAND_ALLOW_PRIVATE_URLS": 1,
    }
    with Stack(CONFIG, ScriptedModel(answer), env=env) as stack:
        port = free_port()
        stack.other_url = f"http://127.0.0.1:{port}"
        stack.spawn("api", "--port", port, env={"TASKHAND_WEBHOOK_SECRET": None})
        stack.start_api()
        stack.start_worker(queues="default", concurrency=20)
        stack.wait_ready()
        eventually(lambda: stack.http.get(f"{stack.other_url}/readyz").is_success)
        yield stack


@pytest.fixture(scope="package")
def stranger(stack):
    """A client that sends no key of its own."""
    with httpx2.Client(base_url=stack.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="package")
def new_key(stack):
    def create(*scopes, agents=None):
        key = stack.post("/v1/keys", {"name": f"key-{next(_numbers)}", "scopes": scopes, "agents": agents})
        return key | {"headers": {"Authorization": f"Bearer {key['key']}"}}

    return create


@pytest.fixture
def cli(stack, monkeypatch):
    monkeypatch.chdir(stack.folder)
    for name in ("TASKHAND_URL", "TASKHAND_ADMIN_KEY"):
        monkeypatch.setenv(name, stack.env[name])

    def run(*args, fails=False):
        result = CliRunner().invoke(taskhand, args)
        if not isinstance(result.exception, TaskhandError | SystemExit | None):
            raise result.exception
        assert bool(result.exit_code) == fails, (result.output, result.exception)
        return result.exception.message if fails else result.stdout

    return run


@pytest.fixture
def settings(database_url):
    settings = Settings(database_url=database_url, webhook_secret=SECRET, allow_private_urls=True)
    migrate(settings)
    return settings


@pytest.fixture
async def store(settings):
    """On an empty database of each kind, with no other process."""
    store = Store(settings, lambda outbox: None)
    yield store
    await store.close()


class Receiver(ThreadingHTTPServer):
    """Keeps what the Standard Webhooks library verifies, and answers with `statuses` and then 204."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.statuses = []
        self.messages = []
        self.paths = defaultdict(int)

    def wait(self, count=1):
        eventually(lambda: len(self.messages) >= count)
        return self.messages


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.paths[self.path] += 1
        body = self.rfile.read(int(self.headers["Content-Length"]))
        message = Webhook(SECRET).verify(body, dict(self.headers))
        self.server.last_request = dict(self.headers), body
        self.server.messages.append(message | {"id": self.headers["webhook-id"]})
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
