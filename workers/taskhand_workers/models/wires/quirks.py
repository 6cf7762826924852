"""What some servers demand of a Chat Completions request, learnt from their refusals.

A refusal is unpaid and comes through any proxy, which a table of hosts would not see past.
A proxy for OpenAI's models may also demand the Responses API: `table.py` learns that.
"""

import re
from collections.abc import Callable, Iterator

from taskhand._core.jsonio import JsonObject, Message, fingerprint

_SHORT_ID = re.compile("[a-zA-Z0-9]{9}")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FORMAT = "(response.format|json.schema|json.object)"

Mend = Callable[[JsonObject], JsonObject]
"""Gives a new body, and changes no message in place."""

QUIRKS: dict[Mend, re.Pattern[str]] = {}
"""In the order in which they apply, each with the refusal that calls for it."""


def _quirk(refusal: str) -> Callable[[Mend], Mend]:
    def register(mend: Mend) -> Mend:
        QUIRKS[mend] = re.compile(refusal, re.I)
        return mend

    return register


def _each(body: JsonObject, mend: Callable[[Message], Message]) -> JsonObject:
    return body | {"messages": [mend(message) for message in body["messages"]]}


@_quirk("max_completion_tokens")
def _new_cap_name(body: JsonObject) -> JsonObject:
    """OpenAI's reasoning models, behind a proxy."""
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}


@_quirk("thought.?signature")
def _signed_calls(body: JsonObject) -> JsonObject:
    """Gemini signs the first call of each reply, and takes a set phrase for another model's."""

    def signed(message: Message) -> Message:
        calls = message.get("tool_calls")
        if not calls or any("extra_content" in call for call in calls):
            return message
        return message | {"tool_calls": [call | {"extra_content": _UNSIGNED} for call in calls]}

    return _each(body, signed)


@_quirk(r"tool.call.id.{0,120}(length of 9|length 9)|tool_calls\S*\.id.{0,20}too long|tool_use\.id")
def _short_ids(body: JsonObject) -> JsonObject:
    """Mistral takes nine letters or digits, and every server with a rule of its own takes those too."""

    def short(id: str) -> str:
        return id if _SHORT_ID.fullmatch(id) else fingerprint(id)[:9]

    def renamed(message: Message) -> Message:
        if calls := message.get("tool_calls"):
            return message | {"tool_calls": [call | {"id": short(call["id"])} for call in calls]}
        if message["role"] == "tool":
            return message | {"tool_call_id": short(message["tool_call_id"])}
        return message

    return _each(body, renamed)


@_quirk("role .user. after role .tool")
def _no_user_after_tool(body: JsonObject) -> JsonObject:
    """Mistral, when a job is steered or follows one that ended in the midst of its tools."""

    def bridged() -> Iterator[Message]:
        earlier = None
        for message in body["messages"]:
            if (earlier, message["role"]) == ("tool", "user"):
                yield {"role": "assistant", "content": "I have the results."}
            earlier = message["role"]
            yield message

    return body | {"messages": list(bridged())}


@_quirk("reasoning_content.{0,60}(passed back|missing)|missing.{0,5}reasoning_content")
def _reasoning_in_every_reply(body: JsonObject) -> JsonObject:
    """DeepSeek and Kimi, also for a reply that had none or was another model's."""
    return _each(body, lambda one: {"reasoning_content": "", **one} if one["role"] == "assistant" else one)


@_quirk(rf"{_FORMAT}\W*(type\W*)?(json.schema\W*)?is (unavailable|not supported)|not support\W+{_FORMAT}")
def _json_mode(body: JsonObject) -> JsonObject:
    """DeepSeek, and some of Groq's models. The schema is in the prompt as well."""
    schema = (body.get("response_format") or {}).get("json_schema") or {}
    return body | {"response_format": {"type": "json_object"}} if schema.get("name") == "output" else body
