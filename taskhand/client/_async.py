"""`AsyncClient`: jobs, approvals and agents."""

import time
import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from pydantic import TypeAdapter

from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.admin import UsageGroup
from taskhand._core.schemas.jobs import (
    FINAL_STATUSES,
    AgentInfo,
    Approval,
    Event,
    Job,
    Status,
    Step,
    ToolInfo,
    WorkerInfo,
)
from taskhand._core.settings import load_settings
from taskhand.client._admin import AsyncKeys, AsyncMemory, AsyncWebhooks
from taskhand.client._batches import AsyncBatches
from taskhand.client._conversation import AsyncConversation
from taskhand.client._events import EventStream
from taskhand.client._session import Session, given, route
from taskhand.client._types import JobOptions, Output, TypedJob, raise_unless_succeeded, with_output_type
from taskhand.client._wire import AsyncWire, Wire

RETRY_SECONDS = 15
RECONNECT_SECONDS = 300
POLL_SECONDS = 25  # under the idle limit of common proxies


class AsyncClient:
    """A client of the taskhand API. Every failure is a `TaskhandError` with the server's code.

    `url` and `api_key` default to `TASKHAND_URL` and `TASKHAND_API_KEY`. A call that is safe to repeat is
    tried for `retry_seconds`; waits and streams bear an outage of `reconnect_seconds`.
    """

    _wire: Callable[..., Wire] = AsyncWire

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        retry_seconds: float = RETRY_SECONDS,
        reconnect_seconds: float = RECONNECT_SECONDS,
    ) -> None:
        if url is None or api_key is None:
            settings = load_settings()
            url = settings.url if url is None else url
            api_key = (settings.api_key or settings.admin_key) if api_key is None else api_key
        self._session = Session(self._wire, url, api_key, retry_seconds, reconnect_seconds)
        self.url = self._session.url
        self.batches = AsyncBatches(self._session)
        self.keys = AsyncKeys(self._session)
        self.memory = AsyncMemory(self._session)
        self.webhooks = AsyncWebhooks(self._session)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. Jobs go on."""
        await self._session.wire.close()

    async def submit(self, agent: str | None, input: Any = None, **options: Unpack[JobOptions]) -> Job:
        """Queue a job and return at once. However often the request is sent, it makes one job."""
        key = options.pop("idempotency_key", None)
        body = given(agent=agent, input=input, **options)
        return Job.model_validate(await self._session.create(route("jobs"), key, json=body))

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
        if output_type is not None and output_type is not str:
            options.setdefault("output_schema", TypeAdapter(output_type).json_schema())
        job = await self.submit(agent, input, **options)
        return await self.wait(job.id, output_type=output_type, wait_seconds=wait_seconds, check=check)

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
        deadline = time.monotonic() + (float("inf") if wait_seconds is None else wait_seconds)
        while True:
            poll = {"wait": round(max(0, min(POLL_SECONDS, deadline - time.monotonic())), 3)}
            found = await self._session.call("GET", route("jobs", job_id), params=poll, patient=True)
            job = Job.model_validate(found)
            if job.status in FINAL_STATUSES:
                break
            if time.monotonic() >= deadline:
                why = f": {job.waiting_reason}" if job.waiting_reason else ""
                raise TimeoutError(f"job {job.id} is still {job.status} after {wait_seconds:g} s{why}")
        if check:
            raise_unless_succeeded(job)
        return with_output_type(job, output_type)

    async def get(self, job_id: str) -> Job:
        """The job as it stands."""
        return Job.model_validate(await self._session.call("GET", route("jobs", job_id)))

    async def jobs(
        self,
        *,
        status: Status | None = None,
        agent: str | None = None,
        conversation_id: str | None = None,
        parent_id: str | None = None,
        batch_id: str | None = None,
        error_code: str | None = None,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
        metadata: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[Job]:
        """The jobs that match every filter, newest first. Pages are fetched as they are needed."""
        found = self._session.items(
            route("jobs"),
            limit,
            status=status,
            agent=agent,
            conversation_id=conversation_id,
            parent_id=parent_id,
            batch_id=batch_id,
            error_code=error_code,
            created_after=created_after,
            created_before=created_before,
            metadata=[f"{key}:{value}" for key, value in (metadata or {}).items()],
        )
        async for job in found:
            yield Job.model_validate(job)

    async def steps(self, job_id: str, *, requests: bool = False) -> list[Step]:
        """The job's steps in order. With `requests`, a model step's `input` is its exact request."""
        found = self._session.items(route("jobs", job_id, "steps"), requests=requests or None)
        return [Step.model_validate(step) async for step in found]

    async def step(self, job_id: str, key: str) -> Step:
        """One step. A model step's `input` is its exact request."""
        path = route("jobs", job_id, "steps", *key.split("/"))
        return Step.model_validate(await self._session.call("GET", path))

    def events(self, job_id: str, *, after: int = 0) -> AsyncGenerator[Event]:
        """The job's events past the id `after`, live, until it ends. Leaving early does not cancel it."""
        return EventStream(self._session, route("jobs", job_id, "events"), after, job_id).read()

    async def cancel(self, job_id: str) -> Job:
        """Cancel the job and its descendants. One that has ended comes back unchanged."""
        job = await self._session.call("POST", route("jobs", job_id, "cancel"), repeatable=True)
        return Job.model_validate(job)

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
        return Job.model_validate(
            await self._session.call("POST", route("jobs", job_id, "retry"), json=limits)
        )

    async def fork(
        self, job_id: str, from_step: str, *, model: str | None = None, instructions: str | None = None
    ) -> Job:
        """A new job that keeps the steps before `from_step` and runs the rest again."""
        body = given(from_step=from_step, model=model, instructions=instructions)
        return Job.model_validate(await self._session.call("POST", route("jobs", job_id, "fork"), json=body))

    async def steer(self, job_id: str, content: str) -> Job:
        """Give a live job a message, which the model sees at its next step. A conflict once it has ended."""
        job = await self._session.call("POST", route("jobs", job_id, "messages"), json={"content": content})
        return Job.model_validate(job)

    async def approvals(
        self, *, status: str = "pending", job_id: str | None = None, conversation_id: str | None = None
    ) -> list[Approval]:
        """The tool calls that wait for a person, or those of another `status`."""
        found = self._session.items(
            route("approvals"), status=status, job_id=job_id, conversation_id=conversation_id
        )
        return [Approval.model_validate(approval) async for approval in found]

    async def approval(self, approval_id: str) -> Approval:
        """The approval as it stands."""
        return Approval.model_validate(await self._session.call("GET", route("approvals", approval_id)))

    async def approve(
        self, approval_id: str, *, arguments: JsonObject | None = None, reason: str | None = None
    ) -> Approval:
        """Let the call run, with `arguments` in place of the model's. A second decision is a conflict."""
        return await self._decide(approval_id, given(approve=True, arguments=arguments, reason=reason))

    async def reject(self, approval_id: str, *, reason: str | None = None) -> Approval:
        """Refuse the call; the model sees `reason`. A second decision is a conflict."""
        return await self._decide(approval_id, given(approve=False, reason=reason))

    async def _decide(self, approval_id: str, decision: JsonObject) -> Approval:
        decided = await self._session.call("POST", route("approvals", approval_id), json=decision)
        return Approval.model_validate(decided)

    async def agents(self) -> list[AgentInfo]:
        """The agents that the key may use."""
        return [AgentInfo.model_validate(agent) async for agent in self._session.items(route("agents"))]

    async def agent(self, name: str) -> AgentInfo:
        """One agent, with its schemas and its load."""
        return AgentInfo.model_validate(await self._session.call("GET", route("agents", name)))

    async def start_agent(self, name: str) -> AgentInfo:
        """Let a stopped agent's jobs run again."""
        agent = await self._session.call("POST", route("agents", name, "start"), repeatable=True)
        return AgentInfo.model_validate(agent)

    async def stop_agent(self, name: str) -> AgentInfo:
        """Make the agent's jobs wait until it is started."""
        agent = await self._session.call("POST", route("agents", name, "stop"), repeatable=True)
        return AgentInfo.model_validate(agent)

    async def tools(self) -> list[ToolInfo]:
        """The tools that the workers have."""
        return [ToolInfo.model_validate(tool) async for tool in self._session.items(route("tools"))]

    async def workers(self) -> list[WorkerInfo]:
        """The workers, with their load and the faults in their config folders."""
        return [WorkerInfo.model_validate(worker) async for worker in self._session.items(route("workers"))]

    async def usage(
        self,
        *,
        group_by: Sequence[Literal["day", "agent", "model"]] | None = None,
        since: date | None = None,
        until: date | None = None,
        agent: str | None = None,
        model: str | None = None,
    ) -> list[UsageGroup]:
        """Model calls, tokens and cost, by day, agent and model. Days are in UTC, and both are included."""
        found = self._session.items(
            route("usage"), group_by=group_by, since=since, until=until, agent=agent, model=model
        )
        return [UsageGroup.model_validate(group) async for group in found]

    def conversation(self, id: str | None = None, *, agent: str | None = None) -> AsyncConversation:
        """A handle on a conversation, new or old. Without `agent`, it goes on with that of its last turn."""
        return AsyncConversation(self, str(uuid.uuid4()) if id is None else id, agent)

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        content: bytes | Path | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Call any route, such as `/v1/jobs`, and return its JSON. A `Path` is uploaded as a stream."""
        return await self._session.call(
            method.upper(), path, params=params, json=json, content=content, headers=headers
        )

    def download(self, path: str, *, params: Mapping[str, Any] | None = None) -> AsyncGenerator[bytes]:
        """The body of any GET route, in pieces. Raises `UnavailableError` if it is cut short."""
        return self._session.download(path, params)
