"""Redis, as both sides use it: Celery's queues for doorbells, and two channels for notices.

Sending never waits, so a Redis that is down or frozen delays nobody. What is lost, the database repairs.
"""

import asyncio
import base64
import contextlib
import logging
from collections.abc import Callable
from typing import Any, Literal

import uuid_utils
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from taskhand._core import jsonio
from taskhand._core.notices import Doorbell, Outbox, Text
from taskhand.errors import ConfigError

TASK_NAME = "taskhand.run"
REDIS_ERRORS = (RedisError, OSError)

Audience = Literal["api", "workers"]

_TIMEOUT_SECONDS = 2
_PING_SECONDS = 5
# Word of new events alone waits this long for company; nothing that moves a job, and no text, does.
_GATHER_SECONDS = 0.025

log = logging.getLogger(__name__)


def connect(url: str | None) -> Redis:
    if url is None:
        raise ConfigError(
            "No Redis is set. Set TASKHAND_REDIS_URL, or use `taskhand up`, which brings its own."
        )
    try:
        client: Redis = Redis.from_url(
            url,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )
    except ValueError:
        raise ConfigError("TASKHAND_REDIS_URL must be like redis://HOST:6379/0 or rediss://...") from None
    return client


def list_name(queue: str, priority: int) -> str:
    """Where kombu keeps one priority of a queue."""
    return f"{queue}\x06\x16{priority}" if priority else queue


def celery_message(bell: Doorbell) -> bytes:
    """Celery's message protocol, version 2, in kombu's envelope. `send_task` would block the loop."""
    task_id = str(uuid_utils.uuid4())  # fresh at every send: a repeated one corrupts Flower's view
    args = (bell.agent, bell.job_id)
    headers = {"lang": "py", "task": TASK_NAME, "id": task_id, "root_id": task_id, "sent_at": bell.sent_at}
    return jsonio.dump_bytes(
        {
            "body": base64.b64encode(jsonio.dump_bytes([args, {}, {}])).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers | {"shadow": bell.agent, "argsrepr": repr(args), "kwargsrepr": "{}"},
            "properties": {
                "correlation_id": task_id,
                "delivery_info": {"exchange": "", "routing_key": bell.queue},
                "priority": bell.priority,
                "body_encoding": "base64",
                "delivery_tag": task_id,
            },
        }
    )


def read_doorbell(message: bytes) -> Doorbell:
    envelope = jsonio.loads(message)
    (agent, job_id), _, _ = jsonio.loads(base64.b64decode(envelope["body"]))
    properties = envelope["properties"]
    queue, priority = properties["delivery_info"]["routing_key"], properties["priority"]
    return Doorbell(job_id, agent, queue, priority, envelope["headers"]["sent_at"])


class Broker:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self.is_listening = False
        # Channels ignore Redis's database number, so two installations on one server need it in the name.
        self._prefix = f"taskhand:{redis.connection_pool.connection_kwargs.get('db', 0)}:"
        self._outbox: Outbox | None = None
        self._sender: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._failing = False

    def send(self, outbox: Outbox) -> None:
        """Whatever gathers while one round trip is under way goes in the next."""
        is_urgent = outbox != Outbox(conversations=outbox.conversations)
        if self._outbox is None:
            self._outbox = outbox
        else:
            self._outbox.absorb(outbox)
        if is_urgent:
            self._start_sending()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._start_sending)

    def _start_sending(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())

    async def close(self) -> None:
        self._start_sending()
        if self._sender is not None:
            await self._sender
        await self.redis.aclose()

    async def _send_all(self) -> None:
        try:
            while self._outbox is not None:
                outbox, self._outbox = self._outbox, None
                if commands := self._commands(outbox):
                    await self._execute(commands)
        finally:
            self._sender = None

    def _commands(self, outbox: Outbox) -> list[tuple[Any, ...]]:
        lists: dict[str, list[bytes]] = {}
        for bell in outbox.doorbells:
            lists.setdefault(list_name(bell.queue, bell.priority), []).append(celery_message(bell))
        commands: list[tuple[Any, ...]] = [("LPUSH", name, *messages) for name, messages in lists.items()]
        topics = list(outbox.topics)
        texts = [tuple(text) for text in outbox.texts]
        to_api = {"conversations": list(outbox.conversations), "ended": outbox.ended, "texts": texts}
        to_workers = {"revoked": outbox.revoked, "watched": list(outbox.watched)}
        for audience, notice in (("api", to_api), ("workers", to_workers)):
            if topics or any(notice.values()):
                commands.append(
                    ("PUBLISH", self._prefix + audience, jsonio.dump_bytes({**notice, "topics": topics}))
                )
        return commands

    async def _execute(self, commands: list[tuple[Any, ...]]) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            await pipeline.execute()
        except REDIS_ERRORS as error:
            if not self._failing:
                log.warning("Redis cannot be reached (%s). Jobs are kept, and sent when it is back.", error)
            self._failing = True
        else:
            self._failing = False

    async def oldest_sent_at(self, queue: str, priority: int) -> float | None:
        """When the message at the head of this list was sent; `None` if the list is empty."""
        message: Any = await self.redis.lindex(list_name(queue, priority), -1)
        try:
            return None if message is None else read_doorbell(message).sent_at
        except (KeyError, TypeError, ValueError):
            return 0.0  # not ours; it will be gone once a worker is free

    async def listen(self, audience: Audience, on_notice: Callable[[Outbox], None]) -> None:
        """Deliver notices until cancelled, through any outage. `is_listening` says whether they can come."""
        while True:
            subscription = self.redis.pubsub()
            try:
                await subscription.subscribe(self._prefix + audience)
                await self._receive(subscription, on_notice)
            except REDIS_ERRORS:
                pass  # `_execute` reports the outage
            finally:
                self.is_listening = False
                with contextlib.suppress(*REDIS_ERRORS):
                    await subscription.aclose()
            await asyncio.sleep(0.5)

    async def _receive(self, subscription: Any, on_notice: Callable[[Outbox], None]) -> None:
        pinged = False
        while True:
            message = await subscription.get_message(timeout=_TIMEOUT_SECONDS if pinged else _PING_SECONDS)
            if message is None:
                if pinged:
                    return  # a frozen server keeps its sockets open
                await subscription.ping()
            pinged, self.is_listening = message is None, True
            if message is not None and message["type"] == "message":
                on_notice(_read_notice(message["data"]))


def _read_notice(data: bytes) -> Outbox:
    notice = jsonio.loads(data)
    return Outbox(
        conversations=set(notice.get("conversations", ())),
        ended=notice.get("ended", []),
        texts=[Text(*text) for text in notice.get("texts", ())],
        revoked=notice.get("revoked", []),
        watched=set(notice.get("watched", ())),
        topics=set(notice["topics"]),
    )
