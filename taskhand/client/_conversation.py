"""A conversation and its turns, as `AsyncClient` gives them."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Unpack

from pydantic import BaseModel

from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.jobs import ConversationToken, Event, Job
from taskhand.client._events import EventStream
from taskhand.client._jobs import AsyncJobs
from taskhand.client._session import given, route
from taskhand.client._types import JobOptions, Output, Reply
from taskhand.errors import InvalidInputError


class AsyncTurn:
    """A job in a conversation, while it runs."""

    def __init__(self, client: AsyncJobs, job_id: str, after: int = 0) -> None:
        self.job_id = job_id
        self._client = client
        self._stream = EventStream(client._session, route("jobs", job_id, "events"), after, job_id)
        self._texts: dict[str, str] = {}

    @property
    def text(self) -> str:
        """What the model has said, as far as `events` has been read, with a blank line between steps."""
        return "\n\n".join(self._texts.values())

    async def events(self) -> AsyncGenerator[Event]:
        """The turn's events, live, until it ends or has an open question. A later call goes on from there."""
        async with aclosing(self._stream.read()) as events:
            async for event in events:
                if event.type == "text.delta":
                    step = event.data["step"]
                    self._texts[step] = self._texts.get(step, "") + event.data["text"]
                elif event.type == "text.reset":
                    del self._texts[event.data["step"]]
                yield event
                if event.type == "question.asked" and await self._is_open(event.data["id"]):
                    return

    async def _is_open(self, question_id: str) -> bool:
        return (await self._client.question(question_id)).status == "open"

    async def send(self, content: str) -> None:
        """Answer the turn's open question, or else steer its model. A conflict once the turn has ended."""
        await self._client.steer(self.job_id, content)

    async def cancel(self) -> Job:
        """Stop the turn. The conversation keeps what was completed and can go on."""
        return await self._client.cancel(self.job_id)

    async def result(
        self,
        *,
        output_type: type[Output] | None = None,
        wait_seconds: float | None = None,
        check: bool = True,
    ) -> Reply[Output]:
        """The reply, once the turn has ended or asks a question. Raises as the client's `wait` does."""
        job = await self._client._wait(self.job_id, output_type, wait_seconds, check=check, or_question=True)
        return Reply(job, await self._client.steps(job.id))


class AsyncConversation:
    """History, state and events that last from turn to turn. All of it lives on the server."""

    def __init__(self, client: AsyncJobs, id: str, agent: str | None) -> None:
        self.id = id
        self.agent = agent
        self._client = client
        self._session = client._session
        self._path = route("conversations", id)

    async def chat(self, input: Any = None, **options: Unpack[JobOptions]) -> str:
        """Take a turn and return the answer as text. That may be a question, which the next call answers."""
        job = await self._submit(input, options)
        return Reply(await self._client._wait(job.id, or_question=True), []).text

    async def run(
        self,
        input: Any = None,
        *,
        output_type: type[Output] | None = None,
        wait_seconds: float | None = None,
        check: bool = True,
        **options: Unpack[JobOptions],
    ) -> Reply[Output]:
        """Take a turn and return its text, output, steps and usage."""
        job = await self._submit(input, options, output_type)
        return await self.attach(job.id).result(
            output_type=output_type, wait_seconds=wait_seconds, check=check
        )

    async def turn(self, input: Any = None, **options: Unpack[JobOptions]) -> AsyncTurn:
        """Start a turn, to watch, steer or cancel; or answer the open question, and follow that turn."""
        job = await self._submit(input, options)
        return AsyncTurn(self._client, job.id, await self._last_answer(job) if job.started_at else 0)

    async def _last_answer(self, job: Job) -> int:
        """The id of the event to go on after. It is never past a question that is still open."""
        after = 0
        async with aclosing(self._session.items(Event, route("jobs", job.id, "events"))) as events:
            async for event in events:
                if event.type == "question.answered":
                    after = event.id or 0
                elif event.type == "question.asked" and job.question and event.data["id"] == job.question.id:
                    break
        return after

    def attach(self, job_id: str) -> AsyncTurn:
        """A turn that was started earlier, or by another process."""
        return AsyncTurn(self._client, job_id)

    def events(self, *, after: int = 0) -> AsyncGenerator[Event]:
        """The events of all its jobs past the id `after`, live and without end."""
        return EventStream(self._session, f"{self._path}/events", after).read()

    async def history(self) -> list[Message]:
        """Its messages, as OpenAI chat messages."""
        return list((await self._session.call("GET", f"{self._path}/messages"))["data"])

    async def load_history(self, history: Sequence[Message] | JsonObject) -> None:
        """Replace its messages with these, or with an Atomic Agents dump. A conflict during a turn."""
        await self._call("PUT", "messages", history if isinstance(history, dict) else {"data": history})

    async def reset(self) -> None:
        """Go back to the agent's initial history; the state stays. A conflict during a turn."""
        await self._call("DELETE", "messages")

    async def erase(self) -> None:
        """Delete it with its jobs, and what they left in agents' memory. A conflict during a turn."""
        await self._session.call("DELETE", self._path)

    async def state(self) -> JsonObject:
        """Its state as it stands."""
        return await self._call("GET", "state")

    async def set_state(self, state: JsonObject | BaseModel) -> JsonObject:
        """Replace the state, and return it."""
        return await self._call("PUT", "state", state)

    async def update_state(self, /, **changes: Any) -> JsonObject:
        """Change these fields, and return the whole state."""
        return await self._call("PATCH", "state", changes)

    async def action(self, name: str, /, **arguments: Any) -> Any:
        """Run one of the agent's `@action` functions on a worker, and return its result."""
        path = route("conversations", self.id, "actions", name)
        answer = await self._session.call("POST", path, params={"agent": self.agent}, json=arguments)
        return answer["result"]

    async def token(
        self,
        *,
        expires_in_seconds: float | None = None,
        actions: Sequence[str] | None = None,
        memory_scope: str | None = None,
        user: str | None = None,
        metadata: JsonObject | None = None,
    ) -> ConversationToken:
        """A short-lived key for a browser, which can chat and read here, and run only these `actions`."""
        body = given(
            agent=self.agent,
            expires_in_seconds=expires_in_seconds,
            actions=actions,
            memory_scope=memory_scope,
            user=user,
            metadata=metadata,
        )
        return await self._session.fetch(
            ConversationToken, "POST", f"{self._path}/tokens", json=body, repeatable=True
        )

    async def _call(self, method: str, resource: str, body: Any = None) -> JsonObject:
        path = f"{self._path}/{resource}"
        answer: JsonObject = await self._session.call(method, path, params={"agent": self.agent}, json=body)
        return answer

    async def _submit(self, input: Any, options: JobOptions, output_type: type[Any] | None = None) -> Job:
        options["conversation_id"] = self.id
        return await self._client._submit_for(output_type, await self._agent(), input, options)

    async def _agent(self) -> str:
        if self.agent is not None:
            return self.agent
        async with aclosing(self._client.jobs(conversation_id=self.id)) as jobs:
            async for job in jobs:
                if job.parent_id is None:
                    return job.agent
        raise InvalidInputError(f'conversation "{self.id}" has no turn yet, so name its agent')
