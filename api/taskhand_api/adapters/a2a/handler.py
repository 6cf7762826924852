"""The protocol's operations, for one request."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa
from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from a2a.utils import task as checks
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.proto_utils import validate_proto_required_fields
from fastapi import Request
from google.protobuf.message import Message

from taskhand._core import tenancy
from taskhand._core.jobs import a2a
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import name_in
from taskhand._store import Transaction
from taskhand._store.db import paging
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import lifecycle
from taskhand._store.records import subscribers
from taskhand.errors import NotFoundError
from taskhand_api.access.auth import Caller
from taskhand_api.adapters.a2a import documents, push, tasks, updates
from taskhand_api.adapters.a2a.errors import translated
from taskhand_api.adapters.a2a.messages import Arrival
from taskhand_api.adapters.a2a.tasks import Task
from taskhand_api.jobs import control
from taskhand_api.services import Services

_LOOK_FOR_CLIENT_SECONDS = 30
_LOOK_FOR_TURN_SECONDS = 1


@dataclass
class Handler(RequestHandler):
    api: Services
    caller: Caller
    agent: str
    http: Request
    base_url: str

    @translated()
    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task | types.Message:
        task = await self._take(params, context)
        if not params.configuration.return_immediately:
            task = await self._stopped(task)
            if not params.message.task_id and (reply := documents.direct_reply(task)) is not None:
                return reply
        return await self._shown(task, params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async with translated():
            task = await self._take(params, context)
            yield await self._shown(task, params.configuration)
            if task.has_stopped:
                return
            async with aclosing(updates.follow(self.api, task, self.base_url, until_question=True)) as rest:
                async for update in rest:
                    yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async with translated():
            self._check(params, context)
            if (task := await self._find(params.id)).has_ended:
                raise errors.UnsupportedOperationError("The task has ended. GetTask gives its result.")
            yield await self._shown(task)
            async with aclosing(updates.follow(self.api, task, self.base_url, until_question=False)) as rest:
                async for update in rest:
                    yield update

    @translated()
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        self._check(params, context)
        checks.validate_history_length(params)
        return await self._shown(await self._find(params.id), params)

    @translated()
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        self._check(params, context)
        task = await self._find(params.id)

        def cancel(tx: Transaction, job: JobRow) -> None:
            if job.attempt != task.job.attempt or job.status in ("succeeded", "failed"):
                raise errors.TaskNotCancelableError("The task has ended.")
            lifecycle.cancel(tx, job)

        await control.change_job(self.api, self.caller, task.job.id, cancel)
        return await self._shown(await self._find(task.id))

    @translated()
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        self._check(params, context)
        checks.validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
        checks.validate_page_size(size)
        if params.status not in types.TaskState.values():
            raise errors.InvalidParamsError("status is no state of a task.")
        has_since = params.HasField("status_timestamp_after")
        wanted = tasks.Filter(
            tenant=self.caller.tenant,
            agent=name_in(self.agent),
            conversation_id=self.caller.qualified(params.context_id) if params.context_id else None,
            state=types.TaskState.Name(params.status) if params.status else None,
            since=params.status_timestamp_after.ToNanoseconds() / 1e9 if has_since else None,
        )
        page = await self.api.store.read(self._page, params, wanted, size)
        return documents.typed(page, types.ListTasksResponse)

    def _page(
        self, connection: sa.Connection, params: types.ListTasksRequest, wanted: tasks.Filter, size: int
    ) -> JsonObject:
        now, token, history = time.time(), params.page_token, _history_length(params)
        places, total = tasks.page(connection, wanted, now, _place(token) if token else None, size + 1)

        def show(place: tasks.Place) -> JsonObject | None:
            try:
                task = tasks.get(connection, a2a.task_id(place.job_id, place.attempt), wanted.agent, now)
            except NotFoundError:  # it has just been erased
                return None
            return documents.task(
                connection, task, self.base_url, history, with_artifacts=params.include_artifacts
            )

        shown, more = paging.take(map(show, places), size)
        last = places[len(shown) - 1] if more else None
        return {
            "tasks": list(filter(None, shown)),
            "nextPageToken": checks.encode_page_token(f"{last.changed_at!r} {last.job_id}") if last else "",
            "pageSize": size,
            "totalSize": total,
        }

    @translated()
    async def on_create_task_push_notification_config(
        self, params: types.TaskPushNotificationConfig, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        task = await self._pushing(params, params.task_id, context)
        push.check(self.api.settings, params)
        subscriber = await push.subscribe(self.api, self.caller, task, params, catch_up=False)
        return push.shown(self.api.settings, task, subscriber)

    @translated()
    async def on_get_task_push_notification_config(
        self, params: types.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        task = await self._pushing(params, params.task_id, context)
        found = await self.api.store.read(subscribers.find, push.id_of(self.caller, task, params.id))
        if found is None:
            raise errors.TaskNotFoundError("The task has no push configuration with that id.")
        return push.shown(self.api.settings, task, found)

    @translated()
    async def on_list_task_push_notification_configs(
        self, params: types.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> types.ListTaskPushNotificationConfigsResponse:
        task = await self._pushing(params, params.task_id, context)
        found = await self.api.store.read(subscribers.of_task, task.job.id, task.job.attempt)
        own = [push.shown(self.api.settings, task, one) for one in found if one.key_name == self.caller.name]
        return types.ListTaskPushNotificationConfigsResponse(configs=own)

    @translated()
    async def on_delete_task_push_notification_config(
        self, params: types.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        task = await self._pushing(params, params.task_id, context)
        delete = partial(subscribers.delete, job_id=task.job.id, id=push.id_of(self.caller, task, params.id))
        await self.api.store.write(delete, job_id=task.job.id)

    async def on_get_extended_agent_card(
        self, params: types.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> types.AgentCard:
        raise errors.UnsupportedOperationError("The agent has one card only.")

    def _check(self, params: Message, context: ServerCallContext, *, reads: bool = True) -> None:
        if reads:
            self.caller.require("read")
        validate_proto_required_fields(params)
        if context.tenant not in ("", self.caller.tenant):
            raise errors.InvalidParamsError(
                f"The tenant is that of the key, or of the header {tenancy.HEADER}."
            )

    async def _find(self, task_id: str) -> Task:
        return await self.api.store.read(tasks.get, task_id, name_in(self.agent), time.time())

    async def _pushing(self, params: Message, task_id: str, context: ServerCallContext) -> Task:
        push.require_possible(self.api.settings)
        self._check(params, context)
        return await self._find(task_id)

    async def _take(self, params: types.SendMessageRequest, context: ServerCallContext) -> Task:
        task_id, configuration = params.message.task_id, params.configuration
        self._check(params, context, reads=bool(task_id))
        checks.validate_history_length(configuration)
        config = configuration.task_push_notification_config
        if wants_push := configuration.HasField("task_push_notification_config"):
            push.check(self.api.settings, config)
        sent = (await self.http.json())["params"]["message"]
        arrival = Arrival(self.api, self.caller, self.agent, params.message, sent)
        if task_id:
            await arrival.continue_(await self._find(task_id))
        task = await self._find(task_id or await arrival.begin(self.base_url))
        if wants_push:
            await push.subscribe(self.api, self.caller, task, config, catch_up=True)
        return task

    async def _stopped(self, task: Task) -> Task:
        """Once it has ended or asks; or as it is, if either side is going away."""
        while not (task.has_stopped or self.api.hub.closing):
            if await self.http.is_disconnected():
                break
            has_turn = task.job.waiting_on != "turn"  # or an earlier turn's question would count
            seconds = _LOOK_FOR_CLIENT_SECONDS if has_turn else _LOOK_FOR_TURN_SECONDS
            await self.api.wait_for_end(task.job, seconds, or_question=has_turn)
            task = await self._find(task.id)
        return task

    async def _shown(self, task: Task, asked: checks.HistoryLengthConfig | None = None) -> types.Task:
        shown = await self.api.store.read(documents.task, task, self.base_url, _history_length(asked))
        return documents.typed(shown, types.Task)


def _history_length(asked: checks.HistoryLengthConfig | None) -> int | None:
    return asked.history_length if asked is not None and asked.HasField("history_length") else None


def _place(token: str) -> tasks.Place:
    try:
        changed_at, job_id = checks.decode_page_token(token).split(" ")
        if job_id.isprintable():
            return tasks.Place(float(changed_at), job_id)
    except ValueError:
        pass
    raise errors.InvalidParamsError("pageToken is not one that a list gave. Start again without it.")
