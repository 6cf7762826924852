"""Celery's events for Flower, many to a message. Left alone, it sends those of each turn of its loop."""

from typing import Any, ClassVar

from celery import bootsteps

GATHER_SECONDS = 0.25
MAX_GATHERED = 500


class GatheredEvents(bootsteps.StartStopStep):  # type: ignore[misc]
    requires: ClassVar = ("celery.worker.consumer.events:Events",)

    def start(self, consumer: Any) -> None:
        dispatcher, is_due = consumer.event_dispatcher, False

        def flush() -> None:
            nonlocal is_due
            is_due = False
            dispatcher.flush()

        def flush_soon() -> None:
            nonlocal is_due
            if not is_due:
                is_due = True
                consumer.timer.call_after(GATHER_SECONDS, flush)

        dispatcher.buffer_limit, dispatcher.on_send_buffered = MAX_GATHERED, flush_soon

    def stop(self, consumer: Any) -> None:
        """If Redis is away, this moves them to the buffer that the next connection takes over."""
        if consumer.event_dispatcher is not None:
            consumer.event_dispatcher.flush(errors=False)

    shutdown = stop
