"""A scripted reply as bytes: Chat Completions, Responses or Messages, whole or streamed."""

import secrets
import time
from collections.abc import Iterator
from typing import Any

from taskhand._core.jsonio import JsonObject
from taskhand.testing import _anthropic
from taskhand.testing._replies import Reply, encode, frame, pieces
from taskhand.testing._request import Request

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def render(reply: Reply, request: Request, request_bytes: int) -> bytes | list[bytes]:
    """A whole body, or a stream: one item for each chunk of the answer, and a last one that ends it."""
    if reply._body is not None:
        return reply._body
    if reply._frames is not None:
        return list(reply._frames)
    said = len(reply.text or "") + len(reply.reasoning or "") + sum(len(n + a) for n, a in reply.calls)
    tokens = reply._tokens or (request_bytes // 4 + 1, said // 4 + 1, 0, 0)
    if request.api == "anthropic":
        return _anthropic.render(reply, request.body, tokens)
    return (_chat if request.api == "chat" else _responses)(reply, request, tokens)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _usage(tokens: tuple[int, int, int, int], sent: str, received: str) -> JsonObject:
    return {
        f"{sent}_tokens": tokens[0],
        f"{received}_tokens": tokens[1],
        "total_tokens": tokens[0] + tokens[1],
        f"{sent}_tokens_details": {"cached_tokens": tokens[2]},
        f"{received}_tokens_details": {"reasoning_tokens": tokens[3]},
    }


def _chat(reply: Reply, request: Request, tokens: tuple[int, int, int, int]) -> bytes | list[bytes]:
    head = {"id": _new_id("chatcmpl"), "created": int(time.time()), "model": request.model}
    usage = _usage(tokens, "prompt", "completion")
    finish_reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    texts = {"reasoning_content": reply.reasoning, "content": reply.text, "refusal": reply.refusal}

    def tool_call(name: str, arguments: str) -> JsonObject:
        return {"id": _new_id("call"), "type": "function", "function": {"name": name, "arguments": arguments}}

    if not request.stream:
        message: JsonObject = {"role": "assistant", "content": None}
        message |= {member: text for member, text in texts.items() if text is not None}
        if reply.calls:
            message["tool_calls"] = [tool_call(*each) for each in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        return encode({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    head["object"] = "chat.completion.chunk"

    def chunk(delta: JsonObject, finish_reason: str | None = None) -> bytes:
        return frame({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    chunks = [chunk({m: piece}) for m, text in texts.items() for piece in pieces(text, reply._chunk_size)]
    for index, (name, arguments) in enumerate(reply.calls):
        opening = chunk({"tool_calls": [{"index": index, **tool_call(name, "")}]})
        for piece in pieces(arguments, reply._chunk_size) or [""]:
            chunks.append(
                opening + chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
            )
            opening = b""
    chunks.append(chunk({}, finish_reason))
    if (request.body.get("stream_options") or {}).get("include_usage"):
        chunks[-1] += frame({**head, "choices": [], "usage": usage})
    chunks[-1] += frame("[DONE]")
    chunks[0] = chunk({"role": "assistant", "content": ""}) + chunks[0]
    return chunks


def _responses(reply: Reply, request: Request, tokens: tuple[int, int, int, int]) -> bytes | list[bytes]:
    reason = _INCOMPLETE.get(reply.finish_reason or "")
    response = {
        "id": _new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": list(_output_items(reply)),
        "usage": _usage(tokens, "input", "output"),
    }
    if not request.stream:
        return encode(response)
    chunks = [b""]
    for number, (kind, members) in enumerate(_events(response, reply._chunk_size)):
        event = {"type": f"response.{kind}", "sequence_number": number, **members}
        chunks[-1] += f"event: response.{kind}\n".encode() + frame(event)
        if "delta" in members:
            chunks.append(b"")
    return chunks


def _output_items(reply: Reply) -> Iterator[JsonObject]:
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {
            "type": "reasoning",
            "id": _new_id("rs"),
            "summary": summary,
            "encrypted_content": _new_id("x"),
        }
    if reply.text is not None or reply.refusal is not None:
        part: JsonObject = {"type": "output_text", "text": reply.text, "annotations": []}
        content = [part if reply.refusal is None else {"type": "refusal", "refusal": reply.refusal}]
        message = {"type": "message", "id": _new_id("msg"), "role": "assistant", "status": "completed"}
        yield {**message, "content": content}
    for name, arguments in reply.calls:
        ids = {"id": _new_id("fc"), "call_id": _new_id("call")}
        yield {"type": "function_call", **ids, "name": name, "arguments": arguments, "status": "completed"}


def _events(response: dict[str, Any], size: int) -> Iterator[tuple[str, JsonObject]]:
    yield "created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | empty}
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "function_call":
            for piece in pieces(item["arguments"], size):
                yield "function_call_arguments.delta", {**place, "delta": piece}
            yield "function_call_arguments.done", {**place, "arguments": item["arguments"]}
        for part in item.get("content", ()):
            place["content_index"] = 0
            member = "text" if part["type"] == "output_text" else "refusal"
            yield "content_part.added", {**place, "part": {**part, member: ""}}
            for piece in pieces(part[member], size):
                yield f"{part['type']}.delta", {**place, "delta": piece, "logprobs": []}
            yield f"{part['type']}.done", {**place, member: part[member], "logprobs": []}
            yield "content_part.done", {**place, "part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}
