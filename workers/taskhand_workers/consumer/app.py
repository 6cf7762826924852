"""The Celery application, as workers and Flower share it."""

from celery import Celery


def create_app(redis_url: str) -> Celery:
    app = Celery("taskhand", broker=redis_url, set_as_current=False)
    app.conf.update(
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
            "ack_emulation": False,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
    )
    return app
