"""Tells the workers what this process's clients follow, and hands their notices to whoever is waiting."""

import asyncio
import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from taskhand._core.messaging.broker import Broker
from taskhand._core.messaging.notices import ROLL_CALL, Interest, Outbox, Text
from taskhand._core.messaging.watchers import RENEW_SECONDS

TICK_SECONDS = 0.5
"""How often listeners look at the database while Redis is away."""
LOOKS_PER_TICK = 100
"""When there are more, they take turns, so that an outage of Redis does not swamp the database."""
HEARTBEAT_SECONDS = 10
"""How often they look in any case, since a notice may be lost."""
MAX_BUFFERED_CHARACTERS = 256 * 1024

_TEXT_OVERHEAD = 100


class Listener:
    """Holds a flag and a bounded amount of text, however long its client fails to read."""

    def __init__(self) -> None:
        self.stale = False
        """There may be something new in the database."""
        self.overflowed = False
        """Text was dropped, and must be asked for again."""
        self._texts: list[Text] = []
        self._buffered = 0
        self._woken = asyncio.Event()

    def nudge(self) -> None:
        self.stale = True
        self._woken.set()

    def give(self, text: Text) -> None:
        if self._buffered < MAX_BUFFERED_CHARACTERS:
            self._buffered += len(text.text) + _TEXT_OVERHEAD
            self._texts.append(text)
            self._woken.set()
        else:
            self.overflowed = True

    def take_texts(self) -> list[Text]:
        texts, self._texts, self._buffered = self._texts, [], 0
        return texts

    async def wait(self) -> None:
        await self._woken.wait()
        self._woken.clear()


class Hub:
    def __init__(self, broker: Broker) -> None:
        self.closing = False
        self._broker = broker
        self._conversations: dict[str, set[Listener]] = {}
        self._endings: dict[str, set[Listener]] = {}
        self._has_told = False
        """The workers believe that this process wants something."""

    def listen_to_conversation(self, conversation_id: str) -> AbstractContextManager[Listener]:
        self._want(Interest(conversations={conversation_id}))
        return _subscribe(self._conversations, conversation_id)

    def listen_for_end(self, job_id: str) -> AbstractContextManager[Listener]:
        self._want(Interest(endings={job_id}))
        return _subscribe(self._endings, job_id)

    def _want(self, interest: Interest) -> None:
        self._has_told = True
        self._broker.send(Outbox(interest=interest))

    def _renew(self) -> None:
        if self._has_told:
            self._want(Interest(set(self._conversations), set(self._endings), is_whole=True))
            self._has_told = bool(self._conversations or self._endings)

    def ask_for_text(self, conversation_id: str) -> None:
        """Have the workers send the text so far."""
        self._broker.send(Outbox(watched={conversation_id}))

    def deliver(self, notice: Outbox) -> None:
        if ROLL_CALL in notice.topics:
            self._renew()
        for listeners, keys in ((self._conversations, notice.conversations), (self._endings, notice.ended)):
            for key in keys:
                for listener in listeners.get(key, ()):
                    listener.nudge()
        for text in notice.texts:
            for listener in self._conversations.get(text.conversation_id, ()):
                listener.give(text)

    async def tick(self) -> None:
        longest = int(HEARTBEAT_SECONDS / TICK_SECONDS)
        was_listening = False
        for tick in itertools.count():
            await asyncio.sleep(TICK_SECONDS)
            deaf = not (was_listening and self._broker.is_listening)
            was_listening = self._broker.is_listening
            if (deaf and was_listening) or tick % int(RENEW_SECONDS / TICK_SECONDS) == 0:
                self._renew()
            if deaf and was_listening and self._conversations:  # the text of the gap went unheard
                self._broker.send(Outbox(watched=set(self._conversations)))
            watched = (*self._conversations.items(), *self._endings.items())
            period = min(1 + len(watched) // LOOKS_PER_TICK, longest) if deaf else longest
            for key, listeners in watched:
                if hash(key) % period == tick % period:  # spread out, not all at once
                    for listener in listeners:
                        listener.nudge()

    def close(self) -> None:
        """End every stream and wait, so that the process can stop; clients reconnect elsewhere."""
        self.closing = True
        for listeners in (*self._conversations.values(), *self._endings.values()):
            for listener in listeners:
                listener.nudge()


@contextmanager
def _subscribe(registry: dict[str, set[Listener]], key: str) -> Iterator[Listener]:
    listener = Listener()
    listeners = registry.setdefault(key, set())
    listeners.add(listener)
    try:
        yield listener
    finally:
        listeners.remove(listener)
        if not listeners:
            del registry[key]
