"""MCP tools, against real servers built on the official SDK."""

import json
import os
import signal
import sys

import pytest

from harness import Process, Stack, eventually, free_port
from harness.docs import examples
from harness.process import DEAD_PROXY
from taskhand._launch.ports import is_listening
from taskhand.testing import ScriptedModel, call, say

pytest.importorskip("mcp", reason="the mcp extra is not installed")

SERVER = '''
    import os, sys
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("notes")

    @server.tool()
    def read_note(name: str) -> str:
        """Read a note."""
        if name == "missing":
            raise ValueError("no such note")
        return f"{name} from {os.getpid()}"

    @server.tool()
    def delete_note(name: str) -> str:
        """Delete a note."""
        return f"deleted {name}"

    @server.tool()
    def crash() -> str:
        """Die in the middle of a call."""
        with open("crashes", "a") as log:
            log.write("x")
        os._exit(1)

    if "MORE" in os.environ:
        from mcp.types import CallToolResult, ResourceLink, TextContent

        @server.tool(name="notes.delete")
        def delete_all(names: list[str]) -> list[str]:
            return names

        @server.tool()
        def count() -> CallToolResult:
            link = ResourceLink(type="resource_link", name="all", uri="file:///notes.csv")
            parts = [TextContent(type="text", text="Counted."), link]
            return CallToolResult(content=parts, structured_content={"notes": 3})

    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
    '''
MORE = f'[mcp.{{}}]\ncommand = ["{sys.executable}", "files_server.py"]\nenv.MORE = "1"\n{{}}\n'


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def stack(port):
    [toml], [agent] = examples("docs/write/tools.md", "toml"), examples("docs/write/tools.md", "markdown")
    config = {
        "taskhand.toml": toml.replace('"python"', f'"{sys.executable}"')
        + f'[mcp.web]\nurl = "http://127.0.0.1:{port}/mcp"\n'
        + MORE.format("more", 'approval = ["notes_delete"]')
        + MORE.format("typo", 'approval = ["notes_delet"]'),
        "agents/more.md": agent.replace("mcp:files", "mcp:more"),
        "agents/typo.md": agent.replace("mcp:files", "mcp:typo"),
        "agents/local.md": agent,
        "agents/remote.md": agent.replace("mcp:files", "mcp:web"),
        "files_server.py": SERVER,
    }
    with Stack(config, ScriptedModel(), env=DEAD_PROXY) as stack:
        yield stack.start()


def start(stack, agent, reply):
    stack.model.reset(lambda request: say(request.tool_results[0]) if request.tool_results else reply)
    return stack.submit(agent, "Go")


def test_a_stdio_servers_tools_are_journaled_steps(stack):
    job = stack.wait(start(stack, "local", call("read_note", name="plan")))
    assert job["output"].startswith("plan from ")
    assert stack.model.requests[0].tool_names == ["read_note", "delete_note", "crash"]
    step = stack.steps(job)[1]
    assert (step["kind"], step["name"], step["input"], step["output"]) == (
        "tool",
        "read_note",
        {"name": "plan"},
        job["output"],
    )


@pytest.mark.parametrize("arguments", [{"name": "missing"}, {"name": 3}])
def test_a_failure_or_a_bad_argument_goes_to_the_model(stack, arguments):
    job = stack.wait(start(stack, "local", call("read_note", **arguments)))
    assert job["output"].startswith("Error: ")
    assert stack.steps(job)[1]["status"] == "failed"


def test_an_mcp_tool_can_need_approval(stack):
    job = stack.wait(start(stack, "local", call("delete_note", name="plan")), "waiting")
    [approval] = stack.list("/v1/approvals", job_id=job["id"])
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True, "arguments": {"name": "draft"}})
    assert stack.wait(job)["output"].startswith("deleted draft")


def test_a_result_has_its_data_beside_its_text_and_links(stack):
    job = stack.wait(start(stack, "more", call("count")))
    assert json.loads(job["output"]) == {"text": "Counted.\n[all](file:///notes.csv)", "data": {"notes": 3}}


def test_approval_may_name_a_tool_as_it_is_offered(stack):
    job = stack.wait(start(stack, "more", call("notes_delete", names='["a", "b"]')), "waiting")
    [approval] = stack.list("/v1/approvals", job_id=job["id"])
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    assert stack.wait(job)["output"] == '["a","b"]'


def test_a_name_that_matches_no_tool_fails_the_job_before_any_call(stack):
    error = stack.wait(start(stack, "typo", call("notes_delete", names=[])), "failed")["error"]
    assert error["code"] == "invalid_config"
    assert '"notes_delet" in approval' in error["message"]
    assert 'Did you mean "notes.delete"?' in error["message"]
    assert not stack.model.requests


def test_a_stdio_server_that_died_is_started_again(stack):
    before = int(stack.wait(start(stack, "local", call("read_note", name="a")))["output"].split()[-1])
    os.kill(before, signal.SIGKILL)
    after = int(stack.wait(start(stack, "local", call("read_note", name="a")))["output"].split()[-1])
    assert after != before


def test_a_call_that_its_server_did_not_survive_is_unknown_and_not_repeated(stack):
    job = stack.wait(start(stack, "local", call("crash")))
    assert stack.steps(job)[1]["status"] == "unknown"
    assert (stack.config / "crashes").read_text() == "x"


def test_a_job_waits_for_an_http_server_and_reconnects_after_its_restart(stack, port):
    for _ in range(2):
        job = start(stack, "remote", call("read_note", name="a"))
        eventually(lambda job=job: 'MCP server "web"' in str(stack.job(job)["waiting_reason"]))
        with Process(port, program=(sys.executable, "files_server.py"), cwd=stack.config) as server:
            eventually(lambda: is_listening(port))
            assert stack.wait(job)["output"] == f"a from {server.pid}"
            server.kill()
