"""Anthropic's Messages API on the scripted server: reading its requests, and writing its replies."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from taskhand._core.chat.openai_replies import pieces
from taskhand._core.jsonio import JsonObject, Message, dumps
from taskhand.testing._replies import Reply, encode, frame

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
}


def as_messages(body: JsonObject) -> list[Message]:
    messages: list[Message] = []
    if body.get("system"):
        messages.append({"role": "system", "content": _content(_blocks(body["system"]))})
    for turn in body["messages"]:
        said, calls = [], []
        for block in _blocks(turn["content"]):
            if block["type"] == "tool_result":
                content = _content(_blocks(block.get("content", [])))
                messages.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": content})
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": dumps(block["input"])}
                calls.append({"id": block["id"], "type": "function", "function": function})
            elif block["type"] == "text" or turn["role"] == "user":
                said.append(block)
        if calls:
            messages.append({"role": turn["role"], "content": _content(said) or None, "tool_calls": calls})
        elif said or turn["role"] == "assistant":
            messages.append({"role": turn["role"], "content": _content(said)})
    return messages


def _blocks(content: Any) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _content(blocks: list[JsonObject]) -> Any:
    return "\n\n".join(block["text"] for block in blocks) if all("text" in one for one in blocks) else blocks


def check(body: JsonObject, headers: Mapping[str, str]) -> None:
    """Raise `ValueError` for what this API refuses and the others take."""
    if "anthropic-version" not in headers or not body.get("max_tokens") or not body["messages"]:
        raise ValueError("a request needs the header anthropic-version, max_tokens and a message")
    for index, turn in enumerate(body["messages"]):
        blocks = _blocks(turn["content"])
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            raise ValueError(f"message {index} is empty, or has a blank text")
        if any(block["type"] == "tool_use" and not re.fullmatch(r"[\w-]+", block["id"]) for block in blocks):
            raise ValueError(f"message {index} has a tool call whose id is not letters, digits, _ and -")
        is_result = [block["type"] == "tool_result" for block in blocks]
        if is_result != sorted(is_result, reverse=True):
            raise ValueError(f"message {index} must begin with its tool results")


def render(reply: Reply, body: JsonObject, tokens: tuple[int, int, int, int]) -> bytes | list[bytes]:
    reason = reply.finish_reason or ("tool_use" if reply.calls else "end_turn")
    ending: JsonObject = {"stop_reason": _STOP_REASONS.get(reason, reason), "stop_sequence": None}
    if reply.refusal is not None:
        ending |= {
            "stop_reason": "refusal",
            "stop_details": {"type": "refusal", "explanation": reply.refusal},
        }
    sent = {"input_tokens": tokens[0] - tokens[2], "cache_read_input_tokens": tokens[2]}
    received = {"output_tokens": tokens[1], "output_tokens_details": {"thinking_tokens": tokens[3]}}
    head = {
        "id": f"msg_{secrets.token_hex(8)}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
    }
    if not body.get("stream"):
        content = [block | _filling(block, text) for block, text in _replys_blocks(reply)]
        return encode({**head, "content": content, **ending, "usage": sent | received})

    opening: JsonObject = {**head, "content": [], "stop_reason": None, "usage": sent | {"output_tokens": 1}}
    chunks = [_event("message_start", message=opening) + _event("ping")]
    for index, (block, text) in enumerate(_replys_blocks(reply)):
        kind, signature = block["type"], block.get("signature")
        name, member = ("input_json", "partial_json") if kind == "tool_use" else (kind, kind)
        start = block | _filling(block, "")
        chunks[-1] += _event(
            "content_block_start", index=index, content_block=start | ({"signature": ""} if signature else {})
        )
        for piece in pieces(text, reply._chunk_size):
            chunks[-1] += _event(
                "content_block_delta", index=index, delta={"type": f"{name}_delta", member: piece}
            )
            chunks.append(b"")
        if signature:
            delta = {"type": "signature_delta", "signature": signature}
            chunks[-1] += _event("content_block_delta", index=index, delta=delta)
        chunks[-1] += _event("content_block_stop", index=index)
    chunks[-1] += _event("message_delta", delta=ending, usage=received) + _event("message_stop")
    return chunks


def _replys_blocks(reply: Reply) -> Iterator[tuple[JsonObject, str]]:
    """Each without its text, and that text."""
    if reply.reasoning is not None:
        yield {"type": "thinking", "signature": secrets.token_hex(16)}, reply.reasoning
    if reply.text is not None:
        yield {"type": "text"}, reply.text
    for name, arguments in reply.calls:
        yield {"type": "tool_use", "id": f"toolu_{secrets.token_hex(8)}", "name": name}, arguments


def _filling(block: JsonObject, text: str) -> JsonObject:
    if block["type"] != "tool_use":
        return {block["type"]: text}
    try:
        return {"input": json.loads(text or "{}")}
    except ValueError:
        return {"input": text}


def _event(kind: str, **members: Any) -> bytes:
    return f"event: {kind}\n".encode() + frame({"type": kind, **members})
