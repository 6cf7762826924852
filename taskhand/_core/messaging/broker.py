"""Redis, as both sides use it: Celery's queues for doorbells, and channels for notices.

One channel reaches all workers, and one all API processes. Each of those has another for what it watches.

Sending never waits, so a Redis that is down or frozen delays nobody. What is lost, the database repairs.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable, Iterator
from typing import Any, Literal

from redis import Redis as SyncRedis
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError, ResponseError

from taskhand._core import jsonio
from taskhand._core.messaging import envelope
from taskhand._core.messaging.notices import ROLL_CALL, Interest, Outbox, Text
from taskhand._core.messaging.watchers import Watchers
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
# Every worker reads every interest, so this bounds how many messages one API process makes them read.
_GATHER_INTEREST_SECONDS = 0.005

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
        self._address = secrets.token_hex(8)
        self._watchers: Watchers | None = None
        """Only a worker that is listening knows them. Any other process tells every API process."""
        self._outbox: Outbox | None = None
        self._is_due = False
        self._sender: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._health: Health = "ok"

    def is_watched(self, conversation_id: str) -> bool:
        return self._watchers is None or self._watchers.is_watched(conversation_id)

    def send(self, outbox: Outbox) -> None:
        """Whatever gathers while one round trip is under way goes in the next that is due."""
        if self._watchers is not None:
            self._watchers.trim(outbox)
        if (
            outbox.doorbells
            or outbox.ended
            or outbox.texts
            or outbox.revoked
            or outbox.woken
            or outbox.topics
        ):
            patience = 0.0
        elif outbox.interest or outbox.watched:
            patience = _GATHER_INTEREST_SECONDS
        elif outbox.conversations:
            patience = _GATHER_SECONDS
        else:
            return
        if self._outbox is None:
            self._outbox = outbox
        else:
            self._outbox.absorb(outbox)
        if patience:
            self._send_within(patience)
        else:
            self._start_sending()

    def _send_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is not None:
            if self._timer.when() <= loop.time() + seconds:
                return
            self._timer.cancel()
        self._timer = loop.call_later(seconds, self._start_sending)

    def _start_sending(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        self._is_due = self._outbox is not None
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())

    async def close(self) -> None:
        self._start_sending()
        if self._sender is not None:
            await self._sender
        await self.redis.aclose()

    async def _send_all(self) -> None:
        try:
            while self._is_due and self._outbox is not None:
                outbox, self._outbox, self._is_due = self._outbox, None, False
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
        for channel, notice in self._notices(outbox):
            if any(notice.values()):
                commands.append(("PUBLISH", self._channels + channel, jsonio.dump_bytes(notice)))
        return commands

    def _notices(self, outbox: Outbox) -> Iterator[tuple[str, dict[str, Any]]]:
        if self._watchers is None:
            yield "api", _for_api(outbox)
        else:
            yield "api", _for_api(Outbox(topics=outbox.topics))
            for address, part in self._watchers.parts(outbox):
                yield f"api:{address}", _for_api(part)
        to_workers = {"revoked": outbox.revoked, "woken": list(outbox.woken), "watched": list(outbox.watched)}
        wanted = outbox.interest
        interest = wanted and (self._address, [*wanted.conversations], [*wanted.endings], wanted.is_whole)
        yield "workers", {**to_workers, "interest": interest, "topics": list(outbox.topics)}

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
        channels = [audience, f"api:{self._address}"] if audience == "api" else [audience]
        while not _is_cancelled():
            subscription = self.redis.pubsub()
            try:
                await subscription.subscribe(*(self._channels + channel for channel in channels))
                await self._receive(subscription, audience, on_notice)
            except REDIS_ERRORS:
                pass  # `_execute` reports the outage
            finally:
                self.is_listening, self._watchers = False, None
                with contextlib.suppress(*REDIS_ERRORS):
                    await subscription.aclose()
            await asyncio.sleep(0.5)

    async def _receive(
        self, subscription: Any, audience: Audience, on_notice: Callable[[Outbox], None]
    ) -> None:
        pinged = False
        while not _is_cancelled():
            message = await subscription.get_message(timeout=_TIMEOUT_SECONDS if pinged else _PING_SECONDS)
            if message is None:
                if pinged:
                    return  # a frozen server keeps its sockets open
                await subscription.ping()
            pinged, self.is_listening = message is None, True
            if message is not None and message["type"] == "message":
                on_notice(self._take(jsonio.loads(message["data"])))
            elif message is not None and message["type"] == "subscribe" and audience == "workers":
                self._watchers = Watchers()
                self.send(Outbox(topics={ROLL_CALL}))

    def _take(self, data: dict[str, Any]) -> Outbox:
        notice = _read_notice(data)
        if data.get("interest") and self._watchers is not None:
            address, conversations, endings, is_whole = data["interest"]
            new = self._watchers.hear(address, Interest(set(conversations), set(endings), is_whole))
            self.send(self._watchers.missed_by(new))
            notice.watched |= new.conversations
        return notice


def _is_cancelled() -> bool:
    """The client sends under `asyncio.wait_for`, which on Python 3.11 can swallow a cancellation."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _for_api(outbox: Outbox) -> dict[str, Any]:
    news = {"conversations": list(outbox.conversations), "ended": outbox.ended, "topics": list(outbox.topics)}
    return {**news, "texts": [tuple(text) for text in outbox.texts]}


def _read_notice(notice: dict[str, Any]) -> Outbox:
    return Outbox(
        conversations=set(notice.get("conversations", ())),
        ended=notice.get("ended", []),
        texts=[Text(*text) for text in notice.get("texts", ())],
        revoked=notice.get("revoked", []),
        woken=set(notice.get("woken", ())),
        watched=set(notice.get("watched", ())),
        topics=set(notice["topics"]),
    )
