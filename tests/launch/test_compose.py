"""docker-compose.yml, without a Docker engine: its own commands and environments run as processes."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
import yaml
from dotenv import dotenv_values

from harness import Process, clean_environment, eventually, free_port, write_files
from harness.docs import ROOT
from harness.process import DEAD_PROXY
from taskhand import Client
from taskhand._core.settings import Settings
from taskhand._launch.supervisor import EXIT_SECONDS
from taskhand.testing import ScriptedModel


def compose_config(folder):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    env = clean_environment({"POSTGRES_PASSWORD": None, "REDIS_PASSWORD": None})
    return subprocess.run(["docker-compose", "config"], cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    with Process("init", cwd=folder) as init:
        assert init.wait() == 0
    return folder


@pytest.fixture(scope="module")
def services(project):
    result = compose_config(project)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_without_secrets_it_refuses_and_names_the_fix(tmp_path):
    (tmp_path / ".env").touch()
    result = compose_config(tmp_path)
    assert result.returncode != 0
    assert "taskhand init" in result.stderr


def test_only_the_api_and_flower_are_published_and_only_on_loopback(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published.keys() == {"api", "flower"}
    assert all("127.0.0.1" in str(port) for ports in published.values() for port in ports)


def test_docker_waits_for_a_worker_to_drain(services):
    patience = int(services["worker"]["stop_grace_period"].removesuffix("s"))
    assert patience >= Settings().grace_seconds + EXIT_SECONDS


def test_the_image_is_built_only_from_files_that_docker_is_given():
    dockerfile = (ROOT / "Dockerfile").read_text()
    copies = re.findall(r"^COPY (?:--\S+ )*(.+) \S+$", dockerfile, re.M)
    sources = {name for names in copies for name in names.split()}
    assert sources == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in sources)


def test_its_services_become_healthy_and_run_a_job(project, services, postgres_server):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    postgres_server.query(f"CREATE DATABASE {services['postgres']['environment']['POSTGRES_USER']}")
    write_files(project, {"config/agents/echo.md": "Echo."})
    # All that differs from a container: host names, ports, /tmp, and listening on loopback.
    ports = {"5432": postgres_server.port, "6379": free_port(), "8000": free_port(), "5555": free_port()}

    def local(text):
        text = re.sub(r"\b(5432|6379|8000|5555)\b", lambda port: str(ports[port[0]]), text)
        text = text.replace("/tmp/", f"{container}/")
        return re.sub(r"(?<=@)(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", text).replace("$$", "$")

    def start(service, command, extra=None):
        env = {name: local(value) for name, value in service["environment"].items()} | (extra or {})
        env["PATH"] = f"{Path(sys.executable).parent}:{clean_environment()['PATH']}"
        return Process(*map(local, command), program=[], env=env, cwd=container)

    def is_healthy(service):
        kind, *command = service["healthcheck"]["test"]
        with start(service, command if kind == "CMD" else ["sh", "-c", *command], DEAD_PROXY) as check:
            return check.wait() == 0

    # As in a container: the config folder is there, and .env is not.
    container = project / "container"
    shutil.copytree(project / "config", container / "config")
    secrets = dotenv_values(project / ".env")
    with ExitStack() as stack:
        assert not is_healthy(services["worker"])
        model = stack.enter_context(ScriptedModel(["Hello from compose."]))
        for name in ("redis", "api", "flower", "worker"):
            process = stack.enter_context(start(services[name], services[name]["command"], model.env))
        for name in ("postgres", "redis", "api", "flower", "worker"):
            eventually(lambda service=services[name]: is_healthy(service), interval=1)

        api, flower = (f"http://127.0.0.1:{ports[port]}" for port in ("8000", "5555"))
        assert httpx2.get(f"{api}/v1/jobs", trust_env=False).status_code == 401
        with Client(api, api_key=secrets["TASKHAND_ADMIN_KEY"]) as client:
            assert client.run("echo", "Hello").output == "Hello from compose."
        assert httpx2.get(flower, trust_env=False).status_code == 401
        login = tuple(secrets["TASKHAND_FLOWER_AUTH"].split(":"))
        assert httpx2.get(flower, auth=login, trust_env=False, timeout=60).status_code == 200
        assert process.terminate() == 0
        os.utime(container / "worker-health", (time.time() - 11,) * 2)
        assert not is_healthy(services["worker"])
