"""An API process."""

import logging
import os
import signal
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI

from taskhand._core import logs
from taskhand._core.messaging import broker
from taskhand._core.settings import Settings, load_settings
from taskhand._launch.ports import local_url, require_free, require_key_beyond_loopback
from taskhand._launch.resources import raise_open_file_limit
from taskhand._store import migrate
from taskhand_api.app import create_app
from taskhand_api.http.bodies import MAX_BODY_BYTES

DATABASE_WAIT_SECONDS = 60

log = logging.getLogger(__name__)


def serve(settings: Settings, *, host: str, port: int, processes: int = 1) -> None:
    """Run until SIGTERM or SIGINT."""
    require_key_beyond_loopback(host, settings.admin_key)
    broker.refuse_cluster(settings.redis_url)
    require_free(host, port, "--port")
    raise_open_file_limit()
    migrate(settings, wait_seconds=DATABASE_WAIT_SECONDS)
    options: dict[str, Any] = {
        "host": host,
        "port": port,
        "log_config": None,
        "access_log": False,  # a line per request would cost more than some requests, and hold tokens
        "server_header": False,
        "timeout_keep_alive": 75,
        "timeout_graceful_shutdown": 5,
        "ws_max_size": MAX_BODY_BYTES,
    }
    log.info("The API is at %s", local_url(host, port))
    # uvicorn raises the signal again once it has stopped; this makes that a clean exit.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    if processes == 1:
        uvicorn.run(create_app(settings), **options)
    else:
        os.environ.update(settings.environment())
        uvicorn.run(
            f"{__name__}:app_of_child",
            factory=True,
            workers=processes,
            timeout_worker_healthcheck=60,
            **options,
        )


def app_of_child() -> FastAPI:
    settings = load_settings()
    logs.configure(settings)
    return create_app(settings)
