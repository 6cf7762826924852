"""A call that the scripted server received, in one shape for every wire."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from taskhand._core.chat.transcript import SCHEMA_PROMPT
from taskhand._core.jsonio import JsonObject, Message, loads
from taskhand.testing import _anthropic

Api = Literal["chat", "responses", "anthropic"]

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_REASONING = ("reasoning", "reasoning_content", "reasoning_details")
_MEMBERS = {
    "system": {"role", "content", "name"},
    "developer": {"role", "content", "name"},
    "user": {"role", "content", "name"},
    "assistant": {"role", "content", "name", "tool_calls", "refusal", *_REASONING},
    "tool": {"role", "content", "name", "tool_call_id"},
}


@dataclass(eq=False)
class Request:
    """A call that the server received. A script is given it, and `ScriptedModel.requests` keeps it."""

    api: Api
    body: JsonObject
    headers: Mapping[str, str] = field(repr=False)
    """Looked up in any case."""
    client_port: int = 0
    """The same for calls that shared a connection."""
    hung_up_at: float | None = None
    """When the client left before the end of the reply, by `time.time()`."""

    @property
    def model(self) -> str:
        """The name of the model that was asked for."""
        return str(self.body.get("model"))

    @property
    def stream(self) -> bool:
        """Whether a stream was asked for."""
        return bool(self.body.get("stream"))

    @cached_property
    def messages(self) -> list[Message]:
        """As chat messages, on any wire."""
        if self.api == "anthropic":
            return _anthropic.as_messages(self.body)
        return self.body["messages"] if self.api == "chat" else _as_messages(self.body)

    @property
    def system(self) -> str:
        """The text of the system and developer messages."""
        return "\n\n".join(_text(m) for m in self.messages if m["role"] in ("system", "developer"))

    @property
    def user_text(self) -> str:
        """The text of the last user message."""
        return next((_text(m) for m in reversed(self.messages) if m["role"] == "user"), "")

    @property
    def tool_results(self) -> list[str]:
        """What tools have returned since the last user message, in order."""
        return [_text(m) for m in self._since_user if m["role"] == "tool"]

    @property
    def round(self) -> int:
        """How many times the model has answered since the last user message: 0 at first."""
        return sum(m["role"] == "assistant" for m in self._since_user)

    @property
    def tool_names(self) -> list[str]:
        """The tools that were offered natively."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or ()]

    @property
    def output_schema(self) -> JsonObject | None:
        """The JSON Schema that the answer must fit, whether sent as a format or in the prompt."""
        if self.api == "anthropic" and (wanted := self.body.get("output_config", {}).get("format")):
            return dict(wanted["schema"])
        chat_format = (self.body.get("response_format") or {}).get("json_schema")
        schema: JsonObject | None = (chat_format or self.body.get("text", {}).get("format", {})).get("schema")
        if schema is None and SCHEMA_PROMPT in self.system:
            schema, _ = json.JSONDecoder().raw_decode(self.system.rpartition(SCHEMA_PROMPT)[2])
        return schema

    @property
    def _since_user(self) -> list[Message]:
        last = max((i for i, m in enumerate(self.messages) if m["role"] == "user"), default=-1)
        return self.messages[last + 1 :]


def check(request: Request) -> None:
    """Raise `ValueError` for what a real server refuses.

    Written apart from taskhand's own checks of a history, since it is there to catch their mistakes.
    """
    if not request.body.get("model") or not request.messages:
        raise ValueError("a request needs a model and at least one message")
    if request.api == "anthropic":
        _anthropic.check(request.body, request.headers)
    for name in request.tool_names:
        _check_tool_name(name)
    unanswered: set[str] = set()
    seen: set[str] = set()
    for index, message in enumerate(request.messages):
        role = message["role"]
        if role not in _MEMBERS:
            raise ValueError(f"message {index} has the unknown role {role!r}")
        if unknown := message.keys() - _MEMBERS[role]:
            raise ValueError(f"message {index} has unknown members: {sorted(unknown)}")
        if not isinstance(message.get("content"), str | list) and not message.get("tool_calls"):
            raise ValueError(f"message {index} has no content")
        if role == "tool":
            if message["tool_call_id"] not in unanswered:
                raise ValueError(f"message {index} is a result that answers no open tool call")
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        for tool_call in message.get("tool_calls") or ():
            _check_call(tool_call, seen)
            seen.add(tool_call["id"])
            unanswered.add(tool_call["id"])
    if unanswered:
        raise ValueError(f"these tool calls have no result: {sorted(unanswered)}")


def _check_call(tool_call: JsonObject, seen: set[str]) -> None:
    if not tool_call["id"] or tool_call["id"] in seen:
        raise ValueError(f"the tool call id {tool_call['id']!r} is empty or used twice")
    _check_tool_name(tool_call["function"]["name"])
    try:
        loads(tool_call["function"]["arguments"])
    except ValueError:
        raise ValueError(f"the arguments of tool call {tool_call['id']} are not JSON text") from None


def _check_tool_name(name: str) -> None:
    if not _TOOL_NAME.fullmatch(name):
        raise ValueError(f"the tool name {name!r} does not match {_TOOL_NAME.pattern}")


def _text(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _as_messages(body: JsonObject) -> list[Message]:
    items: Any = body["input"]
    messages: list[Message] = []
    if body.get("instructions"):
        messages.append({"role": "system", "content": body["instructions"]})
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        kind = item.get("type", "message")
        if kind == "message":
            messages.append({k: v for k, v in item.items() if k not in ("type", "id", "status", "phase")})
        elif kind == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": item["name"], "arguments": item["arguments"]}
            tool_call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(tool_call)
        elif kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif kind != "reasoning":
            raise ValueError(f"an input item has the unknown type {kind!r}")
    return messages
