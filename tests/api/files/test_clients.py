"""The clients, the commands and the guide."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from harness.docs import examples
from taskhand import AsyncClient
from taskhand._cli import taskhand
from taskhand.testing import call, say

from .conftest import ADMIN_KEY, on_a_folder
from .samples import pdf

pytestmark = on_a_folder


@pytest.fixture
def cli(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TASKHAND_URL", "TASKHAND_ADMIN_KEY"):
        monkeypatch.setenv(name, stack.env[name])

    def run(line):
        done = CliRunner().invoke(taskhand, shlex.split(line), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout.strip()

    return run


def test_the_guide(stack, cli, monkeypatch):
    [line], (_, program) = examples("docs/use/files.md", "sh"), examples("docs/use/files.md", "python")
    stack.model.reset([lambda request: call("save_summary", text=request.user_text), say("Saved.")] * 2)
    report, results = stack.folder / "report.pdf", stack.folder / "results"
    report.write_bytes(pdf("Sales rose."))

    alone = {"TASKHAND_DATABASE_URL": None, "TASKHAND_REDIS_URL": None, "TASKHAND_DATA_DIR": "alone"}
    command = stack.spawn(*shlex.split(line)[1:], env=alone)
    assert command.wait() == 0, command.log
    monkeypatch.chdir(stack.folder)
    exec(program, {})
    assert sorted(path.name for path in results.iterdir()) == ["summary.1.md", "summary.md"]
    assert all("Sales rose." in path.read_text() for path in results.iterdir())


def test_the_commands(stack, cli):
    stack.model.reset([call("shout"), say("Done.")])
    Path("in.txt").write_text("tea")
    submit = "submit handy --file in.txt --idempotency-key once"
    job = json.loads(cli(f"{submit} --wait --json"))
    assert cli(submit) == job["id"]
    assert "made loud.txt" in cli(f"jobs show {job['id']}")
    assert cli(f"files list --job {job['id']}").split()[-3:] == ["loud.txt", "text/plain", "3"]
    assert Path(cli(f"files download --job {job['id']}")).read_text() == "TEA"

    file_id = cli("files upload in.txt")
    assert cli(f"files download {file_id} --out loud.txt") == "loud.txt"
    assert Path("loud.txt").read_text() == "tea"
    assert cli(f"files delete {file_id}") == f"deleted: {file_id}"
    assert file_id not in cli("files list")


@pytest.mark.parametrize("command", ["submit local --wait", "run local"])
def test_a_file_is_read_in_the_encoding_that_the_command_names(stack, command):
    def shown(flags, status=0):
        process = stack.spawn(*shlex.split(f"{command} {flags}"), env={"TASKHAND_SAFE_DIR": "."})
        assert process.wait() == status, process.log
        return process.log

    (stack.folder / "thanks.csv").write_bytes("Děkuji".encode("cp1250"))
    (stack.folder / "note").write_bytes("Dobře".encode("cp1250"))
    (stack.folder / "modern.txt").write_bytes("Zażółć".encode())
    both = shown("--file thanks.csv --file note --encoding 'windows 1250'")
    assert "Děkuji" in both and "Dobře" in both
    mixed = shown("--input note --file modern.txt --encoding cp1250")
    assert "Dobře" in mixed and "Zażółć" in mixed
    assert "'czech' is not a text encoding" in shown("--file note --encoding czech", 1)


async def test_the_async_client_and_a_name_that_would_hide(stack, tmp_path):
    async with AsyncClient(stack.url, api_key=ADMIN_KEY) as client:
        file = await client.files.upload(b"Zo\xeb", name=".env", media_type="text/plain; charset=cp1252")
        assert await client.files.get(file.id) == file
        assert await client.files.read(file) == b"Zo\xeb"
        assert "Zoë" in (await client.run("local", files=[file])).output
        assert await client.files.download(file.id, tmp_path) == tmp_path / "env"
