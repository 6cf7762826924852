"""Celery's consumer, in a thread beside the engine's loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable

from celery import Celery
from celery.worker import state

from taskhand._core.messaging.envelope import TASK_NAME
from taskhand_workers.consumer.app import create_app
from taskhand_workers.consumer.intake import Intake, is_popping
from taskhand_workers.consumer.pool import LoopPool
from taskhand_workers.consumer.task_events import GatheredEvents
from taskhand_workers.engine.engine import Engine


class Consumer(threading.Thread):
    """Make it on the engine's loop, where `on_exit` is called too."""

    def __init__(self, engine: Engine, on_exit: Callable[[], None]) -> None:
        super().__init__(name="celery-consumer", daemon=True)
        self._on_exit = on_exit
        # As `startup.load` does, for an app of the user's that is first imported inside a tool.
        Celery.on_init = lambda app: app.set_as_current and app.set_default()
        app = create_app(engine.host.settings)
        app.task(name=TASK_NAME, typing=False, shared=False)(engine.run)
        app.steps["consumer"].update((Intake, GatheredEvents))
        LoopPool.engine, LoopPool.loop = engine, asyncio.get_running_loop()
        self._controller = app.WorkController(
            hostname=f"taskhand@{engine.host.worker_id}",
            pool_cls=LoopPool,
            concurrency=engine.host.settings.concurrency,
            queues=list(engine.queues),
            without_gossip=True,
            without_mingle=True,
        )
        self.pool: LoopPool = self._controller.pool

    def run(self) -> None:
        try:
            self._controller.start()
        finally:
            self.pool.loop.call_soon_threadsafe(self._on_exit)

    async def settle(self) -> None:
        """Wait for a pop that is still under way. It lasts a second at most; what it brings is sent back."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1.5):
                while is_popping(self.pool.consumer):
                    await asyncio.sleep(0.02)
        await asyncio.sleep(0.02)

    async def stop(self) -> None:
        self.pool.tell(lambda: setattr(state, "should_stop", 0))
        await asyncio.to_thread(self.join, 2)
