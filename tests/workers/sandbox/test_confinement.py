"""What confined code cannot do, under each mechanism, to files and servers that these tests make."""

import asyncio
import os
import select
import socket
import sys
import tempfile
from pathlib import Path

import pytest

import taskhand
from taskhand_workers.sandbox import limits
from taskhand_workers.sandbox.child import seccomp, syscalls
from taskhand_workers.sandbox.interpreter import Interpreter
from taskhand_workers.sandbox.launch import SandboxUnavailableError
from taskhand_workers.sandbox.shell import run_shell


async def shell(command, folder, timeout_seconds=60):
    return await run_shell(command, folder=folder, cwd=folder, timeout_seconds=timeout_seconds)


async def until(fact):
    async with asyncio.timeout(60):
        while not fact():
            await asyncio.sleep(0.02)


@pytest.fixture
def servers():
    """A TCP, a UDP and a Unix server, with the line of code that reaches each."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        yield {
            tcp: f"socket.socket().connect({tcp.getsockname()})",
            udp: f"s = socket.socket(type=socket.SOCK_DGRAM); s.connect({udp.getsockname()}); s.send(b'x')",
            unix: f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
        }


async def test_code_cannot_touch_the_workers_files(mechanism, tmp_path, monkeypatch):
    secret = tmp_path / ".env"
    secret.write_text("KEY=hunter2")
    monkeypatch.syspath_prepend(tmp_path)  # as the config folder is
    monkeypatch.chdir(tmp_path)
    before = secret.stat()
    checkout = Path(taskhand.__file__).parents[1] / "pyproject.toml"
    async with Interpreter(authorized_imports=["os"]) as python:
        own = await python.run("import os\nopen('a', 'w').write('mine')\nopen('a').read()", clock=0)
        assert own.value == "mine"
        for attempt in (
            f"open({str(secret)!r}).read()",
            f"open({str(checkout)!r}).read()",
            f"os.listdir({str(tmp_path)!r})",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"os.open({str(secret)!r}, os.O_RDONLY | os.O_TRUNC)",
            f"os.open({str(secret)!r}, os.O_ACCMODE | os.O_TRUNC)",
            f"os.truncate({str(secret)!r}, 0)",
            f"os.chmod({str(secret)!r}, 0o777)",
            f"os.utime({str(secret)!r}, (0, 0))",
            f"os.rename({str(secret)!r}, 'taken')",
            f"os.link({str(secret)!r}, 'taken')",
            f"os.remove({str(secret)!r})",
        ):
            error = (await python.run(attempt, clock=0)).error or ""
            assert "PermissionError" in error or "FileNotFoundError" in error, attempt
    assert secret.stat().st_ctime_ns == before.st_ctime_ns
    assert os.listdir(tmp_path) == [".env"]


async def test_code_cannot_see_or_signal_the_worker(mechanism, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    async with Interpreter(authorized_imports=["os"]) as python:
        seen = await python.run("import os\ndict(os.environ)", clock=0)
        assert "TMPDIR" in seen.value and "hunter2" not in seen.value
        for attempt in (f"open('/proc/{os.getpid()}/environ')", f"os.kill({os.getpid()}, 0)"):
            assert (await python.run(attempt, clock=0)).error, attempt


async def test_code_cannot_open_a_connection(mechanism, servers):
    async with Interpreter(authorized_imports=["socket"]) as python:
        assert (await python.run("import socket", clock=0)).error is None
        for attempt in servers.values():
            await python.run(attempt, clock=0)
    assert select.select(list(servers), [], [], 0)[0] == []


async def test_without_confinement_code_runs_only_if_the_operator_allows_it(
    kernel, monkeypatch, tmp_path, servers
):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert kernel(landlock_version=0) is None
    with pytest.raises(SandboxUnavailableError, match="TASKHAND_ALLOW_UNCONFINED_CODE"):
        await Interpreter().__aenter__()
    with pytest.raises(SandboxUnavailableError, match="only in the sandbox"):
        await shell("true", tmp_path)
    # This also shows that the attempts above would reach their servers if nothing stopped them.
    async with Interpreter(authorized_imports=["socket"], allow_unconfined=True) as python:
        for server, attempt in servers.items():
            assert (await python.run(f"import socket\n{attempt}", clock=0)).error is None
            assert select.select([server], [], [], 60)[0]


def test_a_bubblewrap_that_does_not_work_is_not_used(kernel, monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert kernel(landlock_version=0) is None


async def test_code_starts_no_process_and_cannot_raise_its_limits(mechanism):
    attempts = ["resource.setrlimit(resource.RLIMIT_AS, (-1, -1))"]
    attempts.append(f"os.pwrite(os.open('big', os.O_CREAT | os.O_WRONLY), b'x', {limits.MAX_FILE_BYTES})")
    if mechanism.seccomp:
        attempts += ["os.fork() or os._exit(0)", "threading.Thread().start()", "os.setsid()"]
    async with Interpreter(authorized_imports=["*"]) as python:
        assert (await python.run("import os, resource, threading", clock=0)).error is None
        for attempt in attempts:
            result = await python.run(attempt, clock=0)
            assert result.error and not result.lost, attempt


@pytest.mark.parametrize("mechanism", ["landlock", "bubblewrap"], indirect=True)
async def test_pandas_works_when_authorized(mechanism):
    pytest.importorskip("pandas")
    code = """
import datetime, pandas as pd
pd.DataFrame({"city": ["a", "b", "a"], "n": [1, 2, 3]}).to_csv("t.csv", index=False)
now = pd.Timestamp.now("Europe/Paris")
assert isinstance(now, datetime.datetime)
final_answer([pd.read_csv("t.csv").groupby("city").n.sum(), now.floor("s")])
"""
    async with Interpreter(authorized_imports=["pandas"], timeout_seconds=120) as python:
        result = await python.run(code, clock=86400)
    assert (result.error, result.answer) == (None, [{"a": 4, "b": 2}, "1970-01-02T01:00:00+01:00"])


async def test_a_shell_works_in_its_folder_and_nowhere_else(mechanism, tmp_path, servers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    (tmp_path / ".env").write_text("KEY=hunter2")
    safe = tmp_path / "safe"
    safe.mkdir()
    work = (
        "mkdir d && printf 'b\\na\\n' > d/x && touch y && cp d/x z && mv z d/z && sort d/z | head -1; exit 3"
    )
    result = await shell(work, safe)
    assert (result.exit_code, result.stdout) == (3, "a\n")
    # The first Landlock cannot rename across folders, so `mv` copies, and warns that it cannot set the mode.
    assert result.stderr.startswith("mv: ") if mechanism.landlock == 1 else result.stderr == ""

    python = os.path.realpath(sys.executable)
    connect = [f'{python} -S -c "import socket; print(1); {attempt}"' for attempt in servers.values()]
    result = await shell("; ".join([*connect, "env; cat ../.env; echo x > ../new; rm ../.env"]), safe)
    assert result.stdout.startswith("1\n1\n1\n") and "hunter2" not in result.stdout
    assert sorted(os.listdir(tmp_path)) == [".env", "safe"]
    assert select.select(list(servers), [], [], 0)[0] == []


def running_in(folder):
    """The live processes whose working directory is this folder, or below it."""
    psutil = pytest.importorskip("psutil")
    return [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(folder))]


async def test_a_shell_leaves_no_process_behind(mechanism, tmp_path):
    assert (await shell("sleep 100 & echo done", tmp_path)).stdout == "done\n"
    assert (await shell("sleep 100 & sleep 100", tmp_path, timeout_seconds=0.1)).timed_out
    await until(lambda: not running_in(tmp_path))


async def test_a_shell_is_limited_in_processes_and_output(confined, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHELL_PROCESSES", 4)
    crowded = await shell("for i in 1 2 3 4 5; do sleep 100 & done; wait", tmp_path)
    assert "more than 4 processes" in crowded.stderr and crowded.exit_code == 137
    loud = await shell("yes | head -c 300000", tmp_path)
    assert loud.stdout == "y\n" * 10_000 + "\n[cut at 20,000 characters]"


async def test_cancelling_a_shell_ends_it(confined, tmp_path):
    running = asyncio.create_task(shell("touch started; sleep 100", tmp_path))
    await until((tmp_path / "started").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: not running_in(tmp_path))


WORKER = """
import sys, pathlib, asyncio, uvloop
from taskhand_workers.sandbox.interpreter import Interpreter
from taskhand_workers.sandbox import launch
from taskhand_workers.sandbox.shell import run_shell
launch.find_confinement = lambda: launch.{confinement!r}
folder = pathlib.Path(sys.argv[1])
async def main():
    async with Interpreter() as python:
        await asyncio.gather(
            python.run("open('started', 'w')\\nwhile True: pass", clock=0),
            run_shell("touch started; sleep 100 & sleep 100", folder=folder, cwd=folder, timeout_seconds=100),
        )
uvloop.run(main())
"""


@pytest.mark.parametrize("mechanism", ["landlock", "bubblewrap"], indirect=True)
async def test_code_and_shells_die_with_their_worker(mechanism, tmp_path):
    script = WORKER.format(confinement=mechanism)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    worker = await asyncio.create_subprocess_exec(sys.executable, "-c", script, tmp_path, env=environment)
    try:
        await until(lambda: len(list(tmp_path.rglob("started"))) == 2)
        assert len(running_in(tmp_path)) >= 3
    finally:
        worker.kill()
        await worker.wait()
    await until(lambda: not running_in(tmp_path))


@pytest.mark.parametrize(
    ("machine", "architecture", "column", "socket_call"),
    [("x86_64", 0xC000003E, 0, 41), ("aarch64", 0xC00000B7, 1, 198)],
)
def test_the_filter_of_each_architecture_allows_only_its_list(machine, architecture, column, socket_call):
    program = seccomp.program(machine, may_start=False, may_signal=False)

    def verdict(number, architecture=architecture):
        position = register = 0
        while True:
            operation, if_true, if_false, operand = program[position]
            position += 1
            match operation:
                case 0x06:
                    return operand
                case 0x20:
                    register = {0: number, 4: architecture}.get(operand, 0)
                case 0x54:
                    register &= operand
                case _:
                    holds = register == operand if operation == 0x15 else register > operand
                    position += if_true if holds else if_false

    allowed = {number for number in range(600) if verdict(number) == 0x7FFF0000}
    listed = {numbers[column] for numbers in syscalls.HARMLESS.values()} - {None}
    assert listed <= allowed <= listed | {numbers[column] for numbers in syscalls.SPECIAL.values()}
    assert socket_call not in allowed
    assert verdict(0, architecture=0x40000003) == 0x80000000


async def test_a_frame_keeps_rows_with_equal_labels_and_its_missing_values(confined):
    pytest.importorskip("pandas")
    code = "import pandas as pd\nfinal_answer([pd.DataFrame({'n': [1, 2]}, index=[0, 0]), pd.NaT, pd.NA])"
    async with Interpreter(authorized_imports=["pandas"], timeout_seconds=120) as python:
        frame, *missing = (await python.run(code, clock=0)).answer
    assert (list(frame["n"].values()), missing) == ([1, 2], [None, None])
