"""A turn's events as those of a run, which ends with the turn or at an interrupt."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing

from ag_ui import core as ag
from fastapi.sse import format_sse_event

from taskhand._store.db import scope
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import client_calls, reading
from taskhand._store.records import conversations
from taskhand.errors import TaskhandError
from taskhand_api.adapters.ag_ui import ids, interrupts
from taskhand_api.adapters.ag_ui.page import Page, warning
from taskhand_api.adapters.ag_ui.thread import Thread
from taskhand_api.adapters.ag_ui.translator import Translator
from taskhand_api.http import problems
from taskhand_api.jobs import control

_MAY_INTERRUPT = ("job.waiting", "approval.requested", "question.asked")

Events = AsyncGenerator[ag.BaseEvent | None]
"""`None` is a heartbeat."""


def frame(event: ag.BaseEvent) -> bytes:
    return format_sse_event(data_str=event.model_dump_json(by_alias=True))


class Run:
    def __init__(self, thread: Thread, cursors: dict[str, int]) -> None:
        """`cursors` has, by job, the last event that an earlier run has sent."""
        self._thread, self._api, self._cursors = thread, thread.api, cursors
        self._page = Page(thread.run.messages)
        self._interrupts: list[ag.Interrupt] = []

    async def events(self, turns: list[WholeJob], warnings: list[ag.BaseEvent]) -> Events:
        """The last of `turns` is the run's own."""
        run = self._thread.run
        yield ag.RunStartedEvent(
            thread_id=run.thread_id, run_id=run.run_id, protocol_version=ag.PROTOCOL_VERSION
        )
        for one in warnings:
            yield one
        try:
            async with aclosing(self._through(turns)) as events:
                async for event in events:
                    yield event
        except TaskhandError as error:
            yield ag.RunErrorEvent(message=problems.detail(error), code=error.code)

    async def _through(self, turns: list[WholeJob]) -> Events:
        while turns and not self._interrupts:
            job = await self._read(turns[0].id)
            # The turn ahead may wait for this very page, which a reload has made forget.
            if job.waiting_on == "turn":
                ahead = await self._api.store.read(reading.active_turn, self._thread.id)
                job = await self._read(ahead or job.id)
            turns = [turn for turn in turns if turn.id != job.id]
            for event in await self._state():
                yield event
            async with aclosing(self._follow(job)) as events:
                async for followed in events:
                    yield followed
            job = await self._read(job.id)
            for event in self._page.close():
                yield event
            if not self._interrupts and job.finished_at is None:
                raise self._cut_short()
        for event in await self._state():
            yield event
        async for event in self._ending(job):
            yield event

    async def _follow(self, job: WholeJob) -> Events:
        translator = Translator(self._thread, self._page, job, await self._api.catalog.pinned(job.spec_hash))
        after = self._cursors.get(job.id, 0)
        if job.finished_at is not None and after >= job.events:
            return
        if after and await self._is_held_up(job, after):  # by more than the run has answered
            return
        latest, may_be_held_up = job, False
        stream = self._api.streams.follow_as(self._thread.caller, self._thread.id, after, job)
        async with aclosing(stream) as events:
            async for event in events:
                if event is None:
                    yield None
                else:
                    after = event.get("id", after)
                    may_be_held_up |= event["type"] in _MAY_INTERRUPT
                    for translated in await translator.take(event):
                        yield translated
                if after >= latest.events and (may_be_held_up or event is None):
                    latest = await self._read(job.id)
                    may_be_held_up = after < latest.events
                    if await self._is_held_up(latest, after, even_if_busy=event is None):
                        return

    async def _is_held_up(self, job: WholeJob, after: int, *, even_if_busy: bool = False) -> bool:
        """Once the turn has come to rest, so that all that it asks in one round is asked together."""
        is_at_rest = job.waiting_on not in (None, "worker") and after >= job.events
        if job.finished_at is None and (is_at_rest or even_if_busy):
            self._interrupts = await interrupts.holding_up(self._thread, job, after)
        return bool(self._interrupts)

    async def _state(self) -> Iterator[ag.BaseEvent]:
        conversation = await self._api.store.read(conversations.find, self._thread.id)
        return self._page.state(control.state_of(conversation, self._thread.spec))

    async def _ending(self, job: WholeJob) -> AsyncIterator[ag.BaseEvent]:
        outcome: ag.RunFinishedOutcome
        result = None
        if self._interrupts:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=self._interrupts)
        elif job.status == "cancelled":
            outcome = ag.RunFinishedCancelledOutcome()
        elif job.status == "failed":
            why = scope.told(job.error_message, job.error_code)
            raise TaskhandError(f"{why} (job {job.id})", code=job.error_code)
        else:
            for code, message in (job.warnings or {}).items():
                yield warning(code, message)
            pending = []
            calls = await self._api.store.read(client_calls.left_by, job) if job.options.client_tools else []
            for index, call in enumerate(calls):
                # In a message of its own: CopilotKit runs only the calls of messages that are new to it.
                id, function = ids.of_client_call(job.id, index), call["function"]
                pending.append(id)
                for event in self._page.call(id, f"{id}/message", function["name"], function["arguments"]):
                    yield event
            outcome, result = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=pending or None), job.output
        run = self._thread.run
        yield ag.RunFinishedEvent(thread_id=run.thread_id, run_id=run.run_id, outcome=outcome, result=result)

    def _cut_short(self) -> TaskhandError:
        goes_on = "The job goes on: send the run again"
        if self._api.hub.closing:
            return TaskhandError(f"The API is stopping. {goes_on}.", code="server_stopping")
        return TaskhandError(f"The token has expired. {goes_on} with a new one.", code="token_expired")

    async def _read(self, job_id: str) -> WholeJob:
        return await control.find_job(self._api, self._thread.caller, job_id)
