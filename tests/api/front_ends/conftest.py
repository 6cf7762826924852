import json
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import Stack
from taskhand.testing import ScriptedModel

HERE = Path(__file__).parent
ADMIN = "admin-key-for-tests"


@pytest.fixture(scope="package")
def node():
    pytest.importorskip("ag_ui")
    if not (shutil.which("node") and (HERE / "node_modules/@ag-ui/client").is_dir()):
        pytest.skip("It needs Node, and `npm install --no-package-lock --prefix tests/api/front_ends`.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8", "bufsize": 1}
    with subprocess.Popen(["node", HERE / "page.mjs"], **pipes) as process:
        yield process
        process.kill()


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shared_stack(request, node):
    url = request.getfixturevalue("postgres_server").new_database() if request.param != "sqlite" else None
    with Stack(
        HERE / "config", ScriptedModel(), database_url=url, env={"TASKHAND_ADMIN_KEY": ADMIN}
    ) as stack:
        yield stack.start()
        for process in (stack.api, *stack.workers):
            assert "Traceback" not in process.log


@pytest.fixture
def stack(shared_stack):
    shared_stack.model.reset([])
    yield shared_stack
    shared_stack.model.verify()


@pytest.fixture
def page(stack, node):
    return Page(stack, node).open()


class Page:
    """After a run, it has its `events`, its HTTP or verifier `error`, and its `messages` and `state`."""

    def __init__(self, stack, node):
        self._stack, self._node = stack, node
        self.thread = str(uuid.uuid4())
        self.path = f"/v1/conversations/{self.thread}"

    def open(self, agent="assistant", key=ADMIN, messages=()):
        """Also a reload, which forgets all but the thread."""
        url, headers = f"{self._stack.url}/ag-ui/{agent}", {"Authorization": f"Bearer {key}"}
        self._order(
            open={"url": url, "headers": headers, "threadId": self.thread, "initialMessages": messages}
        )
        return self

    def token(self, agent="assistant"):
        return self._stack.post(f"{self.path}/tokens", {"agent": agent})["token"]

    def start(self, *add, state=None, **parameters):
        """Text or parts stand for a user's message."""
        messages = [one if isinstance(one, dict) else {"role": "user", "content": one} for one in add]
        self.events = []
        self._order(
            add=[{"id": str(uuid.uuid4())} | one for one in messages], state=state, parameters=parameters
        )
        return self

    def until(self, **fields):
        """Read up to an event with these fields, or with none to the end of the run."""
        while "end" not in (item := json.loads(self._node.stdout.readline())):
            self.events.append(item.get("event") or pytest.fail(item["complaint"]))
            if fields and fields.items() <= self.events[-1].items():
                return self
        assert not fields, (self.events, item)
        vars(self).update(item["end"])
        return self

    def run(self, *add, **more):
        return self.start(*add, **more).finish()

    def finish(self):
        assert self.until().error is None
        return self

    def refusal(self, *add, **more):
        error = self.start(*add, **more).until().error
        assert error.startswith("HTTP "), error
        return json.loads(error.partition(": ")[2])

    def drop(self):
        self._order(abort=True)
        return self.until()

    def resume(self, *payloads, **more):
        """`...` cancels an interrupt."""
        self.answers = [
            {"interruptId": interrupt["id"]}
            | ({"status": "cancelled"} if payload is ... else {"status": "resolved", "payload": payload})
            for interrupt, payload in zip(self.outcome["interrupts"], payloads, strict=True)
        ]
        return self.run(resume=self.answers, **more)

    @property
    def outcome(self):
        return self.events[-1]["outcome"]

    @property
    def shown(self):
        """Each message's text, and each of its calls."""
        return [
            line
            for message in self.messages
            for line in [
                message.get("content"),
                *("{name}({arguments})".format(**call["function"]) for call in message.get("toolCalls", ())),
            ]
            if line
        ]

    def custom(self, name):
        return [event["value"] for event in self.events if event.get("name") == name]

    def jobs(self):
        return self._stack.list("/v1/jobs", conversation_id=self.thread)

    def _order(self, **order):
        self._node.stdin.write(json.dumps(order) + "\n")
