"""A conversation's WebSocket: its events one way, and JSON-RPC 2.0 calls the other."""

import asyncio
import logging
import time
from contextlib import aclosing, suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic import ValidationError

from taskhand._core import jsonio, tenancy, validation
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Answer, JobRequest, SteerRequest
from taskhand._core.spec import name_in
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import lifecycle, reading
from taskhand.errors import (
    BadRequestError,
    ConflictError,
    InvalidInputError,
    TaskhandError,
    UnauthorizedError,
)
from taskhand_api.access.auth import Caller, ChatReader
from taskhand_api.access.names import ConversationId
from taskhand_api.http import bodies, parameters, problems, responses
from taskhand_api.http.parameters import After, ConversationAgent
from taskhand_api.jobs import actions, control, intake, questions
from taskhand_api.services import Api, Services

MAX_CALLS_IN_FLIGHT = 16
MAX_BATCH = 100

_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS, _REFUSED = -32700, -32600, -32601, -32602, -32000
_RPC_CODES = {"unknown_action": _NO_METHOD, "invalid_json": _PARSE_ERROR, "invalid_call": _INVALID_REQUEST}

router = APIRouter()
log = logging.getLogger(__name__)


@router.websocket("/v1/conversations/{conversation_id}/ws")
async def conversation_socket(
    api: Api,
    caller: ChatReader,
    socket: WebSocket,
    conversation_id: ConversationId,
    after: After = 0,
    agent: ConversationAgent = None,
) -> None:
    parameters.refuse_unknown(socket, parameters.query_names(socket.scope["route"]))
    await control.find_conversation(api, caller, conversation_id, agent)
    await socket.accept()
    session = _Session(api, caller, socket, conversation_id, agent)
    with suppress(WebSocketDisconnect):
        await responses.converse(socket.scope, session.send_events(after), session.take_calls())


class _Session:
    def __init__(
        self, api: Services, caller: Caller, socket: WebSocket, conversation_id: str, agent: str | None
    ) -> None:
        self._api, self._caller, self._socket = api, caller, socket
        self._conversation_id, self._agent = conversation_id, agent
        self._room = asyncio.Semaphore(MAX_CALLS_IN_FLIGHT)
        self._calls: set[asyncio.Task[None]] = set()
        self._in_order = asyncio.Lock()

    async def send_events(self, after: int) -> None:
        stream = self._api.streams.follow_as(self._caller, self._conversation_id, after)
        async with aclosing(stream) as events:
            async for event in events:
                if event is not None:  # the protocol's own pings are the heartbeat
                    await self._send(event)
        if self._api.hub.closing:
            await self._socket.close(status.WS_1012_SERVICE_RESTART, "The API is stopping. Connect again.")
        else:
            await self._socket.close(
                status.WS_1008_POLICY_VIOLATION, "The token has expired, or the conversation is gone."
            )

    async def take_calls(self) -> None:
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            await self._room.acquire()
            # A slow action must not hold up a cancel.
            call = asyncio.create_task(self._answer(message.get("text") or message.get("bytes") or ""))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

    async def _send(self, message: object) -> None:
        async with asyncio.timeout(responses.SLOW_CLIENT_SECONDS):
            await self._socket.send_text(jsonio.dumps(message))

    async def _answer(self, text: str | bytes) -> None:
        answer: object
        try:
            calls = bodies.parse_json(text)
            if isinstance(calls, list) and calls:
                if len(calls) > MAX_BATCH:
                    raise BadRequestError(f"A batch holds at most {MAX_BATCH} calls.", code="invalid_call")
                answer = [one for call in calls if (one := await self._reply(call)) is not None]
            else:
                answer = await self._reply(calls)
        except TaskhandError as error:
            answer = _error(None, error)
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):  # the client has gone
            if answer:
                await self._send(answer)
        self._room.release()

    async def _reply(self, call: Any) -> JsonObject | None:
        """`None` for a notification."""
        if (
            not isinstance(call, dict)
            or call.get("jsonrpc") != "2.0"
            or not isinstance(call.get("method"), str)
        ):
            message = 'A call is {"jsonrpc": "2.0", "id": 1, "method": "...", "params": {...}}.'
            return _error(None, BadRequestError(message, code="invalid_call"))
        id = call.get("id")
        try:
            reply = {"jsonrpc": "2.0", "id": id, "result": await self._call(call)}
        except TaskhandError as error:
            reply = _error(id, error)
        except ValidationError as error:
            reply = _error(id, InvalidInputError(validation.describe(error), code="invalid_request"))
        except Exception:
            log.exception("A JSON-RPC call failed.")
            reply = _error(id, problems.unexpected())
        return reply if "id" in call else None

    async def _call(self, call: JsonObject) -> Any:
        api, caller, method, params = self._api, self._caller, call["method"], call.get("params", {})
        caller.require("submit", token=True)
        if caller.grant is not None and caller.grant.expires_at < time.time():
            raise UnauthorizedError("The token has expired.", code="token_expired")
        if not isinstance(params, dict):
            raise InvalidInputError('"params" must be an object.')
        if method == "questions.list":
            mine = await questions.page(
                api, caller, conversation_id=self._conversation_id, limit=parameters.MAX_LIMIT
            )
            return mine.items
        if method == "questions.answer":
            question_id = str(params.pop("id", ""))
            return await questions.answer(api, caller, question_id, Answer.model_validate(params).answer)
        if method not in ("submit", "steer", "cancel"):
            return await actions.run(api, caller, self._conversation_id, method, params, self._agent)
        async with self._in_order:
            if method == "submit":
                job = await self._submit(params)
            else:
                job = await self._steer_or_cancel(method, params)
        return control.shown_to(caller, job)

    async def _submit(self, params: JsonObject) -> WholeJob:
        api, caller, key = self._api, self._caller, params.pop("idempotency_key", None)
        if "agent" not in params:
            _, spec = await control.find_conversation(api, caller, self._conversation_id, self._agent)
            name = spec.name if spec else None
            as_asked = self._agent if self._agent and name_in(self._agent) == name else name
            params["agent"] = caller.grant.agent if caller.grant else as_asked
        params["conversation_id"] = tenancy.plain(self._conversation_id)
        request = JobRequest.model_validate(params)
        return await intake.accept(api, caller, request, None if key is None else str(key))

    async def _steer_or_cancel(self, method: str, params: JsonObject) -> WholeJob:
        """The job that is named, else the turn under way."""
        api, caller, job_id = self._api, self._caller, params.pop("job_id", None)
        if job_id is None:
            job_id = await api.store.read(reading.active_turn, self._conversation_id)
        if job_id is None:
            raise ConflictError("No turn is under way.", code="job_ended")
        if method == "cancel":
            return await control.change_job(api, caller, str(job_id), lifecycle.cancel)
        return await questions.steer(api, caller, str(job_id), SteerRequest.model_validate(params).content)


def _error(id: object, error: TaskhandError) -> JsonObject:
    invalid = isinstance(error, InvalidInputError)
    code = _RPC_CODES.get(error.code, _INVALID_PARAMS if invalid else _REFUSED)
    data = problems.document(error)
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": data["detail"], "data": data}}
