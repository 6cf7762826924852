"""The Chat Completions wire."""

from collections.abc import Mapping
from typing import Any

from taskhand._core.chat.model_text import is_json
from taskhand._core.chat.transcript import public
from taskhand._core.jsonio import JsonObject, Message, dumps
from taskhand_workers.models.endpoints import host, is_openai, openai_headers
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest
from taskhand_workers.models.wires.partial import PartialCall, PartialReply
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.strict import OutputFormat
from taskhand_workers.models.wires.wire import Reader, Wire

_OLLAMA_PORT = ":11434"


class ChatWire(Wire):
    path = "chat/completions"
    ends_with_done = True
    hints: Mapping[str, str] = {"responses": 'api = "responses"'}
    _refuses_max_tokens = False

    def headers(self, endpoint: Endpoint) -> dict[str, str]:
        return openai_headers(endpoint)

    def build(self, endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest) -> JsonObject:
        messages = [
            _with_echo(message, prepared) if "_provider" in message else message
            for message in prepared.messages
        ]
        body: JsonObject = {"model": endpoint.model_name, "messages": messages}
        if endpoint.spec.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if prepared.tools:
            functions = (
                {"name": t.name, "description": t.description, "parameters": t.parameters}
                for t in prepared.tools
            )
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        if prepared.format:
            body["response_format"] = response_format(prepared.format)
        if prepared.cap is not None:
            body["max_completion_tokens" if self._refuses_max_tokens else _cap_name(endpoint, request)] = (
                prepared.cap
            )
        return body | prepared.parameters

    def reader(self, partial: PartialReply, headers: Mapping[str, str]) -> Reader:
        return _ChatReader(partial)

    def adapt(self, body: JsonObject, refusal: ModelError) -> bool:
        refused = "max_tokens" in body and "max_completion_tokens" in refusal.message
        self._refuses_max_tokens |= refused  # a reasoning model behind a proxy
        return refused


def response_format(format: OutputFormat) -> JsonObject:
    schema = {"name": "output", "schema": format.schema, "strict": format.strict}
    return {"type": "json_schema", "json_schema": schema}


def _cap_name(endpoint: Endpoint, request: ModelRequest) -> str:
    """OpenAI's reasoning models refuse the old name, and Ollama ignores the new one."""
    spec = endpoint.spec
    if spec.num_ctx is not None or host(endpoint.base_url).endswith(_OLLAMA_PORT):
        return "max_tokens"
    named = spec.max_completion_tokens or "max_completion_tokens" in spec.extra_body | request.parameters
    return "max_completion_tokens" if named or is_openai(endpoint) else "max_tokens"


def _with_echo(message: Message, prepared: PreparedRequest) -> Message:
    echo = prepared.echo(message)
    sent: Message = public(message) | echo.get("members", {})
    if extras := echo.get("calls"):
        sent["tool_calls"] = [
            {**call, "extra_content": extras[call["id"]]} if call["id"] in extras else call
            for call in sent["tool_calls"]
        ]
    return sent


class _ChatReader:
    def __init__(self, partial: PartialReply) -> None:
        self._partial = partial
        self._by_index: dict[int, PartialCall] = {}

    @staticmethod
    def error_in(document: JsonObject) -> Any:
        choices = document.get("choices")
        if choices:
            return choices[0].get("error") or document.get("error")
        return document.get("error") or (document if document.get("object") == "error" else None)

    def read_whole(self, document: JsonObject) -> None:
        partial, choice = self._partial, document["choices"][0]
        message = choice["message"]
        self._read_usage(document)
        if content := message.get("content"):
            partial.add(partial.text, _text_of(content))
        self._read_asides(message)
        for call in message.get("tool_calls") or ():
            self._fill(partial.new_call(call.get("id")), call)
        partial.finish_reason = choice.get("finish_reason") or "stop"

    def read_event(self, event: JsonObject) -> None:
        partial = self._partial
        if event.get("usage"):
            self._read_usage(event)
        if not (choices := event.get("choices")):
            return
        delta = choices[0].get("delta") or {}
        content = delta.get("content")
        if content:
            partial.stream_text(content if isinstance(content, str) else _text_of(content))
        if not content or len(delta) > 1:
            self._read_asides(delta)
            for piece in delta.get("tool_calls") or ():
                self._fill(self._call_for(piece), piece)
        if reason := choices[0].get("finish_reason"):
            partial.finish_reason = reason

    def _read_asides(self, message: JsonObject) -> None:
        partial = self._partial
        for member in ("reasoning_content", "reasoning"):
            if isinstance(piece := message.get(member), str) and piece:
                partial.add(partial.reasoning.setdefault(member, []), piece)
        if details := message.get("reasoning_details"):
            partial.echo.setdefault("members", {}).setdefault("reasoning_details", []).extend(details)
        if refusal := message.get("refusal"):
            partial.add(partial.refusal, refusal)

    def _call_for(self, piece: JsonObject) -> PartialCall:
        """The call that a delta continues or starts. Indexes and ids may be missing, or the same for all."""
        calls, index, call_id = self._partial.calls, piece.get("index"), piece.get("id")
        call = self._by_index.get(index) if index is not None else calls[-1] if calls else None
        function = piece.get("function") or {}
        if call and call_id and call.id and call.id != call_id:
            call = next(
                (known for known in calls if known.id == call_id), None if function.get("name") else call
            )
        if call and call.name and function.get("name") and _starts_anew(call, function):
            call = None
        call = call or self._partial.new_call(call_id)
        if index is not None:
            self._by_index[index] = call
        return call

    def _fill(self, call: PartialCall, piece: JsonObject) -> None:
        function = piece.get("function") or {}
        call.name = call.name or str(function.get("name") or "")
        arguments = function.get("arguments")
        if arguments not in (None, ""):
            self._partial.add(call.arguments, arguments if isinstance(arguments, str) else dumps(arguments))
        if "extra_content" in piece:
            call.extra_content = piece["extra_content"]

    def _read_usage(self, document: JsonObject) -> None:
        usage = document.get("usage") or {}
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        if usage:
            self._partial.counts = (
                usage.get("prompt_tokens"),
                usage.get("completion_tokens"),
                cached,
                reasoning,
            )


def _starts_anew(call: PartialCall, function: JsonObject) -> bool:
    """Whether a delta that names a tool is a next call: some servers repeat the name in every delta."""
    if function["name"] != call.name:
        return True
    if not function.get("arguments") or not call.arguments or not call.arguments[-1].rstrip().endswith("}"):
        return False
    return is_json("".join(call.arguments))


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")
