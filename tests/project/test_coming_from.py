"""The page "Coming from another framework", and those of its rows that no other test backs."""

import logging
import re

import pytest

import taskhand
from harness import write_files
from harness.docs import ROOT
from taskhand.testing import ScriptedModel


def test_every_row_names_a_test_that_exists():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    defined = set(re.findall(r"^(?:async )?def (test_\w+)", sources, re.MULTILINE))
    page = (ROOT / "docs/start/coming-from.md").read_text()
    rows = re.findall(r"^\| (?!There \|).*", page, re.MULTILINE)
    assert rows
    for row in rows:
        named = set(re.findall(r"`(test_\w+)`", row))
        assert named, row
        assert named - defined == set(), row


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an agent with this front matter, and gives the job and the model's requests."""
    monkeypatch.chdir(tmp_path)

    def run(keys, *replies, input="Hi", **more):
        write_files(tmp_path, {"config/agents/subject.md": f"---\n{keys}\n---\nYou help."})
        with ScriptedModel(replies) as model:
            for name, value in model.env.items():
                monkeypatch.setenv(name, value)
            return taskhand.run("subject", input, **more), model.requests

    return run


def test_the_chat_schema_and_extra_parameters_reach_the_model(run):
    keys = "input_schema: taskhand:ChatMessage\noutput_schema: taskhand:ChatMessage"
    job, [request] = run(f"{keys}\nmodel_api_parameters: {{seed: 7}}", {"chat_message": "Hello"})
    assert (request.user_text, request.body["seed"]) == ('{"chat_message":"Hi"}', 7)
    assert job.output == {"chat_message": "Hello"}


@pytest.mark.parametrize(
    ("mode", "native", "in_prompt"),
    [("default", ["web_search"], False), ("prompted_tools", [], True), ("no_tools", [], False)],
)
def test_tool_mode_offers_tools_natively_in_the_prompt_or_not_at_all(run, mode, native, in_prompt):
    _, [request] = run(f"tools: [web_search]\ntool_mode: {mode}", "Hello")
    assert (request.tool_names, "web_search" in request.system) == (native, in_prompt)


def test_verbosity_sets_how_much_an_agent_logs(run, caplog):
    def levels(verbosity):
        caplog.clear()
        run(f"verbosity_level: {verbosity}", "Hello")
        return {record.levelno for record in caplog.records if record.name.endswith("agents.subject")}

    assert levels(2) == {logging.DEBUG, logging.INFO}
    assert levels(0) == set()


def test_a_planner_has_its_role_and_remembers_by_default(run):
    keys = "strategy: plan\nrole: Cook\ngoal: Feed all\nbackstory: Raised at sea\nmax_iterations: 3"
    replies = ({"steps": [{"task": "Boil water"}]}, "Boiled", "Soup is served")
    job, requests = run(keys, *replies, input="Make soup", user="ada")
    assert (job.output, job.error, job.finished_at > job.started_at) == ("Soup is served", None, True)
    assert all(part in request.system for request in requests for part in ("Cook", "Feed all", "at sea"))
    assert requests[1].tool_names == ["remember", "recall"]

    _, [planning, *_] = run(keys, *replies, input="More soup", user="ada")
    assert "Soup is served" in planning.system
    assert "Boil water" in planning.system
