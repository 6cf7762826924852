"""The Chat Completions wire."""

from collections.abc import Mapping
from typing import Any

from taskhand._core.chat.model_text import is_json
from taskhand._core.chat.transcript import public
from taskhand._core.jsonio import JsonObject, Message, dumps
from taskhand_workers.models.endpoints import is_ollama, is_openai
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest
from taskhand_workers.models.usage import read_usage
from taskhand_workers.models.wires.endings import UNSTATED
from taskhand_workers.models.wires.partial import PartialCall, PartialReply
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.prompted import as_function
from taskhand_workers.models.wires.quirks import QUIRKS, Mend
from taskhand_workers.models.wires.strict import OutputFormat
from taskhand_workers.models.wires.wire import Reader, Wire


class ChatWire(Wire):
    path = "chat/completions"
    ends_with_done = True
    hints: Mapping[str, str] = {"responses": 'api = "responses"'}

    def __init__(self) -> None:
        self._mends: list[Mend] = []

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
                as_function(t) | ({"strict": True} if t.name in request.strict_tools else {})
                for t in prepared.tools
            )
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        if prepared.format:
            body["response_format"] = response_format(prepared.format)
        if prepared.cap is not None:
            body[_cap_name(endpoint, request)] = prepared.cap
        body |= prepared.parameters
        for mend in self._mends:
            body = mend(body)
        return body

    def reader(self, partial: PartialReply, headers: Mapping[str, str]) -> Reader:
        return _ChatReader(partial)

    def adapt(self, body: JsonObject, refusal: ModelError) -> bool:
        shown = [mend for mend, pattern in QUIRKS.items() if pattern.search(refusal.message)]
        self._mends = [mend for mend in QUIRKS if mend in shown or mend in self._mends]
        return bool(shown)


def response_format(format: OutputFormat) -> JsonObject:
    schema = {"name": "output", "schema": format.schema, "strict": format.strict}
    return {"type": "json_schema", "json_schema": schema}


def _cap_name(endpoint: Endpoint, request: ModelRequest) -> str:
    """OpenAI's reasoning models refuse the old name, and Ollama ignores the new one."""
    spec = endpoint.spec
    if is_ollama(endpoint):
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


class _ChatReader(Reader):
    def __init__(self, partial: PartialReply) -> None:
        self._partial = partial
        self._by_index: dict[int, PartialCall] = {}

    def error_in(self, document: JsonObject) -> Any:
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
        partial.finish_reason = str(choice.get("finish_reason") or UNSTATED)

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
            partial.finish_reason = str(reason)
            partial.service_tier = event.get("service_tier") or partial.service_tier

    def _read_asides(self, message: JsonObject) -> None:
        partial = self._partial
        for member in ("reasoning_content", "reasoning"):
            if isinstance(piece := message.get(member), str) and (piece or member == "reasoning_content"):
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
        if usage := document.get("usage"):
            self._partial.reported = read_usage(usage, "prompt", "completion")
            self._partial.service_tier = document.get("service_tier") or self._partial.service_tier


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
