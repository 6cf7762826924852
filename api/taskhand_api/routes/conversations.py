"""/v1/conversations: history, state, actions, tokens and erasure."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import Body, Response
from fastapi.responses import StreamingResponse

from taskhand._core import jsonio, tenancy
from taskhand._core.chat.messages import read_history
from taskhand._core.chat.transcript import public
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.messaging.notices import Outbox
from taskhand._core.schemas.jobs import ActionResult, ConversationToken, Page, TokenRequest
from taskhand._core.spec import AgentSpec, name_in
from taskhand._store import Transaction
from taskhand._store.db.tables.conversations import ConversationRow, WholeConversation
from taskhand._store.db.tables.files import FILE
from taskhand._store.records import history
from taskhand._store.records.files import contents, uses
from taskhand._store.reports import histories, retention
from taskhand.errors import NotFoundError, TaskhandError
from taskhand_api.access import routing, tokens
from taskhand_api.access.auth import Caller, ChatReader, ChatSubmitter, Submitter
from taskhand_api.access.names import ConversationId
from taskhand_api.http.parameters import MAX_LIMIT, ConversationAgent, Cursor, Limit
from taskhand_api.http.responses import Json
from taskhand_api.jobs import actions, control, files
from taskhand_api.services import Api, Services

router = routing.router("/v1/conversations/{conversation_id}", "conversations")


@router.delete("", status_code=204)
async def erase_conversation(api: Api, caller: Submitter, conversation_id: ConversationId) -> None:
    """Erase its history, state, events, jobs, files and memories. It is refused while a job of it is live."""
    await api.store.read(retention.erase, api.store.dialect, conversation_id, caller.agents)
    api.broker.send(Outbox(conversations={conversation_id}))
    with suppress(TaskhandError):  # a worker sweeps them later
        await contents.sweep(api.store, FILE.c.tenant == caller.tenant)


@router.get("/messages", response_model=Page[Message])
async def get_history(
    api: Api,
    caller: ChatReader,
    conversation_id: ConversationId,
    agent: ConversationAgent = None,
    limit: Limit | None = None,
    cursor: Cursor = None,
) -> Response:
    """The history as OpenAI chat messages; all of it, unless `limit` is given."""
    conversation, spec = await _existing(api, caller, conversation_id, agent)
    row = conversation or ConversationRow(id=conversation_id, created_at=0)
    initial = spec.initial_history if spec else ()
    messages, next_cursor = await api.store.read(histories.page, row, initial, cursor, limit or MAX_LIMIT)
    if limit is not None or next_cursor is None:
        return Json({"data": messages, "next_cursor": next_cursor})

    async def all_pages(messages: list[Message], cursor: str | None) -> AsyncIterator[bytes]:
        yield b'{"data":' + jsonio.dump_bytes(messages)[:-1]
        while cursor is not None:
            messages, cursor = await api.store.read(histories.page, row, initial, cursor, MAX_LIMIT)
            yield b"".join(b"," + jsonio.dump_bytes(message) for message in messages)
        yield b'],"next_cursor":null}'

    return StreamingResponse(all_pages(messages, next_cursor), media_type=Json.media_type)


@router.put("/messages", response_model=Page[Message])
async def load_history(
    api: Api,
    caller: Submitter,
    conversation_id: ConversationId,
    document: Annotated[JsonObject | list[Any], Body()],
    agent: ConversationAgent = None,
) -> Response:
    """Replace the history with OpenAI chat messages, or with an Atomic Agents dump."""
    messages = read_history(document)
    _, spec = await control.find_conversation(api, caller, conversation_id, agent)
    file_ids = await files.in_history(api, caller, messages)

    def load(tx: Transaction, conversation: ConversationRow) -> None:
        history.replace(tx, conversation, messages)
        uses.keep(tx, conversation.tenant, conversation.id, file_ids)

    await control.change_conversation(api, conversation_id, spec, load)
    return Json({"data": [public(message) for message in messages], "next_cursor": None})


@router.delete("/messages", status_code=204)
async def reset_history(
    api: Api, caller: Submitter, conversation_id: ConversationId, agent: ConversationAgent = None
) -> None:
    """Go back to the agent's initial history. The state stays, and earlier jobs keep their steps."""
    _, spec = await _existing(api, caller, conversation_id, agent)
    await control.change_conversation(api, conversation_id, spec, partial(history.replace, messages=None))


@router.get("/state", response_model=JsonObject)
async def get_state(
    api: Api, caller: ChatReader, conversation_id: ConversationId, agent: ConversationAgent = None
) -> Response:
    """The bare state object; before any change, the agent's initial state."""
    return Json(control.state_of(*await _existing(api, caller, conversation_id, agent)))


@router.put("/state", response_model=JsonObject)
async def replace_state(
    api: Api,
    caller: Submitter,
    conversation_id: ConversationId,
    state: JsonObject,
    agent: ConversationAgent = None,
) -> Response:
    """The body is the whole new state. It must fit the agent's state schema."""
    _, spec = await control.find_conversation(api, caller, conversation_id, agent)
    return Json(await control.update_state(api, conversation_id, spec, lambda _: state))


@router.patch("/state", response_model=JsonObject)
async def update_state(
    api: Api,
    caller: Submitter,
    conversation_id: ConversationId,
    fields: JsonObject,
    agent: ConversationAgent = None,
) -> Response:
    """Set the given top-level fields, and leave the others."""
    _, spec = await _existing(api, caller, conversation_id, agent)
    return Json(await control.update_state(api, conversation_id, spec, lambda state: state | fields))


@router.post("/actions/{name}", response_model=ActionResult)
async def run_action(
    api: Api,
    caller: ChatSubmitter,
    conversation_id: ConversationId,
    name: str,
    arguments: JsonObject | None = None,
    agent: ConversationAgent = None,
) -> Response:
    """Run one of the agent's `@action` functions on a worker, without waiting for a turn."""
    return Json({"result": await actions.run(api, caller, conversation_id, name, arguments or {}, agent)})


@router.post("/tokens", status_code=201, response_model=ConversationToken)
async def mint_token(
    api: Api,
    caller: Submitter,
    conversation_id: ConversationId,
    request: TokenRequest | None = None,
    agent: ConversationAgent = None,
) -> Response:
    """For a browser, as `?token=` or a bearer: it can only chat and read here. Minting also needs `read`."""
    caller.require("read")
    request = request or TokenRequest.model_validate({})
    _, spec = await control.find_conversation(api, caller, conversation_id, request.agent or agent)
    if spec is None:
        raise NotFoundError('The conversation has no agent yet. Give "agent".', code="unknown_conversation")
    name = request.agent or (agent if agent and name_in(agent) == spec.name else spec.name)
    caller.require_access(name)
    await api.catalog.current(name)
    grant = tokens.Grant(
        conversation_id=tenancy.plain(conversation_id),
        tenant=caller.tenant,
        tenant_created_at=(await api.keyring.tenant(caller.tenant)).created_at,
        agent=name,
        actions=request.actions,
        memory_scope=request.memory_scope,
        user=request.user,
        sealed_metadata=tokens.seal(api.settings, request.metadata),
        key_name=caller.name,
        expires_at=time.time() + request.expires_in_seconds,
    )
    return Json(
        {"token": tokens.mint(api.settings, grant), "expires_at": jsonio.timestamp(grant.expires_at)}, 201
    )


async def _existing(
    api: Services, caller: Caller, conversation_id: str, agent: str | None
) -> tuple[WholeConversation | None, AgentSpec | None]:
    """With an agent named, one that has not begun reads as its initial history and state."""
    conversation, spec = await control.find_conversation(api, caller, conversation_id, agent)
    if conversation is None and spec is None:
        name = tenancy.plain(conversation_id)
        message = f'There is no conversation "{name}". Before its first job, add ?agent=NAME.'
        raise NotFoundError(message, code="unknown_conversation")
    return conversation, spec
