"""Event streams that reconnect by themselves, with no gap and no text said twice."""

import time
from collections.abc import AsyncGenerator, Iterator

import httpx2

from taskhand._core.schemas.jobs import FINAL_STATUSES, Event
from taskhand.client._session import Backoff, Session, route

HEALTHY_SECONDS = 5  # a connection that lasted this long was not one more failed try


class TextTracker:
    """Rewrites text events so that each `text.delta` goes on exactly where its step's text stopped.

    A step's text starts again after a reconnect, a retry or a crash. As long as it agrees with what was
    passed on, nothing is said; a `text.reset` is passed on only once it differs.
    """

    def __init__(self) -> None:
        self._texts: dict[tuple[str | None, str], str] = {}
        self._finished: set[tuple[str | None, str]] = set()

    def rewrite(self, event: Event) -> Iterator[Event]:
        key = (event.job_id, event.data.get("step", ""))
        if event.type == "text.delta":
            said, offset = self._texts.get(key, ""), event.data["offset"]
            # Live text may be lost or late. The stored `step.finished` makes up for a hole.
            if key not in self._finished and offset <= len(said):
                text = said[:offset] + event.data["text"]
                if not said.startswith(text):
                    yield from self._change(key, text)
            return
        if event.type == "step.started":
            self._finished.discard(key)
        elif event.type == "step.finished" and event.data.get("kind") == "model":
            if event.data.get("status") == "succeeded":  # otherwise the text stays as far as it got
                yield from self._change(key, event.data.get("text") or "")
                del self._texts[key]
            self._finished.add(key)
        if event.type != "text.reset":
            yield event

    def _change(self, key: tuple[str | None, str], text: str) -> Iterator[Event]:
        job_id, step = key
        said, self._texts[key] = self._texts.get(key, ""), text
        if not text.startswith(said):
            said = ""
            yield Event(type="text.reset", job_id=job_id, data={"step": step})
        if rest := text[len(said) :]:
            yield Event(
                type="text.delta", job_id=job_id, data={"step": step, "offset": len(said), "text": rest}
            )


class EventStream:
    """A place in a job's or a conversation's events. Reading again goes on from there."""

    def __init__(self, session: Session, path: str, after: int, job_id: str | None = None) -> None:
        self._session = session
        self._path = path
        self._after = after
        self._job_id = job_id
        self._tracker = TextTracker()
        self._unread: list[Event] = []

    async def read(self) -> AsyncGenerator[Event]:
        session = self._session
        backoff = Backoff(session.wire, session.reconnect_seconds)
        while self._unread:
            yield self._unread.pop(0)
        while True:
            broke: Exception = EOFError("the event stream ended early")
            headers = {"Accept": "text/event-stream", "Last-Event-ID": str(self._after)}
            try:
                async with session.open(
                    "GET", self._path, headers=headers, patient=True, stream=True
                ) as reply:
                    opened = time.monotonic()
                    async for frame in session.wire.frames(reply):
                        event = self._accept(frame.data)
                        while self._unread:
                            yield self._unread.pop(0)
                        if event and event.type == "job.succeeded" and event.job_id == self._job_id:
                            return
            except httpx2.TransportError as error:
                broke = error
            if await self._has_ended():
                return
            if headers["Last-Event-ID"] != str(self._after) or time.monotonic() - opened > HEALTHY_SECONDS:
                backoff = Backoff(session.wire, session.reconnect_seconds)
            if not await backoff.pause():
                raise session.unavailable(broke) from broke

    def _accept(self, data: str) -> Event | None:
        try:
            event = Event.model_validate_json(data)
        except ValueError:  # a heartbeat
            return None
        if event.id is None or event.id > self._after:
            self._after = event.id or self._after
            self._unread.extend(self._tracker.rewrite(event))
        return event

    async def _has_ended(self) -> bool:
        """A closed stream proves nothing: the API may be stopping, and a failed job may have been retried."""
        if self._job_id is None:
            return False
        job = await self._session.call("GET", route("jobs", self._job_id), patient=True)
        if job["status"] not in FINAL_STATUSES:
            return False
        rest = await self._session.call(
            "GET", self._path, params={"after": self._after, "limit": 1}, patient=True
        )
        return not rest["data"]
