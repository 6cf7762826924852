"""A job as a response of the Responses API, whole or as its events."""

import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

from taskhand._core.jsonio import JsonObject
from taskhand._store.db import scope
from taskhand._store.db.tables.jobs import WholeJob
from taskhand_api.adapters.openai.answers import Retried, Words, follow_answer, output_text, usage
from taskhand_api.services import Services

PREFIX = "resp_"

_STATUSES = {"running": "in_progress", "waiting": "in_progress", "succeeded": "completed"}
# Text is cut into deltas by its content and not by its timing, so that a replay has the same numbers.
_WORD = re.compile(r"\s*\S{1,16}|\s+")
_NUMBERS_PER_EVENT = 10_000_000


def parse_id(response_id: str) -> tuple[str, int]:
    """Its job's id, and the event that it begins after: each answer to a question begins a new response."""
    job_id, _, after = response_id.removeprefix(PREFIX).partition("_")
    return job_id, int(after) if after.isdecimal() and len(after) < 18 else 0


def beginning(job: WholeJob, after: int, **asked: object) -> WholeJob:
    """The job as the response that begins after this event of its own."""
    return replace(
        job, options=replace(job.options, response=job.options.response | asked | {"after": after})
    )


def _name(job: WholeJob) -> str:
    return f"{job.id}_{after}" if (after := job.options.response.get("after")) else job.id


def response(job: WholeJob, index: int = 0) -> JsonObject:
    asked = job.options.response
    status = _STATUSES.get(job.status, job.status)
    if status == "queued" and job.started_at is not None:
        status = "in_progress"
    error = {"code": job.error_code, "message": scope.told(job.error_message, job.error_code)}
    return {
        "id": PREFIX + _name(job),
        "object": "response",
        "created_at": int(job.created_at),
        "model": job.agent,
        "status": status,
        "background": asked.get("background", False),
        "previous_response_id": asked.get("previous_response_id"),
        "instructions": asked.get("instructions"),
        "metadata": job.meta,
        "output": [_item(job, index, "completed", output_text(job))] if status == "completed" else [],
        "error": error if status == "failed" else None,
        "incomplete_details": None,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "usage": None if job.finished_at is None else usage(job, "input", "output"),
    }


async def events(api: Services, job: WholeJob, starting_after: int) -> AsyncGenerator[JsonObject | None]:
    stream = _Stream(job)
    for event in stream.begin():
        if event["sequence_number"] > starting_after:
            yield event
    after = job.options.response.get("after", 0)
    async with aclosing(follow_answer(api, job, after, or_question=True)) as answer:
        async for item in answer:
            if item is None:
                yield None
                continue
            if isinstance(item, WholeJob):
                item = replace(item, options=job.options)
            for event in stream.take(item):
                if event["sequence_number"] > starting_after:
                    yield event


class _Stream:
    def __init__(self, job: WholeJob) -> None:
        self._job = job
        self._number = self._index = -1
        self._step: str | None = None
        """Of the open item, if there is one."""
        self._text = self._held = ""

    def begin(self) -> Iterator[JsonObject]:
        fresh: JsonObject = response(self._job) | {"output": [], "error": None, "usage": None}
        yield self._event("created", response=fresh | {"status": "queued"})
        yield self._event("in_progress", response=fresh | {"status": "in_progress"})

    def take(self, item: Words | Retried | WholeJob) -> Iterator[JsonObject]:
        if isinstance(item, Words):
            yield from self._open(item.step)
            yield from self._say(item.text)
        elif isinstance(item, Retried):
            yield from self._open(item.step)
            yield from self._abandon(item.event_id)
        elif item.status == "succeeded":
            if self._step is None or self._text + self._held != output_text(item):
                yield from self._open("")
                yield from self._say(output_text(item))
            yield from self._close("completed")
            yield self._event("completed", response=response(item, self._index))
        else:
            yield from self._abandon(item.events)
            yield self._event("failed" if item.status == "failed" else "incomplete", response=response(item))

    def _abandon(self, event_id: int) -> Iterator[JsonObject]:
        # The words of a failed call are not stored, so the numbers jump to where a replay finds them too.
        self._number, self._held = max(self._number, event_id * _NUMBERS_PER_EVENT), ""
        yield from self._close("incomplete")

    def _open(self, step: str) -> Iterator[JsonObject]:
        if step == self._step:
            return
        yield from self._close("completed")
        self._step, self._text = step, ""
        self._index += 1
        item: JsonObject = _item(self._job, self._index, "in_progress", "") | {"content": []}
        yield self._event("output_item.added", output_index=self._index, item=item)
        yield self._text_event("content_part.added", part=_part(""))

    def _say(self, text: str) -> Iterator[JsonObject]:
        *words, self._held = _WORD.findall(self._held + text) or [""]  # the last may still grow
        yield from map(self._delta, words)

    def _delta(self, word: str) -> JsonObject:
        self._text += word
        return self._text_event("output_text.delta", delta=word, logprobs=[])

    def _close(self, status: str) -> Iterator[JsonObject]:
        if self._step is None:
            return
        if self._held:
            yield self._delta(self._held)
        self._step, self._held = None, ""
        yield self._text_event("output_text.done", text=self._text, logprobs=[])
        yield self._text_event("content_part.done", part=_part(self._text))
        item = _item(self._job, self._index, status, self._text)
        yield self._event("output_item.done", output_index=self._index, item=item)

    def _text_event(self, kind: str, **fields: object) -> JsonObject:
        place = {"item_id": _item_id(self._job, self._index), "output_index": self._index, "content_index": 0}
        return self._event(kind, **place, **fields)

    def _event(self, kind: str, **fields: object) -> JsonObject:
        self._number += 1
        return {"type": f"response.{kind}", "sequence_number": self._number, **fields}


def _item_id(job: WholeJob, index: int) -> str:
    return f"msg_{_name(job)}_{index}"


def _item(job: WholeJob, index: int, status: str, text: str) -> JsonObject:
    return {
        "id": _item_id(job, index),
        "type": "message",
        "role": "assistant",
        "status": status,
        "content": [_part(text)],
    }


def _part(text: str) -> JsonObject:
    return {"type": "output_text", "text": text, "annotations": []}
