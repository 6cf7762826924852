"""A job's answer as it comes, in the few terms that both OpenAI streams need."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from taskhand._core import jsonio
from taskhand._core.chat import openai_replies
from taskhand._core.jobs import kinds
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import reading
from taskhand_api.services import Services


@dataclass(frozen=True)
class Words:
    step: str
    text: str


@dataclass(frozen=True)
class Retried:
    """The model is asked again, so this step's words so far are void."""

    step: str
    event_id: int


def output_text(job: WholeJob) -> str:
    return jsonio.as_text(job.output)


def usage(job: WholeJob, input_name: str, output_name: str) -> jsonio.JsonObject:
    tokens = (job.input_tokens, job.output_tokens, job.cached_tokens, job.reasoning_tokens)
    return openai_replies.usage(tokens, input_name, output_name)


async def at_question(api: Services, job: WholeJob) -> WholeJob | None:
    """The protocol knows no questions, so a job that stops at one is shown as having answered with it."""
    if (question := await api.question_of(job)) is None:
        return None
    return replace(job, status="succeeded", output=question.question, finished_at=time.time())


async def follow_answer(
    api: Services, job: WholeJob, after: int = 0, *, or_question: bool = False
) -> AsyncGenerator[Words | Retried | WholeJob | None]:
    """Ends with the finished job, unless this process stops first. `None` is a heartbeat."""
    is_live = kinds.answers_aloud(job.kind, await api.catalog.pinned(job.spec_hash), job.options)
    last_id = after
    if after and (stopped := job if job.finished_at else await at_question(api, job)):
        yield stopped
        return
    async with aclosing(api.streams.follow(job.conversation_id, after, job)) as events:
        async for event in events:
            if event is None:
                yield None
            elif "id" in event:
                last_id = event["id"]
                if or_question and event["type"] == "question.asked":
                    job = await api.store.read(reading.get, job.id)
                    if stopped := await at_question(api, job):
                        yield stopped
                        return
            elif is_live and event["type"] == "text.delta":
                yield Words(event["data"]["step"], event["data"]["text"])
            elif is_live and event["type"] == "text.reset":
                yield Retried(event["data"]["step"], last_id)
    job = await api.store.read(reading.get, job.id)
    if job.finished_at is not None:
        yield job
