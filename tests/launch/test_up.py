"""`taskhand up` and the commands for single parts."""

import os
import re
import signal
import socket
import subprocess
import time
from types import SimpleNamespace

import httpx2
import pytest
import sqlalchemy

from harness import Process, Stack, eventually, free_port, write_files
from harness.process import descendants, survivors
from taskhand import Client
from taskhand.testing import Gate, ScriptedModel, say

AGENT = {"config/agents/echo.md": "First instructions."}


def up(folder, *args, env=None):
    ports = ["--port", free_port(), "--flower-port", free_port()]
    return Process("up", *ports, *args, cwd=folder, env=env)


def command_lines(pids):
    listing = subprocess.run(
        ["ps", "-ww", "-o", "pid=,args=", "-p", ",".join(map(str, pids))], capture_output=True
    )
    return {int(pid): line for pid, line in re.findall(r"(\d+) (.*)", listing.stdout.decode())}


def parts(process, name):
    return [pid for pid, line in command_lines(descendants(process.pid)).items() if name in line]


def one_line_error(process):
    with process:
        assert process.wait() == 1
        (line,) = process.log.splitlines()
        return line


class TestOnABareMachine:
    """One `up` with no redis-server on its PATH, which the last test stops."""

    @pytest.fixture(scope="class")
    @staticmethod
    def running(tmp_path_factory):
        folder = write_files(tmp_path_factory.mktemp("up"), AGENT)
        with (
            ScriptedModel(lambda request: request.system) as model,
            up(folder, "--reload", env=model.env | {"PATH": str(folder)}) as process,
        ):
            url = process.wait_for(r"Dashboard +(\S+)")[1]
            flower = process.wait_for(r"Flower +(\S+) +\(login (\w+):(\w+)\)")
            with Client(url) as client:
                yield SimpleNamespace(
                    folder=folder, model=model, process=process, client=client, flower=flower
                )

    def test_it_runs_a_job_on_fakeredis(self, running):
        assert parts(running.process, "fake_redis")
        assert "First instructions." in running.client.run("echo", "Hello").output

    def test_flower_asks_for_the_printed_password_and_shows_no_other(self, running):
        url, user, password = running.flower.groups()
        redis_password = re.search(r":(\w+)@", (running.folder / ".taskhand/redis.url").read_text())[1]
        with httpx2.Client(base_url=url, trust_env=False, timeout=60) as flower:
            assert flower.get("/").status_code == 401
            assert flower.get("/api/workers", auth=(user, "wrong")).status_code == 401
            flower.auth = (user, password)
            (worker,) = eventually(lambda: flower.get("/api/workers").json())
            for page in ("/", "/broker", "/tasks", f"/worker/{worker}", "/api/workers", "/metrics"):
                response = flower.get(page)
                assert response.status_code == 200, page
                assert redis_password not in response.text, page
        visible = " ".join(command_lines(descendants(running.process.pid)).values())
        assert password not in visible
        assert redis_password not in visible + running.process.log

    def test_a_second_up_on_the_same_folder_is_refused(self, running):
        assert "already running" in one_line_error(up(running.folder))

    def test_a_worker_started_in_the_same_folder_joins(self, running):
        with Process("worker", "--concurrency", 7, cwd=running.folder, env=running.model.env) as worker:
            eventually(lambda: 7 in [found.concurrency for found in running.client.workers()])
            assert worker.terminate() == 0

    def test_an_edited_agent_is_reloaded(self, running):
        write_files(running.folder, {"config/agents/echo.md": "Second instructions."})
        eventually(lambda: "Second" in running.client.run("echo", "Hello").output, interval=0.5)

    def test_crashed_parts_are_restarted(self, running):
        for pid in parts(running.process, "taskhand api") + parts(running.process, "fake_redis"):
            os.kill(pid, signal.SIGKILL)
        running.process.wait_for("the API was killed by signal 9; restarting")
        running.process.wait_for("Redis was killed by signal 9; restarting")
        eventually(lambda: httpx2.get(f"{running.client.url}/readyz", trust_env=False).is_success)
        assert running.client.run("echo", "Hello").status == "succeeded"

    def test_ctrl_c_lets_the_call_in_flight_finish_and_leaves_no_process(self, running):
        gate = Gate()
        running.model.reset([say("Done.").held(gate)])
        running.client.submit("echo", "Hello")
        gate.wait()
        family = descendants(running.process.pid)
        running.process.signal(signal.SIGINT)
        running.process.wait_for("Stopping")
        eventually(lambda: not parts(running.process, "taskhand api"))
        assert parts(running.process, "taskhand worker")
        gate.release()
        assert running.process.wait() == 0
        assert running.model.hang_ups == 0
        assert not survivors(family)
        assert "Traceback" not in running.process.log.partition("Stopping")[2]


def test_killing_up_leaves_no_process(tmp_path):
    with up(write_files(tmp_path, AGENT)) as process:
        process.wait_for("taskhand is ready")
        family = descendants(process.pid)
        assert len(family) >= 4
        process.kill()
        eventually(lambda: not survivors(family))


def test_worker_processes_are_replaced_and_stop_together():
    with Stack({"agents/echo.md": "Echo."}) as stack:
        stack.start_api()
        health = stack.folder / "health"
        supervisor = stack.start_worker(
            "--processes", 2, "--health-file", health, concurrency=3, queues="default, slow"
        )
        stack.wait_ready(workers=2)
        for worker in stack.list("/v1/workers"):
            assert (worker["concurrency"], sorted(worker["queues"])) == (3, ["default", "slow"])
        first, second = parts(supervisor, "taskhand worker")
        eventually(health.exists)
        os.kill(first, signal.SIGSTOP)
        eventually(lambda: time.time() - health.stat().st_mtime > 3)
        os.kill(first, signal.SIGKILL)
        eventually(lambda: set(parts(supervisor, "taskhand worker")) - {first, second})
        family = descendants(supervisor.pid)
        assert supervisor.terminate() == 0
        assert not survivors(family)


@pytest.mark.parametrize(
    ("command", "flag"), [("up", "--port"), ("up", "--flower-port"), ("flower", "--port")]
)
def test_a_busy_port_is_a_one_line_error(tmp_path, redis_url, command, flag):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        arguments = ["--port", free_port(), flag, port]
        env = {"TASKHAND_REDIS_URL": redis_url}
        line = one_line_error(Process(command, *arguments, cwd=write_files(tmp_path, AGENT), env=env))
    assert f"port {port} is in use" in line
    assert line.endswith(f"{flag}.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TASKHAND_REDIS_URL", "redis://:hidden-word@127.0.0.1:{port}"),
        ("TASKHAND_DATABASE_URL", "postgresql://me:hidden-word@127.0.0.1:{port}/db"),
        ("TASKHAND_FLOWER_AUTH", "hidden-word"),
    ],
)
def test_up_names_the_setting_that_cannot_work(tmp_path, name, value):
    line = one_line_error(up(write_files(tmp_path, AGENT), env={name: value.format(port=free_port())}))
    assert name in line
    assert "hidden-word" not in line


def test_up_without_a_config_folder_suggests_init(tmp_path):
    assert "taskhand init" in one_line_error(up(tmp_path))


@pytest.mark.parametrize("command", ["api", "worker", "flower"])
def test_a_part_with_no_redis_names_the_setting(command):
    assert "TASKHAND_REDIS_URL" in one_line_error(Process(command))


@pytest.mark.parametrize("command", ["api", "worker"])
def test_a_part_that_is_stopped_while_it_starts_exits_with_0(tmp_path, redis_url, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        database = f"postgresql://me@127.0.0.1:{closed.getsockname()[1]}/db"
        env = {"TASKHAND_REDIS_URL": redis_url, "TASKHAND_DATABASE_URL": database}
        arguments = ["--port", free_port()] if command == "api" else []
        with Process(command, *arguments, cwd=write_files(tmp_path, AGENT), env=env) as process:
            process.wait_for("Trying for")
            assert process.terminate() == 0


def test_migrate_creates_the_database(database_url):
    with Process("migrate", env={"TASKHAND_DATABASE_URL": database_url}) as process:
        assert process.wait() == 0
    engine = sqlalchemy.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    assert "job" in sqlalchemy.inspect(engine).get_table_names()
    engine.dispose()


def test_migrate_with_no_server_is_a_one_line_error():
    env = {"TASKHAND_DATABASE_URL": f"postgresql://me:hidden-word@127.0.0.1:{free_port()}/db"}
    line = one_line_error(Process("migrate", env=env))
    assert "database" in line.lower()
    assert "hidden-word" not in line
