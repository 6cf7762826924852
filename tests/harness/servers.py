"""Redis, PostgreSQL and S3 on free loopback ports, with the faults that they can suffer."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import textwrap
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import redis
from obstore.exceptions import BaseError
from obstore.store import S3Store

from harness.process import descendants, survivors
from harness.waiting import eventually
from taskhand._launch.child import Child
from taskhand._launch.embedded import EmbeddedRedis, installed_server
from taskhand._launch.ports import free_port, is_listening


class _Server:
    """A `with` block starts it and cleans up. It keeps its port from one start to the next."""

    _child = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    def start(self):
        if not self.running:
            self._start()
        return self

    def stop(self):
        """An orderly shutdown."""
        if self.running:
            self.thaw()
            self._child.ask_to_stop()
            with suppress(subprocess.TimeoutExpired):
                self._child.process.wait(self._child.patience_seconds)
            self._child.kill()

    def kill(self):
        """SIGKILL, to all its processes."""
        if self.running:
            pids = self._signal_all(signal.SIGKILL)
            self._child.kill()
            eventually(lambda: not survivors(pids))

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def close(self):
        self.stop()

    def _signal_all(self, number):
        # Each PostgreSQL backend leads a process group of its own.
        os.kill(self.pid, signal.SIGSTOP)  # so that it starts no more of them meanwhile
        pids = [*descendants(self.pid), self.pid]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids


class RedisServer(_Server):
    """`real=True` skips the test where no Redis is installed, `False` is fakeredis, `None` takes either."""

    def __init__(self, real=None):
        program = None if real is False else installed_server()
        if real and not program:
            pytest.skip("neither redis-server nor valkey-server is installed")
        self._server = EmbeddedRedis(program=program)
        self.port, self.password, self.url = self._server.port, self._server.password, self._server.url

    def client(self, **options):
        return redis.Redis.from_url(self.url, **options)

    def flush(self):
        with self.client() as client:
            client.flushall()

    def _start(self):
        self._child = self._server.start()


class PostgresServer(_Server):
    """Skips the test where PostgreSQL is not installed. `settings` are those of postgresql.conf."""

    def __init__(self, fsync=False, **settings):
        self._programs = _find_postgres()
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "on" if fsync else "off",
            **settings,
        }
        self.port = free_port()
        self.url = self._url("postgres")
        self._folder = Path(tempfile.mkdtemp(prefix="taskhand-postgres-"))
        self._run_as = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._run_as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.query(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url):
        self.query(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def query(self, sql, params=None, url=None):
        """The rows of one statement, run in the database at `url` if there is one."""
        with psycopg.connect(url or self.url, autocommit=True, connect_timeout=30) as connection:
            cursor = connection.execute(sql, params)
            return cursor.fetchall() if cursor.description else []

    def close(self):
        super().close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _url(self, database):
        return f"postgresql://taskhand@127.0.0.1:{self.port}/{database}"

    def _start(self):
        data = self._folder / "data"
        if not data.exists():
            options = ["--username=taskhand", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
            initdb = [self._programs / "initdb", *options, data]
            subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._run_as)
        command = [str(self._programs / "postgres"), "-D", str(data), "-p", str(self.port)]
        command += [f"--{name}={value}" for name, value in self._settings.items()]
        with (self._folder / "log").open("ab") as log:
            # SIGINT is its fast shutdown; after SIGTERM it would wait for every client to leave.
            self._child = Child(
                command,
                patience_seconds=30,
                stop_signal=signal.SIGINT,
                stdout=log,
                stderr=log,
                **self._run_as,
            )
        eventually(self._answers)

    def _answers(self):
        if not self.running:
            raise RuntimeError(f"PostgreSQL did not start:\n{self.log}")
        with suppress(psycopg.OperationalError):
            return self.query("SELECT 1")
        return False


class PgBouncer(_Server):
    """In transaction mode, in front of one database. Skips the test where it is not installed."""

    def __init__(self, database_url, pool_size):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("pgbouncer is not installed")
        self.port = free_port()
        self.url = f"postgresql://taskhand@127.0.0.1:{self.port}/pooled"
        self._config = f"""
            [databases]
            pooled = {psycopg.conninfo.make_conninfo(**psycopg.conninfo.conninfo_to_dict(database_url))}
            [pgbouncer]
            listen_addr = 127.0.0.1
            listen_port = {self.port}
            unix_socket_dir =
            auth_type = any
            pool_mode = transaction
            default_pool_size = {pool_size}
            server_round_robin = 1
        """

    def _start(self):
        with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
            print(textwrap.dedent(self._config), file=file, flush=True)
            user = ["--user=nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
            self._child = Child([self._program, "--quiet", *user, file.name])
            eventually(lambda: is_listening(self.port))


class S3Server(_Server):
    """MinIO with one empty bucket; `env` points taskhand at it. Skips the test where it is not installed."""

    def __init__(self):
        self._program = shutil.which("minio")
        if not self._program:
            pytest.skip("minio is not installed")
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="taskhand-s3-"))
        (self._folder / "data" / "bucket").mkdir(parents=True)
        self._access = {
            "access_key_id": "taskhand",
            "secret_access_key": uuid.uuid4().hex,
            "endpoint": f"http://127.0.0.1:{self.port}",
        }
        self.env = {f"AWS_{name.upper()}": value for name, value in self._access.items()}
        self.env |= {"AWS_ALLOW_HTTP": "true", "TASKHAND_FILES_URL": "s3://bucket/files"}

    def keys(self):
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        return [found["path"] for found in S3Store("bucket", **self._access, **options).list().collect()]

    def close(self):
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self):
        env = {
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": self._access["access_key_id"],
            "MINIO_ROOT_PASSWORD": self._access["secret_access_key"],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        command = [self._program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        self._child = Child(command, env=env, cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        with suppress(BaseError):
            return self.keys() is not None
        return False


def _find_postgres():
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not debian:
        pytest.skip("PostgreSQL is not installed")
    return debian[-1].parent
