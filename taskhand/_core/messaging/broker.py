"""Redis, as both sides use it: Celery's queues for doorbells, and two channels for notices.

Sending never waits, so a Redis that is down or frozen delays nobody. What is lost, the database repairs.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any, Literal

from redis import Redis as SyncRedis
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError, ResponseError

from taskhand._core import jsonio
from taskhand._core.messaging import envelope
from taskhand._core.messaging.notices import Outbox, Text
from taskhand.errors import ConfigError

REDIS_ERRORS = (RedisError, OSError)

Audience = Literal["api", "workers"]
Health = Literal["ok", "unreachable", "full", "refusing"]

FAULTS: dict[Health, str] = {
    "unreachable": "Redis cannot be reached (%s). Jobs are kept, and sent when it is back.",
    "full": "Redis is full (%s). Jobs are kept, but none starts until you free memory or raise maxmemory.",
    "refusing": "Redis refuses writes (%s). Jobs are kept, and sent when it takes them again.",
}

_TIMEOUT_SECONDS = 2
_OPTIONS: dict[str, Any] = {
    "socket_timeout": _TIMEOUT_SECONDS,
    "socket_connect_timeout": _TIMEOUT_SECONDS,
    "protocol": 2,
}
_PING_SECONDS = 5
_PROBE_SECONDS = 1
# Word of new events alone waits this long for company; nothing that moves a job, and no text, does.
_GATHER_SECONDS = 0.025

log = logging.getLogger(__name__)


def connect(url: str | None) -> Redis:
    if url is None:
        raise ConfigError(
            "No Redis is set. Set TASKHAND_REDIS_URL, or use `taskhand up`, which brings its own."
        )
    try:
        client: Redis = Redis.from_url(url, retry=Retry(NoBackoff(), 0), **_OPTIONS)
    except ValueError:
        raise ConfigError("TASKHAND_REDIS_URL must be like redis://HOST:6379/0 or rediss://...") from None
    return client


def refuse_cluster(url: str | None) -> None:
    """Raises `ConfigError`, also for a bad URL. A Redis that is away passes: parts start in any order."""
    connect(url)
    try:
        with SyncRedis.from_url(str(url), retry=None, **_OPTIONS) as client:
            info: Any = client.info("cluster")
        is_cluster = info.get("cluster_enabled")
    except REDIS_ERRORS as error:
        is_cluster = "cluster mode" in str(error)  # its answer to any database number but 0
    if is_cluster:
        raise ConfigError(
            "TASKHAND_REDIS_URL is a Redis Cluster, in which Celery's queues do not work. "
            "Use a Redis with cluster mode off."
        )


def key_prefix(schema: str | None) -> str:
    """What every key and channel starts with, Celery's too. Each schema is an installation of its own."""
    return f"taskhand:{schema}:" if schema else "taskhand:"


class Broker:
    def __init__(self, redis: Redis, schema: str | None = None) -> None:
        self.redis = redis
        self.prefix = key_prefix(schema)
        self.is_listening = False
        # Channels ignore Redis's database number, so two installations on one server need it in the name.
        self._channels = f"{self.prefix}{redis.connection_pool.connection_kwargs.get('db', 0)}:"
        self._outbox: Outbox | None = None
        self._sender: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._health: Health = "ok"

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

    def list_key(self, queue: str, priority: int) -> str:
        return self.prefix + envelope.list_name(queue, priority)

    def deal_key(self, queue: str) -> str:
        """It exists while the queue's messages are dealt out among tenants."""
        return f"{self.prefix}deal:{queue}"

    def _commands(self, outbox: Outbox) -> list[tuple[Any, ...]]:
        lists: dict[str, list[bytes]] = {}
        for bell in outbox.doorbells:
            lists.setdefault(self.list_key(bell.queue, bell.priority), []).append(
                envelope.celery_message(bell)
            )
        commands: list[tuple[Any, ...]] = [("LPUSH", name, *messages) for name, messages in lists.items()]
        topics = list(outbox.topics)
        texts = [tuple(text) for text in outbox.texts]
        to_api = {"conversations": list(outbox.conversations), "ended": outbox.ended, "texts": texts}
        to_workers = {"revoked": outbox.revoked, "woken": list(outbox.woken), "watched": list(outbox.watched)}
        for audience, notice in (("api", to_api), ("workers", to_workers)):
            if topics or any(notice.values()):
                commands.append(
                    ("PUBLISH", self._channels + audience, jsonio.dump_bytes({**notice, "topics": topics}))
                )
        return commands

    async def _execute(self, commands: list[tuple[Any, ...]]) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            await pipeline.execute()
        except REDIS_ERRORS as error:
            self._note_fault(error)
        else:
            # A full Redis still passes notices on.
            if self._health == "unreachable" or commands[0][0] == "LPUSH":
                self._note_recovery()

    async def probe(self) -> Health:
        """Whether Redis would take a message. It judges this as a write, though nothing is stored."""
        try:
            await self.redis.set(f"{self.prefix}probe", "", xx=True)
        except REDIS_ERRORS as error:
            self._note_fault(error)
        else:
            self._note_recovery()
        return self._health

    async def watch(self) -> None:
        """Keep `health` fresh until cancelled, so that nobody who asks waits for Redis."""
        while not _is_cancelled():
            await asyncio.sleep(_PROBE_SECONDS)
            await self.probe()

    @property
    def health(self) -> Health:
        return self._health if self.is_listening else "unreachable"

    def _note_fault(self, error: Exception) -> None:
        refusal: Health = "full" if isinstance(error, OutOfMemoryError) else "refusing"
        health = refusal if isinstance(error, ResponseError) else "unreachable"
        if health != self._health:
            log.warning(FAULTS[health], str(error).rpartition("caused error: ")[2])
        self._health = health

    def _note_recovery(self) -> None:
        if self._health != "ok":
            log.info("Redis takes messages again.")
        self._health = "ok"

    async def oldest_sent_at(self, queue: str, priority: int) -> float | None:
        """When the message at the head of this list was sent; `None` if the list is empty."""
        asking: Any = self.redis.pipeline(transaction=False).lindex(self.list_key(queue, priority), -1)
        message, is_dealt = await asking.exists(self.deal_key(queue)).execute()
        if is_dealt:
            return 0.0  # every deal sends the next jobs afresh, so none can be lost
        try:
            return None if message is None else envelope.sent_at(message)
        except (KeyError, TypeError, ValueError):
            return 0.0  # not ours; it will be gone once a worker is free

    async def listen(self, audience: Audience, on_notice: Callable[[Outbox], None]) -> None:
        """Deliver notices until cancelled, through any outage. `is_listening` says whether they can come."""
        while not _is_cancelled():
            subscription = self.redis.pubsub()
            try:
                await subscription.subscribe(self._channels + audience)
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
        while not _is_cancelled():
            message = await subscription.get_message(timeout=_TIMEOUT_SECONDS if pinged else _PING_SECONDS)
            if message is None:
                if pinged:
                    return  # a frozen server keeps its sockets open
                await subscription.ping()
            pinged, self.is_listening = message is None, True
            if message is not None and message["type"] == "message":
                on_notice(_read_notice(message["data"]))


def _is_cancelled() -> bool:
    """The client sends under `asyncio.wait_for`, which on Python 3.11 can swallow a cancellation."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _read_notice(data: bytes) -> Outbox:
    notice = jsonio.loads(data)
    return Outbox(
        conversations=set(notice.get("conversations", ())),
        ended=notice.get("ended", []),
        texts=[Text(*text) for text in notice.get("texts", ())],
        revoked=notice.get("revoked", []),
        woken=set(notice.get("woken", ())),
        watched=set(notice.get("watched", ())),
        topics=set(notice["topics"]),
    )
