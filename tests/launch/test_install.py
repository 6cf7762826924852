"""Installed outside the checkout, taskhand still starts. On in CI, or with TEST_INSTALL=1."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import Process, RedisServer, free_port, write_files
from harness.docs import ROOT, examples
from taskhand.testing import ScriptedModel, call, say

PINS = ROOT / "constraints.txt"

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("CI") != "true" and not os.environ.get("TEST_INSTALL"),
        reason="it downloads packages; set TEST_INSTALL=1 to run it",
    ),
    pytest.mark.timeout(600),
]


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True)


def wheel(folder):
    # Built from the source distribution, which is then proved complete too.
    run("uv", "build", "--quiet", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree as it stands, committed or not."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "All", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def shared_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run("uv", "venv", "--quiet", "--python", sys.executable, folder)
    return folder


@pytest.fixture
def venv(shared_venv):
    """Without taskhand. The libraries stay, since compiling them takes longer than all the rest."""
    yield shared_venv
    run("uv", "pip", "uninstall", "--quiet", "--python", shared_venv, "taskhand")


def test_init_and_demo_work_once_installed(tmp_path, venv):
    project = tmp_path / "project"
    project.mkdir()
    install = ["uv", "pip", "install", "--quiet", "--python", venv, "--constraints", PINS]
    run(*install, wheel(tmp_path / "source"), cwd=tmp_path)
    for arguments in (["init"], ["demo", "--exit"]):
        with Process(*arguments, program=[venv / "bin/taskhand"], cwd=project) as process:
            assert process.wait(300) == 0
    assert (project / "config/agents/triage.md").exists()
    assert "succeeded" in process.log


EXISTING_APP = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nrequires-python = "=={}.{}.*"'.format(
        *sys.version_info
    ),
    "config/__init__.py": "import os\nDATABASE_URL = os.environ['DATABASE_URL']",
    "shop/__init__.py": "from shop.celery import app",
    "shop/celery.py": "from celery import Celery\napp = Celery('shop', task_default_queue='default')",
    "shop/tasks.py": """
        from celery import shared_task

        @shared_task
        def send_receipt(order_id): ...
    """,
    "shop/orders.py": """
        import psycopg
        from config import DATABASE_URL

        def status_of(order_id):
            with psycopg.connect(DATABASE_URL) as connection:
                return connection.execute("SELECT text FROM event WHERE id = %s", [order_id]).fetchone()[0]
    """,
}


def test_the_page_on_adding_taskhand_to_an_app_works(tmp_path, venv, postgres_server):
    def support(request):
        steps = [call("email_receipt", order_id=7), call("order_status", order_id=7)]
        return steps[request.round] if request.round < 2 else say(request.tool_results[-1])

    page, database, port = "docs/start/add-to-your-app.md", postgres_server.new_database(), free_port()
    postgres_server.query("CREATE ROLE shop LOGIN")
    postgres_server.query(f"ALTER DATABASE {database.rpartition('/')[2]} OWNER TO shop")
    database = database.replace("taskhand@", "shop@")
    postgres_server.query("CREATE TABLE event AS SELECT 7 AS id, 'shipped' AS text", url=database)
    project = write_files(tmp_path / "project", EXISTING_APP)
    add, check, try_it, up = "".join(examples(page, "sh")).splitlines()
    with RedisServer(real=True) as redis, ScriptedModel(support) as model:
        text = (ROOT / page).read_text().replace("postgresql://shop:PASSWORD@localhost/shop", database)
        text = text.replace("redis://localhost:6379/0", redis.url)
        write_files(project, dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", text, re.S | re.M)))
        env = model.env | {"UV_PROJECT_ENVIRONMENT": venv, "VIRTUAL_ENV": None, "UV_NO_SYNC": None}
        env |= {"DATABASE_URL": database, "CELERY_BROKER_URL": redis.url}
        env |= {"TASKHAND_URL": f"http://127.0.0.1:{port}"}

        def start(line, *more):
            return Process(*shlex.split(line), *more, program=[], cwd=project, env=env)

        def shell(*command):
            with start(*command) as process:
                assert process.wait(300) == 0, process.log
            return process.log

        shell(add.replace("git+https://HOST/taskhand.git", git_url(tmp_path / "source")), "-c", PINS)
        assert "1 agent loaded, 0 errors, 0 warnings" in shell(check)
        assert "shipped" in shell(try_it)
        with start(up, "--port", port, "--flower-port", free_port()) as serving:
            serving.wait_for("taskhand is ready")
            assert shell("uv run python -c", *examples(page, "python")).endswith("shipped\n")
            assert serving.terminate() == 0
        with redis.client() as client:
            tasks = [json.loads(message)["headers"]["task"] for message in client.lrange("default", 0, -1)]
        assert tasks == ["shop.tasks.send_receipt"] * 2
    tables = "SELECT schemaname FROM pg_tables WHERE tablename IN ('job', 'event') ORDER BY 1"
    assert postgres_server.query(tables, url=database) == [("public",), ("taskhand",), ("taskhand",)]
