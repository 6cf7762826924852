"""A whole taskhand: an API, workers and Flower as processes, around a config folder and a scripted model."""

import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from harness.process import Process
from harness.servers import RedisServer
from harness.waiting import PATIENCE_SECONDS, eventually
from taskhand._core.schemas.jobs import FINAL_STATUSES
from taskhand._launch.ports import free_port, is_listening

FLOWER_AUTH = ("watcher", "flower-test-password")


def write_files(folder, files):
    """Write {relative path: text or bytes} under a folder, with text dedented. Returns the folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
    return Path(folder)


class Stack:
    """Starts no taskhand process by itself: call `start()`, or the `start_...` methods. Use it in a `with`.

    `config` is a folder, or the files of one as {relative path: text}. `model` is a `ScriptedModel`, which
    is started here if need be. The database defaults to SQLite, and `redis` to a `RedisServer` of its own.
    In `env`, None unsets a variable. `program` is the command of another installation of taskhand.
    """

    def __init__(self, config, model=None, *, database_url=None, redis=None, env=None, program=None):
        self._cleanup = ExitStack()
        self._program = program
        folder = tempfile.TemporaryDirectory(prefix="taskhand-stack-", ignore_cleanup_errors=True)
        self.folder = Path(self._cleanup.enter_context(folder))
        self.config = (
            write_files(self.folder / "config", config)
            if isinstance(config, dict)
            else Path(config).resolve()
        )
        self.safe_dir = self.folder / "safe"
        self.safe_dir.mkdir()
        self.model = model
        self.redis = redis or self._cleanup.enter_context(RedisServer())
        self.database_url = database_url or f"sqlite:///{self.folder}/taskhand.db"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            "TASKHAND_CONFIG": str(self.config),
            "TASKHAND_DATABASE_URL": self.database_url,
            "TASKHAND_REDIS_URL": self.redis.url,
            "TASKHAND_SAFE_DIR": str(self.safe_dir),
            "TASKHAND_URL": self.url,
            "TASKHAND_FLOWER_AUTH": ":".join(FLOWER_AUTH),
            **(self._serve(model) if model is not None else {}),
            **(env or {}),
        }
        key = self.env.get("TASKHAND_ADMIN_KEY")
        self.http = self._client(self.url, headers={"Authorization": f"Bearer {key}"} if key else {})
        self.api = self.flower = self.flower_http = None
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._cleanup.close()

    def start(self, workers=1):
        """An API and workers, ready for jobs."""
        self.start_api()
        for _ in range(workers):
            self.start_worker()
        self.wait_ready()
        return self

    def spawn(self, *args, env=None):
        """Any taskhand command, with this stack's settings."""
        process = Process(*args, env=self.env | (env or {}), cwd=self.folder, program=self._program)
        return self._cleanup.enter_context(process)

    def start_api(self, *args, env=None):
        """Always on the same port, so calling it after `api.kill()` is a restart."""
        self.api = self.spawn("api", "--port", self.port, *args, env=env)
        return self.api

    def start_worker(self, *args, concurrency=None, queues=None, env=None):
        if concurrency:
            args += ("--concurrency", concurrency)
        if queues:
            args += ("--queues", queues if isinstance(queues, str) else ",".join(queues))
        self.workers.append(self.spawn("worker", *args, env=env))
        return self.workers[-1]

    def start_flower(self, env=None):
        """`flower_http` is then a client that has its password."""
        port = free_port()
        self.flower = self.spawn("flower", "--port", port, env=env)
        self.flower_http = self._client(f"http://127.0.0.1:{port}", auth=FLOWER_AUTH)
        return self.flower

    def wait_ready(self, workers=None):
        """Until the API and Flower answer, and `workers` are alive: by default, as many as are running."""
        expected = sum(worker.alive for worker in self.workers) if workers is None else workers
        needed = [process for process in (self.api, self.flower, *self.workers) if process and process.alive]

        def ready():
            for process in (self.api, *needed):
                if not process.alive:
                    pytest.fail(f"`{process.args[0]}` exited with {process.returncode}:\n{process.log}")
            if expected:
                assert sum(worker["status"] == "alive" for worker in self.list("/v1/workers")) >= expected
            # Only now: it has the API read the agents again, so those of the newest worker are among them.
            self.get("/readyz" if expected else "/healthz")
            return self.flower not in needed or self.flower_http.get("/healthcheck").is_success

        eventually(ready, interval=0.1)

    def get(self, path, **params):
        """The JSON of a GET that must succeed."""
        return _json(self.http.get(path, params=params or None))

    def post(self, path, body=None, **options):
        """The JSON of a POST that must succeed."""
        return _json(self.http.post(path, json=body, **options))

    def list(self, path, **params):
        """The items on all the pages of a list."""
        page = self.get(path, **params)
        items = page["data"]
        while page.get("next_cursor"):
            page = self.get(path, **params | {"cursor": page["next_cursor"]})
            items += page["data"]
        return items

    def submit(self, agent, input=None, *, headers=None, **fields):
        """The new job, as a dict."""
        return self.post("/v1/jobs", {"agent": agent, "input": input, **fields}, headers=headers)

    def job(self, job):
        """Here and below, `job` is a job or its id."""
        return self.get(_path(job))

    def wait(self, job, status=FINAL_STATUSES, timeout=PATIENCE_SECONDS):
        """The job once it has ended, or once it has the given status."""
        wanted = (status,) if isinstance(status, str) else status
        params = {"wait": 2} if set(wanted) <= set(FINAL_STATUSES) else {}

        def reached():
            found = self.get(_path(job), **params)
            assert found["status"] in (*wanted, *FINAL_STATUSES), found
            return found

        found = eventually(reached, timeout)
        assert found["status"] in wanted, found
        return found

    def run(self, agent, input=None, **fields):
        """The job once it has ended, in whatever way."""
        return self.wait(self.submit(agent, input, **fields))

    def steps(self, job):
        return self.list(f"{_path(job)}/steps")

    def events(self, job):
        return self.list(f"{_path(job)}/events")

    def _client(self, url, **options):
        client = httpx2.Client(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False, **options)
        return self._cleanup.enter_context(client)

    def _serve(self, model):
        if not is_listening(model.port):
            self._cleanup.callback(model.start().stop)
        return model.env


def _path(job):
    return f"/v1/jobs/{job if isinstance(job, str) else job['id']}"


def _json(response):
    assert response.is_success, f"{response.request.url.path}: {response.status_code} {response.text}"
    return response.json()
