"""The Responses wire, used without server-side state: the whole history goes with every call."""

from collections.abc import Iterator, Mapping
from typing import Any

from taskhand._core.chat.transcript import plain_text
from taskhand._core.jsonio import JsonObject, Message, as_text, dumps
from taskhand_workers.models import failures
from taskhand_workers.models.endpoints import is_openai, leaves_api_open
from taskhand_workers.models.exchange import Endpoint, ModelRequest
from taskhand_workers.models.usage import read_usage
from taskhand_workers.models.wires import translation
from taskhand_workers.models.wires.chat import response_format
from taskhand_workers.models.wires.endings import UNSTATED
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.prompted import CALL_START, as_function
from taskhand_workers.models.wires.wire import Reader, Wire

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_BETWEEN_MESSAGES = "\n\n"


class ResponsesWire(Wire):
    path = "responses"
    _is_llama_cpp = False

    def build(self, endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest) -> JsonObject:
        items = [item for message in prepared.messages for item in _items(message, prepared)]
        body: JsonObject = {"model": endpoint.model_name, "input": items, "store": False}
        if endpoint.spec.stream:
            body["stream"] = True
        if prepared.tools:
            # Strict is this wire's default, and would make every optional parameter required.
            body["tools"] = [
                {"type": "function", **as_function(t), "strict": t.name in request.strict_tools}
                for t in prepared.tools
            ]
        # A server whose wire we chose has sent us here in OpenAI's words, so it has OpenAI's rules.
        as_openai = leaves_api_open(endpoint.spec) or is_openai(endpoint)
        if prepared.cap is not None:
            body["max_output_tokens"] = max(prepared.cap, translation.LEAST_CAP if as_openai else 0)
        body |= translation.for_responses(prepared.parameters, refuses_unknown=as_openai)
        if prepared.format:
            chats_format = response_format(prepared.format)
            body["text"] = {"format": translation.flat(chats_format), **body.get("text", {})}
            if self._is_llama_cpp:  # it obeys only the other wire's format
                body.setdefault("response_format", chats_format)
        return body

    def reader(self, partial: PartialReply, headers: Mapping[str, str]) -> Reader:
        is_llama_cpp = headers.get("server") == "llama.cpp"
        self._is_llama_cpp |= is_llama_cpp
        return _ResponsesReader(partial, hides_cuts=is_llama_cpp)


def _items(message: Message, prepared: PreparedRequest) -> Iterator[JsonObject]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": plain_text(message),
        }
    elif role != "assistant":
        yield {
            "role": role,
            "content": [_part(part) for part in content] if isinstance(content, list) else content,
        }
    else:
        echo = prepared.echo(message)
        yield from echo.get("items", ())
        if content or not message.get("tool_calls"):
            yield _said(plain_text(message)) | echo.get("members", {})
        for call in message.get("tool_calls") or ():
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _said(text: str) -> JsonObject:
    parts = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": parts}


def _text(item: JsonObject) -> str:
    return "".join(part["text"] for part in item["content"] if part["type"] == "output_text")


def _is_commentary(item: JsonObject) -> bool:
    return item.get("phase") == "commentary"


def _messages_to_show(output: list[JsonObject]) -> list[JsonObject]:
    """Commentary is never an answer. It is a reply's text only as the remark that goes with tool calls."""
    messages = [item for item in output if item["type"] == "message"]
    answers = [item for item in messages if not _is_commentary(item)]
    if any(CALL_START in _text(item) for item in messages):
        return messages
    return answers or (messages if any(item["type"] == "function_call" for item in output) else [])


def _part(part: JsonObject) -> JsonObject:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_file", **part["file"]} if part["type"] == "file" else part


class _ResponsesReader(Reader):
    def __init__(self, partial: PartialReply, *, hides_cuts: bool) -> None:
        self._partial, self._hides_cuts = partial, hides_cuts
        self._items: list[JsonObject] = []
        self._stops = translation.stop_sequences(partial.prepared.parameters)
        self._in_commentary = False

    def error_in(self, document: JsonObject) -> Any:
        if document.get("type") == "error":
            return document.get("error") or document
        return document.get("error") or (document.get("response") or {}).get("error")

    def read_event(self, event: JsonObject) -> None:
        kind = event.get("type", "")
        if kind == "response.output_text.delta" and not self._in_commentary:
            if self._stops:  # what follows one must not be shown
                self._partial.add(self._partial.text, event["delta"])
            else:
                self._partial.stream_text(event["delta"])
        elif kind == "response.output_item.added" and event["item"].get("type") == "message":
            self._in_commentary = _is_commentary(event["item"])
            if self._partial.text and not (self._in_commentary or self._stops):
                self._partial.stream_text(_BETWEEN_MESSAGES)
        elif kind.endswith(".delta"):
            self._partial.count(len(event["delta"]))
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            response = event["response"]
            output = response.get("output") or self._items
            self.read_whole({"status": kind.removeprefix("response."), **response, "output": output})

    def read_whole(self, response: JsonObject) -> None:
        partial, output = self._partial, response["output"]
        if usage := response.get("usage"):
            partial.reported = read_usage(usage, "input", "output")
        partial.service_tier = response.get("service_tier")
        streamed = partial.start_over()
        said = _messages_to_show(output)
        for item in output:
            self._read_item(item, is_shown=item in said)
        text = _BETWEEN_MESSAGES.join(filter(None, map(_text, said)))
        if not any(item["type"] == "message" and _text(item) for item in output):
            text = streamed
        stop = min((text.index(one) for one in self._stops if one in text), default=None)
        partial.add(partial.text, text[:stop])

        status = response.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            quoted = failures.quote(partial.endpoint, as_text(status))
            raise failures.unavailable(partial.endpoint, f"ended its response with the status {quoted}")
        if self._hides_cuts and partial.used_its_cap():
            status = "incomplete"
        reason = (response.get("incomplete_details") or {}).get("reason")
        if status == "completed" or (stop is not None and not partial.calls):
            partial.finish_reason = "stop" if response.get("status") else UNSTATED
        else:
            partial.finish_reason = "length" if reason in (None, "max_output_tokens") else str(reason)

    def _read_item(self, item: JsonObject, *, is_shown: bool) -> None:
        partial = self._partial
        if item["type"] == "message":
            for part in item["content"]:
                if part["type"] == "refusal":
                    partial.add(partial.refusal, part["refusal"])
            if not is_shown:
                partial.count(len(_text(item)))
                partial.echo.setdefault("items", []).append(_said(_text(item)) | {"phase": item["phase"]})
            elif item.get("phase"):
                partial.echo["members"] = {"phase": item["phase"]}
        elif item["type"] == "function_call":
            call = partial.new_call(item.get("call_id"))
            call.name = str(item.get("name") or "")
            partial.add(call.arguments, as_text(item.get("arguments") or ""))
        # An item with no content is only a reference, to something that the server was told not to keep.
        elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            partial.count(len(dumps(item)))
            partial.echo.setdefault("items", []).append(item)
