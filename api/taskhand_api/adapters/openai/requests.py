"""OpenAI's request bodies, and the job that each asks for. What cannot be honoured is refused."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, model_validator

from taskhand._core import jsonio
from taskhand._core.chat.messages import read_history
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.jobs import JobRequest, Name, Request
from taskhand._core.spec import AgentSpec
from taskhand.errors import InvalidInputError
from taskhand_api.access.auth import Caller

_PARAMETERS = ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty")
_CAPS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_ECHOED = ("instructions", "background", "previous_response_id")
# Clients send these by habit, and they ask for nothing.
_NEUTRAL: JsonObject = {"n": 1, "logprobs": False, "include": [], "store": True}
# A model may always answer without calling a tool that it is offered, and an agent always does.
_OFFERS = ("tools", "functions", "parallel_tool_calls")
_CHOICES = ("tool_choice", "function_call")


class _Body(Request):
    model: Name = Field(description="An agent.")
    stream: bool = False
    metadata: dict[str, str] = Field({})
    user: str | None = Field(None, description="The job's `user`; also kept in its metadata.")
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _refuse_the_rest(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        given = {name: value for name, value in body.items() if not _asks_nothing(name, value)}
        for name in given.keys() - cls.model_fields.keys():
            reason = "an agent calls only its own tools" if name in _CHOICES else "taskhand cannot honour it"
            message = f'"{name[:100]}" is not supported: {reason}. Leave it out.'
            raise InvalidInputError(message, code="unsupported_parameter", param=name[:100])
        return given


def _asks_nothing(name: str, value: Any) -> bool:
    if name in _CHOICES:
        return value in (None, "auto", "none")
    return name in _OFFERS or value in (None, _NEUTRAL.get(name))


class StreamOptions(Request):
    include_usage: bool = False


class ChatBody(_Body):
    messages: list[JsonObject] = Field(min_length=1)
    response_format: JsonObject | None = None
    stream_options: StreamOptions = StreamOptions()
    max_tokens: int | None = Field(None, ge=1, le=10**8)
    max_completion_tokens: int | None = Field(None, ge=1, le=10**8)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: str | list[str] | None = None
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)

    def chat_messages(self) -> list[Message]:
        return self.messages

    def output_schema(self) -> JsonObject | None:
        wanted = self.response_format or {}
        details = wanted.get("json_schema")
        return _schema(wanted | (details if isinstance(details, dict) else {}))


class TextOptions(Request):
    format: JsonObject | None = None


class InputItem(Request):
    type: Literal["message"] = "message"
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[JsonObject]
    id: str | None = None
    status: str | None = None


class ResponsesBody(_Body):
    input: str | list[InputItem]
    instructions: str | None = None
    background: bool = False
    previous_response_id: Name | None = None
    text: TextOptions = TextOptions()
    max_output_tokens: int | None = Field(None, ge=1, le=10**8)

    def chat_messages(self) -> list[Message]:
        if isinstance(self.input, str):
            return [{"role": "user", "content": self.input}]
        return [{"role": item.role, "content": _chat_content(item.content)} for item in self.input]

    def output_schema(self) -> JsonObject | None:
        return _schema(self.text.format or {})


@dataclass(frozen=True)
class Ask:
    request: JobRequest
    spec: AgentSpec
    history: list[Message]
    options: JobOptions


def ask_of(body: ChatBody | ResponsesBody, spec: AgentSpec, caller: Caller) -> Ask:
    given, schema = body.chat_messages(), body.output_schema()
    messages = read_history(given)
    if not messages or messages[-1]["role"] != "user":
        raise InvalidInputError("The last message must be the user's.", param="messages")
    *earlier, last = messages
    text, attachments = _split(last["content"])
    fields = body.model_dump(include={*_PARAMETERS, *_CAPS, *_ECHOED}, exclude_defaults=True)
    instructions = [fields["instructions"]] if fields.get("instructions") else []
    instructions += [_split(one["content"])[0] for one in earlier if one["role"] in ("system", "developer")]
    parameters = {name: fields[name] for name in _PARAMETERS if name in fields}
    cap = min((fields[name] for name in _CAPS if name in fields), default=None)
    if cap is not None and caller.is_operator:  # nobody else may raise the agent's own
        parameters["max_tokens"], cap = cap, None
    overrides: JsonObject = {}
    if parameters:
        overrides["model_api_parameters"] = spec.model_api_parameters | parameters
    if instructions:  # they add to the agent's own, which a caller cannot remove
        overrides["system_prompt"] = "\n\n".join(filter(None, [spec.system_prompt, *instructions]))
    request = {
        "agent": body.model,
        "input": text or None,
        "attachments": attachments,
        "output_schema": schema,
    }
    metadata = body.metadata | ({"user": body.user} if body.user else {})
    if body.user:
        is_name = len(body.user) <= 200 and body.user.isprintable()
        request["user"] = body.user if is_name else jsonio.fingerprint(body.user)
    history = [message for message in earlier if message["role"] not in ("system", "developer")]
    if history and not fields.get("previous_response_id"):
        history = [*spec.initial_history, *history]
    echoed = {name: fields[name] for name in _ECHOED if name in fields}
    options = JobOptions(overrides=overrides, max_tokens=cap, response=echoed)
    return Ask(JobRequest.model_validate(request | {"metadata": metadata}), spec, history, options)


def _split(content: str | list[JsonObject]) -> tuple[str, list[JsonObject]]:
    if isinstance(content, str):
        return content, []
    texts = [part["text"] for part in content if part["type"] == "text"]
    return "\n".join(texts), [part for part in content if part["type"] != "text"]


def _chat_content(content: str | list[JsonObject]) -> str | list[JsonObject]:
    return content if isinstance(content, str) else [_chat_part(part) for part in content]


def _chat_part(part: JsonObject) -> JsonObject:
    kind = part.get("type")
    if kind in ("input_text", "output_text"):
        return {"type": "text", "text": part.get("text")}
    if kind == "input_image" and part.get("image_url"):
        return {
            "type": "image_url",
            "image_url": {"url": part["image_url"], "detail": part.get("detail", "auto")},
        }
    if kind == "input_file" and part.get("file_data"):
        return {
            "type": "file",
            "file": {"file_data": part["file_data"], "filename": part.get("filename", "file")},
        }
    message = "A content part must be text, an image by its URL, or a file by its data."
    raise InvalidInputError(message, code="unsupported_parameter", param="input")


def _schema(wanted: JsonObject) -> JsonObject | None:
    kind = wanted.get("type", "text")
    if kind == "text":
        return None
    if kind == "json_object":
        return {"type": "object"}
    if kind == "json_schema" and isinstance(wanted.get("schema"), dict):
        return dict(wanted["schema"])
    raise InvalidInputError(
        "The format must be text, json_object, or json_schema with a schema.", param="format"
    )
