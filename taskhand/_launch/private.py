"""An API, a worker and a Redis that serve one command, and stop with it."""

import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taskhand._core.settings import Settings, isolated
from taskhand._launch.embedded import advertised_redis
from taskhand._launch.ports import LOOPBACK, free_port, is_listening, local_url
from taskhand._launch.supervisor import Part, Stopped, Supervisor
from taskhand.client import Client


@contextmanager
def private_system(settings: Settings, data_dir: Path) -> Iterator[tuple[Client, Supervisor]]:
    """Its database is in `data_dir`. In the user's own, its worker would publish agents and take real jobs.

    Call the supervisor's `tick` while you wait. It raises `Stopped` after Ctrl-C.
    """
    port, key = free_port(), secrets.token_urlsafe(32)
    with advertised_redis(data_dir) as redis, Supervisor() as supervisor:
        settings = isolated(settings, data_dir, redis_url=redis.url, admin_key=key)
        supervisor.start(Part("Redis", redis.start, stops_last=True))
        supervisor.start(Part.command("the API", ["api", f"--host={LOOPBACK}", f"--port={port}"], settings))
        worker = Part.command("the worker", ["worker"], settings)
        supervisor.start(worker)
        with Client(local_url(LOOPBACK, port), api_key=key) as client:

            def is_alone() -> bool:
                """One that was killed stays on the list for a lease, with the agents as they were then."""
                alive = [one.id for one in client.workers() if one.status == "alive"]
                return len(alive) == 1 and f"-{supervisor.pid_of(worker)}-" in alive[0]

            try:
                supervisor.wait_until(lambda: is_listening(port) and is_alone())
                yield client, supervisor
            except Stopped as stopped:
                stopped.code = 128 + signal.SIGINT  # to a CI, 0 would mean that the command had done its work
                raise
