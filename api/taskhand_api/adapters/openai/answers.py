"""A job's answer as it comes, in the few terms that both OpenAI streams need."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from taskhand._core import jsonio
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


async def follow_answer(api: Services, job: WholeJob) -> AsyncGenerator[Words | Retried | WholeJob | None]:
    """Ends with the finished job, unless this process stops first. `None` is a heartbeat."""
    is_live = kinds.answers_aloud(job.kind, await api.catalog.pinned(job.spec_hash), job.options)
    last_id = 0
    async with aclosing(api.streams.follow(job.conversation_id, 0, job)) as events:
        async for event in events:
            if event is None:
                yield None
            elif "id" in event:
                last_id = event["id"]
            elif is_live and event["type"] == "text.delta":
                yield Words(event["data"]["step"], event["data"]["text"])
            elif is_live and event["type"] == "text.reset":
                yield Retried(event["data"]["step"], last_id)
    job = await api.store.read(reading.get, job.id)
    if job.finished_at is not None:
        yield job
