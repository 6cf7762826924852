"""The Celery application, as workers and Flower share it. Tools may have another in the same process."""

import logging
import time
from typing import Any
from urllib.parse import urlsplit

from celery import Celery

from taskhand._core.messaging.broker import FAULTS, connect, key_prefix
from taskhand._core.settings import Settings


class _App(Celery):  # type: ignore[misc]
    """Deaf to CELERY_BROKER_URL and CELERY_RESULT_BACKEND, which are the user's and beat any setting."""

    backend_cls = "disabled"
    redis_url: str  # not in `conf`, which Flower shows

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(self.redis_url, **options)

    connection_for_write = connection_for_read


class _BrieflyWhenFull(logging.Filter):
    """While Redis is at maxmemory, kombu, Celery and Flower would log many lines every second."""

    _QUIET_SECONDS = 60
    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        told = f"{record.getMessage()} {record.exc_info and record.exc_info[1]!r}"
        is_quiet = time.monotonic() < self._quiet_until
        if "OutOfMemoryError" not in told and "'maxmemory'" not in told:
            return not (is_quiet and "RestartFreqExceeded" in told)  # a worker that starts meanwhile
        if is_quiet:
            return False
        self._quiet_until = time.monotonic() + self._QUIET_SECONDS
        record.msg, record.args, record.exc_info = FAULTS["full"], ("at maxmemory",), None
        return True


_BRIEFLY_WHEN_FULL = _BrieflyWhenFull()


def create_app(settings: Settings) -> Celery:
    assert settings.redis_url
    for name in ("kombu.transport.redis", "celery.worker.consumer.consumer", "flower.events"):
        logging.getLogger(name).addFilter(_BRIEFLY_WHEN_FULL)
    # Read as for our own connections. Left to itself, kombu checks no certificate.
    url, given = urlsplit(settings.redis_url), connect(settings.redis_url).connection_pool.connection_kwargs
    tls = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
    tls |= {name: value for name, value in given.items() if name.startswith("ssl_")}
    app = _App("taskhand", loader="app", fixups=[], set_as_current=False)
    app.redis_url = f"{url.scheme}://{url.netloc}/{given.get('db', 0)}"
    app.conf.update(
        broker_use_ssl=url.scheme == "rediss" and tls,
        # Messages are acknowledged on arrival and never restored: the reaper is the only redelivery.
        # With one unacknowledged, a stock worker does not survive a restart of Redis.
        task_acks_late=False,
        task_ignore_result=True,
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
        worker_disable_rate_limits=True,
        worker_send_task_events=True,
        worker_hijack_root_logger=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        task_default_queue="default",
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "global_keyprefix": key_prefix(settings.database_schema),
            "ack_emulation": False,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
    )
    return app
