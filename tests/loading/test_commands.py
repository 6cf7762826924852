import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from taskhand import ToolError
from taskhand._cli import taskhand
from taskhand._core.settings import Settings, load_settings
from taskhand._loading import example_config, load_project


def run(*arguments):
    return CliRunner().invoke(taskhand, arguments, catch_exceptions=False)


def test_init_writes_a_folder_that_checks_clean():
    assert run("init", "shop").exit_code == 0
    command = [sys.executable, "-m", "taskhand", "check", "--strict"]
    checked = subprocess.run(command, cwd="shop", capture_output=True, text=True)
    assert checked.returncode == 0, checked
    assert checked.stdout.endswith("agents loaded, 0 errors, 0 warnings\n")


def test_init_writes_fresh_private_secrets():
    run("init")
    run("init", "other")
    ours, theirs = (
        dict(line.split("=", 1) for line in Path(file).read_text().splitlines() if line[:1].isalpha())
        for file in (".env", "other/.env")
    )
    assert {
        "POSTGRES_PASSWORD",
        "TASKHAND_SECRETS_KEY",
        "REDIS_PASSWORD",
        "TASKHAND_FLOWER_AUTH",
        "TASKHAND_WEBHOOK_SECRET",
    } < set(ours)
    assert not set(ours.values()) & set(theirs.values())
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    assert load_settings().admin_key == ours["TASKHAND_ADMIN_KEY"]


def test_init_keeps_what_is_there():
    Path("config/agents").mkdir(parents=True)
    Path("config/agents/triage.md").write_text("Mine.")
    assert "wrote .env" in run("init").output
    secrets = Path(".env").read_text()
    assert "wrote" not in run("init").output
    assert Path(".env").read_text() == secrets
    assert [file.read_text() for file in Path("config").rglob("*.*")] == ["Mine."]


def test_check_fails_on_errors_and_on_warnings_only_if_strict(load):
    load({"agents/a.md": "Help."})
    Path(".env").write_text("TASKHAND_ADMINKEY=x")
    assert (
        '.env:1: warning: TASKHAND_ADMINKEY is not a setting. Did you mean "TASKHAND_ADMIN_KEY"?'
        in run("check").output
    )
    assert (run("check").exit_code, run("check", "--strict").exit_code) == (0, 1)
    load({"agents/b.md": "---\nmax_steps: 0\n---"})
    result = run("check")
    assert "\nconfig/agents/b.md:2: max_steps: should be greater than 0\n" in result.output
    assert result.exit_code == 1


def test_check_says_what_to_do_where_there_is_no_folder():
    result = run("check")
    assert result.exit_code == 1
    assert "taskhand init" in result.output


@pytest.fixture(scope="module")
def call():
    tools = load_project(Settings(config=example_config()), {}).tools
    return lambda name, *arguments: tools[name].function(*arguments)


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        (("calculate", "0.1 + 0.2"), "0.3"),
        (("calculate", "2^70 - 1e3"), "1180591620717411302424"),
        (("calculate", "-1 / 3"), "about -0.333333333333333"),
        (("convert_units", 100, "°C", "F"), "212 F"),
        (("convert_units", 26.2, "mi", "km"), "42.1648128 km"),
    ],
)
def test_the_example_tools_are_exact(call, arguments, result):
    assert call(*arguments) == result


def test_the_example_clock_knows_zones(call):
    assert call("current_time", "Asia/Tokyo").endswith("JST (UTC+0900)")


@pytest.mark.parametrize(
    "arguments",
    [
        *(("calculate", text) for text in ("9**9**9", "1e999999999", "1/0", "print(1)", "1,000 + 1", "True")),
        ("current_time", "Mars/Olympus"),
        ("convert_units", 1, "kg", "m"),
    ],
)
def test_the_example_tools_tell_the_model_what_is_wrong(call, arguments):
    with pytest.raises(ToolError):
        call(*arguments)
