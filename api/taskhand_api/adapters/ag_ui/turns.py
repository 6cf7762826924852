"""From a run to its turn. A run repeats the whole thread, so a turn is known by the message that began it."""

from itertools import takewhile

from ag_ui import core as ag

from taskhand._core import jsonio
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.jobs import JobRequest
from taskhand._core.spec import name_in
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import client_calls, reading
from taskhand.errors import ConflictError, InvalidInputError
from taskhand_api.adapters.ag_ui import content, ids, media
from taskhand_api.adapters.ag_ui.thread import Thread
from taskhand_api.jobs import intake

MAX_UNSENT_MESSAGES = 20

Opening = ag.UserMessage | ag.ToolMessage
"""What can begin a turn: the user's words, or the result of a front-end tool."""


async def turn_of(thread: Thread, state: JsonObject, resumed: WholeJob | None) -> WholeJob:
    """The turn that the run attaches to, answers or begins. `state` is what only the page has of it."""
    api, caller, messages = thread.api, thread.caller, thread.run.messages
    at = max((index for index, one in enumerate(messages) if _opening(one)), default=-1)
    opening = _opening(messages[at]) if at >= 0 else None
    key, request_hash = _identity(thread, opening)
    if (earlier := await api.store.read(reading.by_idempotency_key, key)) is not None:
        if earlier.request_hash != request_hash:
            message = (
                "This message was sent before, with other content or to another agent. Give it a new id."
            )
            raise InvalidInputError(message, code="idempotency_conflict")
        return earlier
    is_last = not any(isinstance(one, ag.AssistantMessage | ag.ToolMessage) for one in messages[at + 1 :])
    if not (opening and is_last) and (attached := resumed or _under_way(thread, opening)) is not None:
        return attached

    said = opening.content if isinstance(opening, ag.UserMessage) else ""
    text = content.text_of(said) or None
    request = JobRequest.model_validate(
        {"agent": thread.agent, "conversation_id": thread.run.thread_id, "input": text}
    )
    # Apart from `accept`, since the page's context would count as a file, and no answer holds one.
    answer = None if media.parts_of(opening) else intake.message_of(caller, request, key, request_hash)
    # An old message may be the repeat of an answer, but is no answer to what is open now.
    may_answer = is_last or not (thread.conversation and thread.conversation.open_turns)
    if answer is not None and may_answer and (asker := await intake.answer(api, caller, answer)) is not None:
        return asker
    if opening is not None and not is_last:
        raise InvalidInputError("There is nothing new to answer. The last message must be the user's.")
    return await _begin(thread, request, opening, messages[:at] if opening else messages, state)


def _under_way(thread: Thread, opening: Opening | None) -> WholeJob | None:
    """The turn that a run with no new message comes back to, as after a reload."""
    last = thread.last_turn
    if last is None or last.finished_at is not None or last.agent != name_in(thread.agent):
        return None
    # With no message at all, only its props tell one request from the next.
    is_same = last.options.client_metadata.get("forwardedProps") == (thread.run.forwarded_props or None)
    return last if opening or is_same else None


async def _begin(
    thread: Thread, request: JobRequest, opening: Opening | None, before: list[ag.Message], state: JsonObject
) -> WholeJob:
    run, last = thread.run, thread.last_turn
    results = await _results(thread)
    if isinstance(opening, ag.ToolMessage) and not any(one is opening for one in results.values()):
        message = "This result is not for a call of the thread's last turn. Send a user's message."
        raise ConflictError(message, code="not_latest_turn")
    context = content.context_of(run)
    told = {"context": context, "state": state, "forwardedProps": run.forwarded_props}
    metadata = {name: value for name, value in told.items() if value}
    if (
        isinstance(opening, ag.ToolMessage)
        and last
        and last.options.client_metadata.get("context") == context
    ):
        context = []  # the model has just read it
    earlier = await _unseen(thread, before)
    options = JobOptions(client_tools=content.tools_of(run, thread.spec), client_metadata=metadata)
    given = media.Media(thread)
    await given.take(
        [*results.values(), *([opening] if isinstance(opening, ag.UserMessage) else ())], earlier
    )
    note = content.note(context, state, earlier)
    fields: JsonObject = {"files": given.files, "attachments": given.attachments + note}
    if thread.caller.grant is not None:
        fields["metadata"] = metadata  # which is how a token gives its `client_metadata`
    more: JsonObject = {}
    if last is not None and results:
        more = {"follows_turn": last.turn, "results": [_tool_message(*pair) for pair in results.items()]}
    return await intake.accept_once(
        thread.api,
        thread.caller,
        JobRequest.model_validate(dict(request) | fields),
        *_identity(thread, opening),
        spec=thread.spec,
        options=options,
        **more,
    )


def _opening(message: ag.Message) -> Opening | None:
    if isinstance(message, ag.ToolMessage) and ids.is_client_call(message.tool_call_id):
        return message
    return message if isinstance(message, ag.UserMessage) else None


def _identity(thread: Thread, opening: Opening | None) -> tuple[str, str]:
    """Its idempotency key and what a repeat must match. They are the thread's, whichever key is used."""
    if opening is None:
        name, said = ["run", thread.run.run_id], None
    elif isinstance(opening, ag.ToolMessage):
        name, said = ["results", ids.job_in(opening.tool_call_id)], None
    else:
        name, said = ["message", opening.id], opening.model_dump(mode="json")["content"]
    return jsonio.fingerprint(["ag-ui", thread.id, name]), jsonio.fingerprint([name_in(thread.agent), said])


async def _results(thread: Thread) -> dict[str, ag.ToolMessage]:
    """By the model's id for it, the page's result of each call that the last turn left to it."""
    if (last := thread.last_turn) is None or not last.options.client_tools:
        return {}
    given = {one.tool_call_id: one for one in thread.run.messages if isinstance(one, ag.ToolMessage)}
    calls = enumerate(await thread.api.store.read(client_calls.left_by, last))
    return {
        call["id"]: one for index, call in calls if (one := given.get(ids.of_client_call(last.id, index)))
    }


def _tool_message(call_id: str, result: ag.ToolMessage) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": content.result_of(result)}


async def _unseen(thread: Thread, before: list[ag.Message]) -> list[ag.Message]:
    """The earlier messages that the conversation lacks: all, or the user's that no turn has had."""
    conversation = thread.conversation
    if conversation is None or not (conversation.turns or conversation.history_loaded):
        return before
    unseen: list[ag.Message] = []
    for message in takewhile(lambda one: isinstance(one, ag.UserMessage), reversed(before)):
        key, _ = _identity(thread, _opening(message))
        if await thread.api.store.read(reading.by_idempotency_key, key):
            break
        if len(unseen) == MAX_UNSENT_MESSAGES:
            raise InvalidInputError(f"More than {MAX_UNSENT_MESSAGES} messages are new. Join them.")
        unseen.insert(0, message)
    return unseen
