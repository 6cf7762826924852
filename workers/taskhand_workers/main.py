"""A worker process: the engine on the main thread's loop, and Celery's consumer beside it."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import uvloop

from taskhand._core.files import scratch
from taskhand._core.messaging import broker
from taskhand._core.settings import Settings
from taskhand._core.spec import DEFAULT_QUEUE
from taskhand._launch.resources import raise_open_file_limit
from taskhand._loading.project import Project
from taskhand._store import migrate
from taskhand_workers import startup
from taskhand_workers.consumer.thread import Consumer
from taskhand_workers.engine.engine import Engine
from taskhand_workers.run.host import Host

DATABASE_WAIT_SECONDS = 60

log = logging.getLogger(__name__)


def serve(settings: Settings, *, queues: Sequence[str] | None, health_file: Path | None = None) -> NoReturn:
    """Run until SIGTERM or SIGINT, then drain. A second signal cuts the grace period short."""
    broker.refuse_cluster(settings.redis_url)
    raise_open_file_limit()
    scratch.remove_leftovers()
    project = startup.load(settings)
    migrate(settings, wait_seconds=DATABASE_WAIT_SECONDS)
    queues = queues or sorted({DEFAULT_QUEUE, *(agent.spec.queue for agent in project.agents.values())})
    uvloop.run(_work(settings, project, queues, health_file))


async def _work(
    settings: Settings, project: Project, queues: Sequence[str], health_file: Path | None
) -> NoReturn:
    messages = broker.Broker(broker.connect(settings.redis_url), settings.database_schema)
    host = Host(settings, project, messages.redis, messages.send)
    await startup.ready_specs(host)
    engine = Engine(host, queues, messages)
    stop = asyncio.Event()
    consumer = Consumer(engine, on_exit=stop.set)
    engine.reaper.on_failed = consumer.pool.report_failure
    # Before the worker registers: from then on, a signal must make it sign off.
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: engine.interrupt() if stop.is_set() else stop.set())
    await engine.start()
    if health_file:
        engine.tasks.start(_show_health(engine, health_file))
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
    consumer.start()
    log.info("Worker %s has %d agents, on the queues %s.", host.worker_id, len(host.specs), ", ".join(queues))
    await stop.wait()
    consumer_failed = not consumer.is_alive()
    log.info("Draining: the steps in flight have %g s to finish.", settings.grace_seconds)
    await engine.drain()
    await consumer.settle()
    await engine.close()
    await consumer.stop()
    log.info("The worker has stopped.")
    logging.shutdown()
    os._exit(1 if consumer_failed else 0)  # a tool's thread that still blocks would hold up an ordinary exit


async def _show_health(engine: Engine, file: Path) -> NoReturn:
    while True:
        if engine.host.lease.held_since(time.monotonic()):
            file.touch()
        await asyncio.sleep(1)
