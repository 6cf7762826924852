"""`taskhand demo`, the first thing that anyone runs."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from harness import Process, clean_environment, free_port, write_files
from harness.docs import ROOT
from harness.process import DEAD_PROXY, descendants, survivors
from taskhand import Client
from taskhand._launch.stand_in import answer
from taskhand.testing import Request, ScriptedModel, http_error


def demo(folder, *args, env=None):
    return Process("demo", "--port", free_port(), "--flower-port", free_port(), *args, cwd=folder, env=env)


def paste_curl(process):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    line = process.wait_for(r"(?m)^  (.*curl .*)\n")[1]
    return json.loads(subprocess.check_output(line, shell=True, env=clean_environment()))


def test_in_an_empty_folder_on_a_bare_machine_it_shows_results_and_keeps_serving(tmp_path):
    with demo(tmp_path, env={"PATH": str(tmp_path), **DEAD_PROXY}) as process:
        process.wait_for("Still serving")
        for expected in (
            "a scripted stand-in answers",
            "OPENAI_API_KEY",
            "Ollama",
            "The answer is 300.",
            "26.21875746 mi",
            '"category":"billing","urgency":"high"',
            "is in transit",
            "Would a voucher help? → true",
            "Your voucher is SORRY-500-",
            "5 of 5 jobs succeeded",
            "(login admin:",
        ):
            assert expected in process.log
        assert "WARNING" not in process.log
        with Client(re.search(r"Dashboard +(\S+)", process.log)[1]) as client:
            assert "not a model" in client.run("assistant", "Write me a poem.").output
        assert paste_curl(process)["output"]["category"] == "delivery"

        family = descendants(process.pid)
        process.signal(signal.SIGINT)
        assert process.wait() == 0
        assert not survivors(family)
    assert list(tmp_path.iterdir()) == []


def test_it_uses_the_configured_model_and_key_but_never_the_configured_servers(tmp_path):
    shutil.copytree(ROOT / "config", tmp_path / "config")
    with ScriptedModel(answer) as model:
        settings = model.env | {
            "TASKHAND_MODEL": "my-own-model",
            "TASKHAND_ADMIN_KEY": "my-own-admin-key",
            "TASKHAND_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/production",
            "TASKHAND_REDIS_URL": f"redis://127.0.0.1:{free_port()}",
        }
        write_files(tmp_path, {".env": "".join(f"{name}={value}\n" for name, value in settings.items())})
        with demo(tmp_path) as process:
            process.wait_for("5 of 5 jobs succeeded")
            assert paste_curl(process)["status"] == "succeeded"
            assert process.terminate() == 0
    assert {request.model for request in model.requests} == {"my-own-model"}
    assert "stand-in" not in process.log
    assert "my-own-admin-key" not in process.log


def test_a_model_that_refuses_fails_the_demo_with_its_reason(tmp_path):
    with (
        ScriptedModel(lambda _: http_error(401)) as model,
        demo(tmp_path, "--exit", env=model.env) as process,
    ):
        assert process.wait() == 1
    assert "0 of 5 jobs succeeded" in process.log
    assert "OPENAI_API_KEY" in process.log


def test_a_model_without_its_key_is_an_error_and_not_the_stand_in(tmp_path):
    with demo(tmp_path, "--exit", env={"TASKHAND_MODEL": "gpt-5-mini"}) as process:
        assert process.wait() == 1
    assert process.log == 'error: The model "gpt-5-mini" at api.openai.com needs a key. Set OPENAI_API_KEY.\n'


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("what's 17 times 23?", [("calculate", {"expression": "17 * 23"})]),
        ("2+2", [("calculate", {"expression": "2+2"})]),
        ("Convert -40 °F to Celsius", [("convert_units", {"value": -40, "from_unit": "f", "to_unit": "c"})]),
        ("The time in New York?", [("current_time", {"zone": "America/New_York"})]),
        ("I have 3 cats.", []),
    ],
)
def test_the_stand_in_calls_the_tool_that_fits(text, calls):
    tools = [{"function": {"name": name}} for name in ("calculate", "convert_units", "current_time")]
    reply = answer(Request("chat", {"messages": [{"role": "user", "content": text}], "tools": tools}, {}))
    assert [(name, json.loads(arguments)) for name, arguments in reply.calls] == calls
