"""When a worker asks Redis for messages.

The only uses of kombu's private parts are here: `Channel._in_poll` and `Transport._deliver`.
"""

from contextlib import suppress
from typing import Any, ClassVar

from celery import bootsteps

from taskhand._core import jsonio
from taskhand._core.messaging.broker import REDIS_ERRORS
from taskhand._core.messaging.envelope import list_name


def is_popping(consumer: Any) -> bool:
    """Whether Redis may yet hand over a message."""
    tasks = consumer and consumer.task_consumer
    return bool(tasks and tasks.channel and tasks.channel._in_poll)


def pop_more(consumer: Any, queue: str, priority: int, count: int) -> None:
    """From a backlog. kombu would spend a round trip, and a turn of each thread, on every message."""
    channel = consumer.task_consumer.channel
    with suppress(*REDIS_ERRORS), channel.conn_or_acquire() as redis:  # the next wait meets the fault too
        for message in redis.rpop(list_name(queue, priority), count) or ():
            channel.connection._deliver(jsonio.loads(message), queue)


class Intake(bootsteps.StartStopStep):  # type: ignore[misc]
    """Asks Redis for a message only while the pool wants one, so that the backlog stays for others."""

    requires: ClassVar = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        pool, channel = consumer.pool, consumer.task_consumer.channel
        pool.consumer = consumer
        channel.do_restore = False
        # A pop that is already under way is always read, or its message would be lost.
        channel.qos.can_consume = lambda: bool(channel._in_poll) or pool.wants_work()
