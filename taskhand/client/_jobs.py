"""The methods of `AsyncClient` that are about jobs."""

import re
import time
from collections.abc import AsyncGenerator, Mapping
from datetime import datetime
from typing import Any, Unpack

from pydantic import TypeAdapter

from taskhand._core.schemas.jobs import FINAL_STATUSES, Event, Job, Question, Status, Step, Turns
from taskhand.client._events import EventStream
from taskhand.client._files import with_uploads
from taskhand.client._session import Session, given, route
from taskhand.client._types import JobOptions, Output, TypedJob, raise_unless_succeeded, with_output_type

POLL_SECONDS = 25  # under the idle limit of common proxies


class AsyncJobs:
    _session: Session

    async def submit(self, agent: str | None, input: Any = None, **options: Unpack[JobOptions]) -> Job:
        """Queue a job and return at once. However often the request is sent, it makes one job."""
        key = options.pop("idempotency_key", None)
        body = given(agent=agent, input=input, **await with_uploads(self._session, options, key))
        return await self._session.create(Job, route("jobs"), key, json=body)

    async def run(
        self,
        agent: str | None,
        input: Any = None,
        *,
        output_type: type[Output] | None = None,
        wait_seconds: float | None = None,
        check: bool = True,
        **options: Unpack[JobOptions],
    ) -> TypedJob[Output]:
        """`submit`, then `wait`. The job gets the schema of `output_type`, unless given `output_schema`."""
        job = await self._submit_for(output_type, agent, input, options)
        return await self.wait(job.id, output_type=output_type, wait_seconds=wait_seconds, check=check)

    async def _submit_for(
        self, output_type: type[Any] | None, agent: str | None, input: Any, options: JobOptions
    ) -> Job:
        if output_type is not None and output_type is not str:
            options.setdefault("output_schema", TypeAdapter(output_type).json_schema())
        return await self.submit(agent, input, **options)

    async def wait(
        self,
        job_id: str,
        *,
        output_type: type[Output] | None = None,
        wait_seconds: float | None = None,
        check: bool = True,
    ) -> TypedJob[Output]:
        """The job, once it has ended.

        Raises `JobFailedError` if it failed or was cancelled, unless `check` is false, and `TimeoutError`
        after `wait_seconds`; the job then goes on.
        """
        return await self._wait(job_id, output_type, wait_seconds, check=check)

    async def _wait(
        self,
        job_id: str,
        output_type: type[Output] | None = None,
        wait_seconds: float | None = None,
        *,
        check: bool = True,
        or_question: bool = False,
    ) -> TypedJob[Output]:
        until = {"until": "question"} if or_question else {}
        deadline = time.monotonic() + (float("inf") if wait_seconds is None else wait_seconds)
        while True:
            poll = {"wait": round(max(0, min(POLL_SECONDS, deadline - time.monotonic())), 3), **until}
            job = await self._session.fetch(Job, "GET", route("jobs", job_id), params=poll, patient=True)
            if job.status in FINAL_STATUSES:
                break
            if or_question and job.question is not None:
                return with_output_type(job, output_type)
            if time.monotonic() >= deadline:
                why = f": {job.waiting_reason}" if job.waiting_reason else ""
                raise TimeoutError(f"job {job.id} is still {job.status} after {wait_seconds:g} s{why}")
        if check:
            raise_unless_succeeded(job)
        return with_output_type(job, output_type)

    async def get(self, job_id: str) -> Job:
        """The job as it stands."""
        return await self._session.fetch(Job, "GET", route("jobs", job_id))

    def jobs(
        self,
        *,
        status: Status | None = None,
        agent: str | None = None,
        conversation_id: str | None = None,
        turns: Turns | None = None,
        parent_id: str | None = None,
        batch_id: str | None = None,
        schedule: str | None = None,
        error_code: str | None = None,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
        finished_after: datetime | None = None,
        short_id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[Job]:
        """The jobs that match every filter, newest first. Pages are fetched as they are needed.

        `turns="last"` lists conversations, each by its latest turn; `"all"` gives every turn.
        """
        return self._session.items(
            Job,
            route("jobs"),
            limit,
            status=status,
            agent=agent,
            conversation_id=conversation_id,
            turns=turns,
            parent_id=parent_id,
            batch_id=batch_id,
            schedule=schedule,
            error_code=error_code,
            created_after=created_after,
            created_before=created_before,
            finished_after=finished_after,
            short_id=short_id,
            metadata=[
                re.sub(r"[\\:]", r"\\\g<0>", key) + f":{value}" for key, value in (metadata or {}).items()
            ],
        )

    async def steps(self, job_id: str, *, requests: bool = False) -> list[Step]:
        """The job's steps in order. With `requests`, a model step's `input` is its exact request."""
        return await self._session.all(Step, route("jobs", job_id, "steps"), requests=requests or None)

    async def step(self, job_id: str, key: str) -> Step:
        """One step. A model step's `input` is its exact request."""
        path = route("jobs", job_id, "steps", *key.split("/"))
        return await self._session.fetch(Step, "GET", path)

    def events(self, job_id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """The job's events past the id `after`, live, until it ends. Leaving early does not cancel it."""
        return EventStream(self._session, route("jobs", job_id, "events"), after, job_id).read()

    async def cancel(self, job_id: str) -> Job:
        """Cancel the job and its descendants. One that has ended comes back unchanged."""
        return await self._session.fetch(Job, "POST", route("jobs", job_id, "cancel"), repeatable=True)

    async def retry(
        self,
        job_id: str,
        *,
        max_steps: int | None = None,
        timeout_seconds: float | None = None,
        expires_at: datetime | None = None,
        budget_usd: float | None = None,
    ) -> Job:
        """Continue a failed job from its last good step, with these limits in place of its own."""
        limits = given(
            max_steps=max_steps, timeout_seconds=timeout_seconds, expires_at=expires_at, budget_usd=budget_usd
        )
        return await self._session.fetch(Job, "POST", route("jobs", job_id, "retry"), json=limits)

    async def fork(
        self,
        job_id: str,
        from_step: str,
        *,
        model: str | None = None,
        instructions: str | None = None,
        idempotency_key: str | None = None,
    ) -> Job:
        """A new job that keeps the steps before `from_step` and runs the rest again."""
        body = given(from_step=from_step, model=model, instructions=instructions)
        return await self._session.create(Job, route("jobs", job_id, "fork"), idempotency_key, json=body)

    async def steer(self, job_id: str, content: str, *, idempotency_key: str | None = None) -> Job:
        """Give a live job a message, which the model sees at its next step. A conflict once it has ended."""
        path = route("jobs", job_id, "messages")
        return await self._session.create(Job, path, idempotency_key, json={"content": content})

    async def signal(
        self, job_id: str, name: str, data: Any = None, *, idempotency_key: str | None = None
    ) -> Job:
        """Send a job data, for its `wait_for(name)`. However often the request is sent, it is one signal."""
        path = route("jobs", job_id, "signals", name)
        return await self._session.create(Job, path, idempotency_key, json=data)

    async def questions(
        self, *, status: str = "open", job_id: str | None = None, conversation_id: str | None = None
    ) -> list[Question]:
        """The questions that wait for an answer, or those of another `status`."""
        return await self._session.all(
            Question, route("questions"), status=status, job_id=job_id, conversation_id=conversation_id
        )

    async def question(self, question_id: str) -> Question:
        """The question as it stands."""
        return await self._session.fetch(Question, "GET", route("questions", question_id))

    async def answer(self, question_id: str, answer: Any) -> Question:
        """The answer must fit the question's schema. A second one is a conflict."""
        return await self._session.fetch(
            Question, "POST", route("questions", question_id), json={"answer": answer}
        )
