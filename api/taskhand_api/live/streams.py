"""Following a job or a conversation: its stored events, with live text woven in between."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core.chat.model_text import partial_json
from taskhand._core.jsonio import JsonObject
from taskhand._core.messaging.notices import Text
from taskhand._core.schemas.jobs import FINAL_STATUSES
from taskhand._store import Store
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.records import conversations, events
from taskhand.errors import UnavailableError
from taskhand_api.access.auth import Caller
from taskhand_api.live.hub import HEARTBEAT_SECONDS, Hub

PAGE_SIZE = 25
"""The stored events that a stream holds at once, and so the most that a stalled client costs."""
_ENDINGS = tuple(f"job.{status}" for status in FINAL_STATUSES)
_ASK_AGAIN_SECONDS = 0.25
_MAX_FINISHED_REMEMBERED = 1000
# Each output.partial repeats all before it, so a long output gets one only as it grows by a share.
_EVERY_PARTIAL_UP_TO = 2000
_PARTIAL_GROWTH = 1.05


@dataclass(frozen=True)
class Streams:
    store: Store
    hub: Hub

    async def follow(
        self, conversation_id: str, after: int, job: JobRow | None = None
    ) -> AsyncGenerator[JsonObject | None]:
        """Every event past `after`, in order and once; `None` is a heartbeat. A job's stream ends with it."""
        answers, is_first_read = _Answers(), True
        asked_at = beat_at = time.monotonic()
        # Subscribe first, then read: nothing can fall between the two.
        with self.hub.listen_to_conversation(conversation_id) as listener:
            self.hub.ask_for_text(conversation_id)
            listener.stale = True
            while not self.hub.closing:
                texts = listener.take_texts()  # before the read, so that their step.started is in it
                while listener.stale:
                    listener.stale = False
                    try:
                        page = await self.store.read(_read_page, conversation_id, job, after)
                    except UnavailableError:
                        break
                    if page is None:
                        if not is_first_read:
                            return
                        page, after, listener.stale = [], 0, True  # the id is from before a deletion
                    is_first_read = False
                    listener.stale |= len(page) == PAGE_SIZE
                    for event in page:
                        for live in answers.before(event):
                            yield live
                        yield event
                        after = event["id"]
                        # An earlier ending belongs to an attempt that has since been retried.
                        if job is not None and event["type"] in _ENDINGS and after >= job.events:
                            return
                for text in texts:
                    if job is None or text.job_id == job.id:
                        for live in answers.extend(text):
                            yield live
                now = time.monotonic()
                if (answers.missed_text or listener.overflowed) and now - asked_at > _ASK_AGAIN_SECONDS:
                    answers.missed_text, listener.overflowed, asked_at = False, False, now
                    self.hub.ask_for_text(conversation_id)
                if now - beat_at > HEARTBEAT_SECONDS / 2:
                    beat_at = now
                    yield None
                await listener.wait()

    async def follow_as(
        self, caller: Caller, conversation_id: str, after: int, job: JobRow | None = None
    ) -> AsyncGenerator[JsonObject | None]:
        """`follow`, ending when the caller's right to the stream does."""
        async with aclosing(self.follow(conversation_id, after, job)) as stream:
            async for event in stream:
                if caller.grant is not None and caller.grant.expires_at < time.time():
                    return
                # The conversation may not have had an agent when the stream was opened.
                if job is None and caller.agents is not None and event is not None and "id" in event:
                    conversation = await self.store.read(conversations.find, conversation_id)
                    if conversation is None or conversation.agent not in (None, *caller.agents):
                        return
                yield event


def _read_page(
    connection: sa.Connection, conversation_id: str, job: JobRow | None, after: int
) -> list[JsonObject] | None:
    """`None` if there is no event `after`: the conversation has been deleted."""
    if job is None:
        page = events.read(connection, "conversation", conversation_id, after, PAGE_SIZE)
    else:
        page = events.read(connection, "job", job.id, after, PAGE_SIZE)
    return None if not page and after and events.last_id(connection, conversation_id) < after else page


@dataclass(slots=True)
class _Answer:
    tries: int
    text: str = ""
    partial: object = None
    parsed: int = 0

    def next_partial(self) -> object:
        """The typed output so far, if it is worth sending."""
        if _EVERY_PARTIAL_UP_TO < len(self.text) < self.parsed * _PARTIAL_GROWTH:
            return None
        self.parsed = len(self.text)
        partial = partial_json(self.text)
        if partial in (None, self.partial):
            return None
        self.partial = partial
        return partial


class _Answers:
    """The text that this client has been sent for each open model step."""

    def __init__(self) -> None:
        self.missed_text = False
        self._open: dict[tuple[str, str], _Answer] = {}
        self._finished: dict[tuple[str, str], None] = {}

    def before(self, event: JsonObject) -> Iterator[JsonObject]:
        """The live events that must precede a stored one."""
        data = event["data"]
        if event["type"] not in ("step.started", "step.finished") or data["kind"] != "model":
            return
        key = (event["job_id"], data["step"])
        if event["type"] == "step.started":
            self._finished.pop(key, None)
            if key not in self._open or self._open[key].tries < data["tries"]:
                self._open[key] = _Answer(data["tries"])
                if data["tries"] > 1:
                    yield _live("text.reset", key)
            return
        sent = self._open.pop(key, _Answer(0)).text
        self._finished[key] = None
        if len(self._finished) > _MAX_FINISHED_REMEMBERED:
            del self._finished[next(iter(self._finished))]
        # The stored text makes up for whatever Redis did not bring.
        whole = data.get("text", sent)
        if not whole.startswith(sent):
            sent = ""
            yield _live("text.reset", key)
        if len(whole) > len(sent):
            yield _live("text.delta", key, offset=len(sent), text=whole[len(sent) :])

    def extend(self, piece: Text) -> Iterator[JsonObject]:
        key = (piece.job_id, piece.step)
        if key in self._finished:
            return
        answer = self._open.setdefault(key, _Answer(piece.tries))
        if piece.tries < answer.tries:
            return  # from a try that was given up
        if piece.tries > answer.tries:
            answer = self._open[key] = _Answer(piece.tries)
            yield _live("text.reset", key)
        offset = len(answer.text)
        if piece.offset > offset:
            self.missed_text = True
        elif new := piece.text[offset - piece.offset :]:
            answer.text += new
            yield _live("text.delta", key, offset=offset, text=new)
            if piece.typed and (partial := answer.next_partial()) is not None:
                yield _live("output.partial", key, output=partial)


def _live(type: str, key: tuple[str, str], **data: object) -> JsonObject:
    return {"type": type, "job_id": key[0], "data": {"step": key[1], **data}}
