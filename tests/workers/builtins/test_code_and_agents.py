import asyncio
import re

import pytest

from harness.docs import ROOT
from taskhand.errors import InvalidInputError, ToolError
from taskhand_workers.builtins import BUILTIN_TOOLS
from taskhand_workers.sandbox import launch, limits
from taskhand_workers.sandbox.blocks import extract_code
from taskhand_workers.sandbox.interpreter import Interpreter

DOCS = ROOT / "docs/write"
confined = pytest.mark.skipif(launch.find_confinement() is None, reason="this machine cannot confine code")


@confined
async def test_python_interpreter_gives_what_was_printed_and_the_last_value(call):
    assert await call("python_interpreter", code="print('a')\n6 * 7") == "a\n42"
    with pytest.raises(ToolError, match="os is not authorized"):
        await call("python_interpreter", code="import os")


@confined
async def test_shell_run_shares_the_folder_of_the_file_tools(call):
    await call("filesystem_write_text", path="d/in.txt", content="tea")
    result = await call("shell_run", command="tr a-z A-Z < in.txt | tee ../out.txt", cwd="d")
    assert result == {"exit_code": 0, "stdout": "TEA", "stderr": "", "timed_out": False}
    assert await call("filesystem_read_text", path="out.txt") == "TEA"
    with pytest.raises(InvalidInputError, match="timeout_seconds"):
        await call("shell_run", command="true", timeout_seconds=10_000)


@confined
async def test_code_and_commands_wait_for_a_free_slot(call, monkeypatch):
    monkeypatch.setattr(limits, "TOOL_PROCESSES", limits.Slots(1))
    async with limits.TOOL_PROCESSES.one():
        python = asyncio.create_task(call("python_interpreter", code="2"))
        shell = asyncio.create_task(call("shell_run", command="echo 2"))
        assert not (await asyncio.wait([python, shell], timeout=0.5))[0]
    assert (await python, (await shell)["stdout"]) == ("2", "2\n")


async def test_agent_call_passes_a_text_or_a_file(call, ctx):
    async def call_agent(agent, input=None, *, input_file=None, encoding=None, files=None):
        return agent, input, input_file

    ctx.call_agent = call_agent
    assert await call("agent_call", agent="a", input_text="hi", input_file="") == ("a", "hi", None)
    for own, expected in (("cases/1/mail.txt", "cases/1/b.txt"), ("mail.txt", "b.txt"), (None, "b.txt")):
        ctx.input_file = own
        assert await call("agent_call", agent="a", input_file="{base_directory}/b.txt") == (
            "a",
            None,
            expected,
        )
    for arguments in ({}, {"input_text": "hi", "input_file": "f"}):
        with pytest.raises(ToolError, match="exactly one"):
            await call("agent_call", agent="a", **arguments)


def test_the_manual_lists_each_tool_and_whether_it_is_idempotent():
    rows = re.findall(r"^\| `(\w+)\(.*\| (yes|no) \|$", (DOCS / "builtin-tools.md").read_text(), re.MULTILINE)
    listed = {name: answer == "yes" for name, answer in rows}
    assert listed == {name: tool.spec.idempotent for name, tool in BUILTIN_TOOLS.items()}


@confined
async def test_the_manuals_block_gives_the_answer_that_it_states():
    async with Interpreter() as python:
        result = await python.run(extract_code((DOCS / "builtin-tools.md").read_text()), clock=0)
    assert (result.printed, result.answer) == ("3 prices\n", {"median": 12})
