"""One stack for all the client's tests: the example agents, and a clerk whose tool leaves a trace."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from harness import Stack, write_files
from harness.docs import ROOT
from taskhand import Client, TaskhandError
from taskhand._cli import taskhand
from taskhand.testing import ScriptedModel

KEY = "client-tests-admin-key-0123456789"
EXTRA = {
    "agents/clerk.md": """
        ---
        tools: [stamp]
        max_steps: 2
        ---
        You stamp letters.
    """,
    "tools/stamp.py": '''
        from pathlib import Path

        from taskhand import tool


        @tool(idempotent=True)
        def stamp(path: str) -> str:
            """Add a line to a file."""
            with Path(path).open("a") as file:
                file.write("stamped\\n")
            return "Stamped."
    ''',
}


class ShopHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(self.server.pages.get(self.path, "").encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def shop():
    """A web site on another origin than the API's, which serves its `pages`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ShopHandler) as site:
        site.url = f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture(scope="package")
def stack(tmp_path_factory, shop):
    config = tmp_path_factory.mktemp("client") / "config"
    shutil.copytree(ROOT / "config", config)
    env = {"TASKHAND_ADMIN_KEY": KEY, "TASKHAND_LEASE_SECONDS": 3, "TASKHAND_CORS_ORIGINS": shop.url}
    env |= {"TASKHAND_WEBHOOK_SECRET": "whsec_" + "a" * 32, "TASKHAND_ALLOW_PRIVATE_URLS": 1}
    with Stack(write_files(config, EXTRA), ScriptedModel(), env=env) as stack:
        yield stack.start()


@pytest.fixture
def model(stack):
    stack.model.reset()
    yield stack.model
    stack.model.verify()


@pytest.fixture
def settings(stack, monkeypatch):
    monkeypatch.chdir(stack.config.parent)
    monkeypatch.setenv("TASKHAND_URL", stack.url)
    monkeypatch.setenv("TASKHAND_API_KEY", KEY)


@pytest.fixture
def client(settings):
    with Client() as client:
        yield client


@pytest.fixture
def cli(settings):
    """Runs a command in this process, with colour left on so that an escape would show."""

    def run(*args, stdin="", fails=False):
        result = CliRunner().invoke(taskhand, [str(arg) for arg in args], input=stdin, color=True)
        if not isinstance(result.exception, TaskhandError | SystemExit | None):
            raise result.exception
        assert bool(result.exit_code) == fails, (result.output, result.exception)
        result.error = getattr(result.exception, "message", "")
        return result

    return run
