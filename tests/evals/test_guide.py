"""docs/datasets/evals.md: its first command with no server, and the rest on one."""

import json
import re
import runpy
import shlex

import pytest
from click.testing import CliRunner

from harness import Process, write_files
from harness.docs import examples
from taskhand._cli import taskhand
from taskhand.testing import ScriptedModel, call, say

from .conftest import GUIDE_CONFIG

PAGE = "docs/datasets/evals.md"
QUESTIONS = "text,category\nWhere is the card?,card_arrival\nIt was taken.,lost_or_stolen_card\n"
COMMANDS = [
    shlex.split(line)
    for block in examples(PAGE, "console")
    for line in re.findall(r"\$ taskhand (.*)", block)
]


def answer(request):
    if "Review" in request.system:
        return say({"reason": "Fine.", "score": 1}).with_usage(1, 1)
    return say({"category": "card_arrival"}).with_usage(1, 1)


def test_with_no_server_it_reports_rejects_approvals_and_sets_the_exit_status(tmp_path):
    config = GUIDE_CONFIG | {
        "agents/guided.md": GUIDE_CONFIG["agents/guided.md"].replace("---\n", "---\ntools: [pay]\n", 1),
        "tools/pay.py": "from taskhand import tool\n@tool(approval=True)\ndef pay():\n    'Pay.'\n",
    }
    write_files(tmp_path / "config", config)
    (tmp_path / "questions.csv").write_text(QUESTIONS)

    def script(request):
        return call("pay") if "pay" in request.tool_names and not request.round else answer(request)

    with (
        ScriptedModel(script) as model,
        Process(*COMMANDS[0], "--min-score", "0.6", env=model.env, cwd=tmp_path) as command,
    ):
        assert command.wait() == 1, command.log
        assert "terse and guided scored the same on every row that both have finished." in command.log
        assert "guided scores 0.5, which is below --min-score 0.6." in command.log
        assert sum("Nobody is here" in "".join(one.tool_results) for one in model.requests) == 2


@pytest.fixture
def folder(stack, tmp_path, monkeypatch):
    stack.model.script = answer
    monkeypatch.chdir(tmp_path)
    for name in ("TASKHAND_URL", "TASKHAND_ADMIN_KEY"):
        monkeypatch.setenv(name, stack.env[name])
    (tmp_path / "questions.csv").write_text(QUESTIONS)
    return tmp_path


@pytest.mark.parametrize(("command", "score"), list(zip(COMMANDS[1:], [0.5, 0.75, 1, 0.5], strict=True)))
def test_the_other_commands_run(folder, command, score):
    result = CliRunner().invoke(taskhand, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    if "--json" in command:
        assert json.loads(result.stdout)["variants"][0]["score"] == score
    else:
        assert f"scores {score:.1%} on 2 rows" in result.stdout


def test_the_client_example_runs(folder, capsys):
    (folder / "example.py").write_text(examples(PAGE, "python")[-1])
    runpy.run_path("example.py")
    assert "terse and guided scored the same on every row that both have finished." in capsys.readouterr().out
