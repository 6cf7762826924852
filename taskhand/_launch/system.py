"""The whole of taskhand on one machine: Redis, the API, workers and Flower under one supervisor."""

import json
import secrets
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from taskhand._core.settings import Settings
from taskhand._launch.embedded import advertised_redis
from taskhand._launch.ports import (
    LOOPBACK,
    is_listening,
    local_url,
    require_free,
    require_key_beyond_loopback,
)
from taskhand._launch.supervisor import Part, Supervisor
from taskhand.errors import UnavailableError


@dataclass(frozen=True)
class System:
    supervisor: Supervisor
    workers: list[Part]
    url: str
    addresses: str
    """Where everything is, for people."""


@contextmanager
def running_system(
    settings: Settings, *, host: str, port: int, flower_port: int, workers: int = 1
) -> Iterator[System]:
    """Enters once a job would run. Nothing is left running afterwards."""
    require_key_beyond_loopback(host, settings.admin_key)
    require_free(host, port, "--port")
    require_free(LOOPBACK, flower_port, "--flower-port")
    _require_reachable(settings.redis_url, "TASKHAND_REDIS_URL", 6379)
    _require_reachable(settings.database_url, "TASKHAND_DATABASE_URL", 5432)
    url, flower_url, login = local_url(host, port), local_url(LOOPBACK, flower_port), flower_login(settings)
    shown_login = "as in TASKHAND_FLOWER_AUTH" if settings.flower_auth else login
    addresses = f"Dashboard  {url}\nAPI docs   {url}/docs\nFlower     {flower_url}  (login {shown_login})"
    shared = {"url": url, "flower_url": settings.flower_url or flower_url, "flower_auth": login}

    with ExitStack() as stack:
        redis = None if settings.redis_url else stack.enter_context(advertised_redis(settings.data_dir))
        supervisor = stack.enter_context(Supervisor())
        if redis:
            supervisor.start(Part("Redis", redis.start, stops_last=True))
            shared["redis_url"] = redis.url
        settings = settings.model_copy(update=shared)
        worker_parts = [Part.command(f"worker {n}", ["worker"], settings) for n in range(1, workers + 1)]
        api = Part.command("the API", ["api", f"--host={host}", f"--port={port}"], settings)
        flower = Part.command("Flower", ["flower", f"--port={flower_port}"], settings)
        for part in (api, *worker_parts, flower):
            supervisor.start(part)
        supervisor.wait_until(lambda: is_listening(flower_port) and _has_worker(url, settings.admin_key))
        yield System(supervisor, worker_parts, url, addresses)


def flower_login(settings: Settings) -> str:
    """`user:password`: the configured one, or else a fresh one."""
    return settings.flower_auth or f"admin:{secrets.token_hex(8)}"


def _require_reachable(url: str | None, setting: str, usual_port: int) -> None:
    try:
        parts = urlsplit(url or "")
        host, port = parts.hostname, parts.port or usual_port
    except ValueError:  # a list of hosts, which only the driver can read
        return
    if host and "%" not in host and "," not in host and not is_listening(port, host):
        raise UnavailableError(f"nothing answers at {host}:{port}. Start that server, or change {setting}.")


def _has_worker(url: str, key: str | None) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.addheaders = [("Authorization", f"Bearer {key}")] if key else []
    try:
        with direct.open(f"{url}/v1/workers", timeout=2) as response:
            return any(worker["status"] == "alive" for worker in json.load(response)["data"])
    except OSError:
        return False
