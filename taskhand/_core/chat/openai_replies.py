"""A model's reply as OpenAI's two APIs send it, whole or as a stream. The wires that read one stand apart."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from taskhand._core.jsonio import JsonObject, dump_bytes

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ECHOED: JsonObject = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
_ECHOED |= {"instructions": None, "text": {"format": {"type": "text"}}, "metadata": {}}


@dataclass(frozen=True, kw_only=True, slots=True)
class Said:
    id: str
    created: int
    model: str
    text: str | None
    calls: Sequence[JsonObject]
    """As a chat message has them."""
    tokens: Sequence[int]
    """Input, output, cached and reasoning."""
    finish_reason: str | None = None
    reasoning: str | None = None
    refusal: str | None = None


def render(
    said: Said,
    api: str,
    request: JsonObject,
    size: int = sys.maxsize,
    encode: Callable[[Any], bytes] = dump_bytes,
) -> bytes | list[bytes]:
    """A whole body; or a stream, with an item for each `size` characters, and a last one that ends it."""
    whole = _response(said, request) if api == "responses" else _completion(said)
    if not request.get("stream"):
        return encode(whole)
    items = [b""]
    if api == "responses":
        for number, (kind, members) in enumerate(_events(whole, size)):
            event = {"type": f"response.{kind}", "sequence_number": number, **members}
            items[-1] += b"event: response.%b\ndata: %b\n\n" % (kind.encode(), encode(event))
            if "delta" in members:
                items.append(b"")
        return items
    [choice], counts = whole.pop("choices"), whole.pop("usage")

    def chunk(**members: Any) -> bytes:
        return b"data: %b\n\n" % encode(whole | {"object": "chat.completion.chunk"} | members)

    for delta, is_piece in _deltas(choice["message"], size):
        items[-1] += chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        if is_piece:
            items.append(b"")
    items[-1] += chunk(choices=[{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if (request.get("stream_options") or {}).get("include_usage"):
        items[-1] += chunk(choices=[], usage=counts)
    items[-1] += b"data: [DONE]\n\n"
    return items


def usage(tokens: Sequence[int], input_name: str, output_name: str) -> JsonObject:
    sent, received, cached, reasoning = tokens
    return {
        f"{input_name}_tokens": sent,
        f"{output_name}_tokens": received,
        "total_tokens": sent + received,
        f"{input_name}_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        f"{output_name}_tokens_details": {"reasoning_tokens": reasoning},
    }


def pieces(text: str | None, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)] if text else []


def _completion(said: Said) -> JsonObject:
    optional = {
        "reasoning_content": said.reasoning,
        "refusal": said.refusal,
        "tool_calls": said.calls or None,
    }
    message = {
        "role": "assistant",
        "content": said.text,
        **{k: v for k, v in optional.items() if v is not None},
    }
    reason = said.finish_reason or ("tool_calls" if said.calls else "stop")
    return {
        "id": f"chatcmpl-{said.id}",
        "object": "chat.completion",
        "created": said.created,
        "model": said.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage(said.tokens, "prompt", "completion"),
    }


def _deltas(message: JsonObject, size: int) -> Iterator[tuple[JsonObject, bool]]:
    """Each with whether it is a piece of the answer, and does not just open one."""
    yield {"role": "assistant", "content": None if message["content"] is None else ""}, False
    for member in ("reasoning_content", "content", "refusal"):
        yield from (({member: piece}, True) for piece in pieces(message.get(member), size))
    for index, call in enumerate(message.get("tool_calls", ())):
        opened = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield {"tool_calls": [opened]}, False
        for piece in pieces(call["function"]["arguments"], size) or [""]:
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}, True


def _response(said: Said, request: JsonObject) -> JsonObject:
    reason = _INCOMPLETE.get(said.finish_reason or "")
    status = "incomplete" if reason else "completed"
    return {
        "id": f"resp_{said.id}",
        "object": "response",
        "created_at": said.created,
        "model": said.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": list(_output(said, status)),
        "usage": usage(said.tokens, "input", "output"),
        **{name: request.get(name, default) for name, default in _ECHOED.items()},
    }


def _output(said: Said, status: str) -> Iterator[JsonObject]:
    if said.reasoning is not None:
        summary = [{"type": "summary_text", "text": said.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{said.id}", "summary": summary, "encrypted_content": said.id}
    if said.text is not None or said.refusal is not None:
        text: JsonObject = {"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}
        part = text if said.refusal is None else {"type": "refusal", "refusal": said.refusal}
        yield {
            "type": "message",
            "id": f"msg_{said.id}",
            "role": "assistant",
            "status": status,
            "content": [part],
        }
    for number, call in enumerate(said.calls):
        ids = {"id": f"fc_{said.id}_{number}", "call_id": call["id"]}
        yield {"type": "function_call", **ids, **call["function"], "status": status}


def _events(whole: JsonObject, size: int) -> Iterator[tuple[str, JsonObject]]:
    fresh: JsonObject = dict(whole, status="in_progress", output=[], usage=None, incomplete_details=None)
    yield "created", {"response": fresh}
    yield "in_progress", {"response": fresh}
    for index, item in enumerate(whole["output"]):
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        at = {"item_id": item["id"], "output_index": index}
        if item["type"] == "function_call":
            for piece in pieces(item["arguments"], size):
                yield "function_call_arguments.delta", at | {"delta": piece}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        for part in item.get("content", ()):
            at["content_index"] = 0
            member = "text" if part["type"] == "output_text" else "refusal"
            yield "content_part.added", at | {"part": part | {member: ""}}
            for piece in pieces(part[member], size):
                yield f"{part['type']}.delta", at | {"delta": piece, "logprobs": []}
            yield f"{part['type']}.done", at | {member: part[member], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}
