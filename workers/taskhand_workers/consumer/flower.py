"""Flower, Celery's monitor: always behind a password, and with bounded memory."""

import logging

import click
from flower.app import Flower
from flower.options import options
from flower.urls import settings as tornado_settings
from tornado.ioloop import PeriodicCallback

from taskhand._core.messaging.broker import refuse_cluster
from taskhand._core.settings import Settings
from taskhand._launch.ports import local_url, require_free
from taskhand._launch.system import flower_login
from taskhand_workers.consumer.app import create_app

log = logging.getLogger(__name__)

# Flower keeps about 5 KB for each.
MAX_TASKS = 10_000
FORGET_OFFLINE_WORKERS_SECONDS = 600
CHECK_WORKERS_SECONDS = 5
# Flower's own end at 10 s, where agents begin.
RUN_TIME_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600, float("inf"))


def serve(settings: Settings, *, host: str, port: int) -> None:
    """Never returns. Flower keeps nothing, so a signal may end its process at any point."""
    login = flower_login(settings)
    refuse_cluster(settings.redis_url)
    require_free(host, port, "--port")
    options.address = host
    options.port = port
    options.basic_auth = [login]
    options.max_tasks = MAX_TASKS
    options.purge_offline_workers = FORGET_OFFLINE_WORKERS_SECONDS
    options.task_runtime_metric_buckets = [float(bound) for bound in RUN_TIME_BUCKETS]
    options.tasks_columns = "name,args,state,result,received,runtime,worker,uuid"
    # Workers always send events, so Flower need not ask them to every five seconds.
    options.enable_events = False
    # These warn of each request for the password, and of each worker that has yet to start.
    for name in ("tornado.access", "flower.inspector"):
        logging.getLogger(name).setLevel(logging.ERROR)

    app = Flower(capp=create_app(settings), options=options, **tornado_settings)
    app.start_http_server()
    PeriodicCallback(lambda: _meet_new_workers(app), CHECK_WORKERS_SECONDS * 1000).start()
    PeriodicCallback(lambda: _mark_lost_tasks(app), CHECK_WORKERS_SECONDS * 1000).start()
    log.info("Flower is at %s", local_url(host, port))
    if not settings.flower_auth:
        click.echo(f"Flower's login is {login} (set TASKHAND_FLOWER_AUTH to choose one)")
    app.start()


def _meet_new_workers(app: Flower) -> None:
    """Flower asks for workers' queues only as it starts, so its Broker page would miss later ones."""
    if any(worker.alive and name not in app.workers for name, worker in app.events.state.workers.items()):
        app.update_workers()


def _mark_lost_tasks(app: Flower) -> None:
    """A killed worker reports no end, so its tasks would stay started for ever."""
    state = app.events.state
    for task in list(state.tasks.values()):
        if task.state in ("STARTED", "LOST") and task.worker is not None:
            shown = "STARTED" if task.worker.alive else "LOST"
            if shown != task.state:
                task.state = shown
                state.search_engine.upsert(task)  # not public; without it, a search by state misses the task
