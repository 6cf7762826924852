"""When a worker asks Redis for a message. The one use of a private part of kombu: `Channel._in_poll`."""

from typing import Any, ClassVar

from celery import bootsteps


def is_popping(consumer: Any) -> bool:
    """Whether Redis may yet hand over a message."""
    tasks = consumer and consumer.task_consumer
    return bool(tasks and tasks.channel and tasks.channel._in_poll)


class Intake(bootsteps.StartStopStep):  # type: ignore[misc]
    """Asks Redis for a message only while the pool wants one, so that the backlog stays for others."""

    requires: ClassVar = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        pool, channel = consumer.pool, consumer.task_consumer.channel
        pool.consumer = consumer
        channel.do_restore = False
        # A pop that is already under way is always read, or its message would be lost.
        channel.qos.can_consume = lambda: bool(channel._in_poll) or pool.wants_work()
