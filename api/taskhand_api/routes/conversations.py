"""/v1/conversations: history, state, actions, tokens and erasure."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Body, Response

from taskhand._core import jsonio
from taskhand._core.chat.messages import read_history
from taskhand._core.chat.transcript import close_open_calls, public
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.notices import Outbox
from taskhand._core.schemas.jobs import ActionResult, ConversationToken, Page, TokenRequest
from taskhand._core.spec import AgentSpec
from taskhand._store import Transaction
from taskhand._store.db.tables.conversations import ConversationRow, WholeConversation
from taskhand._store.records import conversations, history
from taskhand._store.reports import retention
from taskhand.errors import NotFoundError
from taskhand_api.access import routing, tokens
from taskhand_api.access.auth import Caller, ChatReader, ChatSubmitter, Submitter
from taskhand_api.http.parameters import ConversationAgent, ConversationId, Cursor, Limit
from taskhand_api.http.responses import Json, page_of_all
from taskhand_api.jobs import actions, control
from taskhand_api.services import Api, Services

router = routing.router("/v1/conversations/{conversation_id}", "conversations")


@router.delete("", status_code=204)
async def erase_conversation(api: Api, caller: Submitter, conversation_id: ConversationId) -> None:
    """Erase its history, state, events, jobs and memories. It is refused while one of its jobs is live."""
    await api.store.read(retention.erase, api.store.dialect, conversation_id, caller.agents)
    api.broker.send(Outbox(conversations={conversation_id}))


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
    messages = (
        list(spec.initial_history) if spec and not (conversation and conversation.history_loaded) else []
    )
    if conversation is not None:
        messages += await api.store.read(
            history.read, conversation_id, conversation.history_after, conversation.messages
        )
        if conversation.open_turns:
            messages = _without_open_round(messages)
    numbered = {str(n): message for n, message in enumerate(close_open_calls(messages), 1)}
    return page_of_all(numbered, limit or len(numbered), cursor, public)


def _without_open_round(messages: list[Message]) -> list[Message]:
    """Tools that are still running have no result yet, and must not be shown as lost."""
    answered = 0
    while answered < len(messages) and messages[-1 - answered]["role"] == "tool":
        answered += 1
    if answered < len(messages) and len(messages[-1 - answered].get("tool_calls", ())) > answered:
        return messages[: -1 - answered]
    return messages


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
    await _change(api, conversation_id, spec, partial(history.replace, messages=messages))
    return Json({"data": [public(message) for message in messages], "next_cursor": None})


@router.delete("/messages", status_code=204)
async def reset_history(
    api: Api, caller: Submitter, conversation_id: ConversationId, agent: ConversationAgent = None
) -> None:
    """Go back to the agent's initial history. The state stays, and earlier jobs keep their steps."""
    _, spec = await _existing(api, caller, conversation_id, agent)
    await _change(api, conversation_id, spec, partial(history.replace, messages=None))


@router.get("/state", response_model=JsonObject)
async def get_state(
    api: Api, caller: ChatReader, conversation_id: ConversationId, agent: ConversationAgent = None
) -> Response:
    """The bare state object; before any change, the agent's initial state."""
    return Json(_state_of(*await _existing(api, caller, conversation_id, agent)))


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
    return await _update_state(api, conversation_id, spec, lambda _: state)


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
    return await _update_state(api, conversation_id, spec, lambda state: state | fields)


async def _update_state(
    api: Services, conversation_id: str, spec: AgentSpec | None, change: Callable[[JsonObject], JsonObject]
) -> Json:
    def apply(tx: Transaction, conversation: ConversationRow) -> JsonObject:
        tx.flush()
        state = change(_state_of(conversations.get(tx.connection, conversation_id), spec))
        conversations.check_state(spec, state)
        conversations.set_state(tx, conversation, state, version=conversation.state_version)
        return state

    return Json(await _change(api, conversation_id, spec, apply))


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
    name = (await api.catalog.current(request.agent)).name if request.agent else spec.name
    caller.require_access(name)
    grant = tokens.Grant(
        conversation_id=conversation_id,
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
        message = f'There is no conversation "{conversation_id}". Before its first job, add ?agent=NAME.'
        raise NotFoundError(message, code="unknown_conversation")
    return conversation, spec


def _state_of(conversation: WholeConversation | None, spec: AgentSpec | None) -> JsonObject:
    if conversation is not None and conversation.state is not None:
        return conversation.state
    return spec.initial_state if spec else {}


async def _change(
    api: Services,
    conversation_id: str,
    spec: AgentSpec | None,
    change: Callable[[Transaction, ConversationRow], Any],
) -> Any:
    def apply(tx: Transaction) -> Any:
        conversation = tx.conversation(conversation_id)
        if spec is not None and not conversation.turns:
            conversation.agent, conversation.spec_hash = spec.name, spec.hash
        return change(tx, conversation)

    return await api.store.write(apply, conversation_id=conversation_id, create=True)
