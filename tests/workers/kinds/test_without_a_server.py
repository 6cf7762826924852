"""`taskhand run` and `taskhand.run`."""

import asyncio
import json
import subprocess
import sys
import textwrap

import pytest

import taskhand
from harness import clean_environment, write_files
from taskhand.testing import ScriptedModel, call, http_error
from taskhand_workers.sandbox import limits
from taskhand_workers.strategies import notebook

from .scripts import RUN_CODE_ANYWHERE, calls, python, who

CHAIN = """\
    ---
    name: Word counter
    model:
      provider: openai-compatible
      base_url: BASE_URL
      api_key_env: NO_SUCH_KEY
      model_name: small
      temperature: 0.2
      max_tokens: 99
    tools: ["text.count", "agent.call"]
    schemas:
      Count: counting:Count
    chain:
      - id: count
        kind: text
        prompt_section: step:count
      - id: report
        kind: structured
        prompt_section: step:report
        output_schema: Count
    output:
      format: json
      file: out/count.json
    ---
    # System Prompt
    {! _tone.md !}

    ##\tSTEP:count\x20\x20
    Count the words.

    ## step:report
    Report.
"""
FOLDER = {
    "my/agents/_tone.md": "Be exact.",
    "my/agents/child.md": "---\nname: Child\n---\n## Instructions\nRepeat.",
    "my/tools/text.count/tool.json": json.dumps(
        {"name": "text.count", "impl": {"kind": "python", "module": "counting", "function": "count"}}
    ),
    "counting.py": '''
        from pydantic import BaseModel

        class Count(BaseModel):
            words: int

        def count(text: str) -> int:
            """Count words."""
            return len(text.split())
    ''',
    "files/in/a.txt": "one two three",
    "files/in/b.txt": "beside it",
}


@pytest.fixture
def model():
    with ScriptedModel([]) as model:
        yield model


@pytest.fixture
def run(model, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (model.env | RUN_CODE_ANYWHERE).items():
        monkeypatch.setenv(name, value)
    return lambda *given, **more: taskhand.run(*given, config=config, **more)


def command(folder, model, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "taskhand", "run", *arguments],
        cwd=folder,
        env=clean_environment(model.env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_a_chain_saved_on_windows_runs_from_the_command_line(model, tmp_path):
    chain = textwrap.dedent(CHAIN).replace("BASE_URL", model.base_url).replace("\n", "\r\n")
    write_files(tmp_path, FOLDER | {"my/agents/counter.md": chain.encode("utf-8-sig")})
    both = call("text_count", text="a b c") + call(
        "agent_call", agent="child", input_file="{base_directory}/b.txt"
    )
    model.reset([both, lambda request: request.user_text, "Three", 'So: {"words": 3}'])
    folders = ("--agents-dir", "my/agents", "--tools-dir", "my/tools", "--safe-dir", "files")
    ran = command(
        tmp_path,
        model,
        "--agent",
        "counter",
        "--input",
        "files/in/a.txt",
        *folders,
        "--tool",
        "filesystem.read_text",
    )
    assert (ran.returncode, ran.stdout) == (0, '{\n  "words": 3\n}\n'), ran.stderr
    assert json.loads((tmp_path / "files/out/count.json").read_text()) == {"words": 3}
    first, child, second, last = model.requests
    assert first.system.startswith("Be exact.") and first.system.endswith("Count the words.")
    assert (first.user_text, second.tool_results) == ("one two three", ["3", "beside it"])
    assert first.tool_names == ["text_count", "agent_call", "filesystem_read_text"]
    assert (last.model, last.body["temperature"], last.body["max_tokens"]) == ("small", 0.2, 99)
    assert child.model != "small"


def test_a_failure_exits_with_1_and_says_why(model, config, tmp_path):
    model.reset(["one", http_error(401, "Wrong key")])
    ran = command(tmp_path, model, "chained", "Go", "--config", config)
    assert (ran.returncode, ran.stdout, "Wrong key" in ran.stderr) == (1, "", True)


def test_children_and_their_approvals_need_no_server(run, model, tmp_path):
    (tmp_path / "safe").mkdir()
    model.reset([calls("payer", ["Pay"]), call("wire", amount=2), "paid", "Done"])
    job = run("caller", "Go", approve=lambda tool, arguments: arguments == {"amount": 2})
    assert (job.output, model.requests[2].tool_results) == ("Done", ["sent 2"])


def test_the_built_in_tools_work_inside_a_job(run, model):
    steps = [
        (call("filesystem_write_text", path="d/note.txt", content="a"), "d/note.txt"),
        (call("filesystem_append_text", path="d/note.txt", content="b"), "d/note.txt"),
        (call("filesystem_find_closest_file", directory="d", name="notes"), "d/note.txt"),
        (call("filesystem_read_text", path="d/note.txt"), "ab"),
        (call("filesystem_delete_file", path="d/note.txt"), "Deleted d/note.txt."),
        (call("filesystem_list_files", directory="d"), "[]"),
        (call("python_interpreter", code="6 * 7"), "42"),
    ]
    model.reset([*(reply for reply, _ in steps), "Done"])
    run("plain", "Go", tools=[reply.calls[0][0] for reply, _ in steps])
    assert model.requests[-1].tool_results == [result for _, result in steps]


def test_code_agents_take_turns_when_interpreters_are_scarce(run, model, monkeypatch):
    monkeypatch.setattr(limits, "INTERPRETERS", limits.Slots(1))
    monkeypatch.setattr(notebook, "LONGEST_IN_PLACE_SECONDS", 0.01)
    holding = most = 0

    async def script(request):
        nonlocal holding, most
        if who(request) == "open_caller":
            return " ".join(request.tool_results) if request.round else calls("coder", "abc")
        if request.user_text.startswith("Observation"):
            holding += 1
            most = max(most, holding)
            await asyncio.sleep(0.5)
            holding -= 1
            return python("final_answer(mine)")
        return python(f"mine = {request.user_text!r}")

    model.reset(script)
    assert run("open_caller", "Go").output == "a b c"
    assert (model.calls, most) == (8, 1)


@pytest.mark.parametrize(
    ("agent", "env", "named"),
    [
        ("greeter", {}, "TASKHAND_MODEL"),
        ("greetr", {}, 'Did you mean "greeter"?'),
        ("greeter", {"TASKHAND_MODEL": "any", "OPENAI_BASE_URL": "127.0.0.1/v1"}, "OPENAI_BASE_URL"),
    ],
)
def test_a_first_mistake_gets_one_line(tmp_path, agent, env, named):
    write_files(tmp_path, {"config/agents/greeter.md": "Greet."})
    command = [sys.executable, "-m", "taskhand", "run", agent, "Hello"]
    done = subprocess.run(command, cwd=tmp_path, env=clean_environment(env), capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert named in line
