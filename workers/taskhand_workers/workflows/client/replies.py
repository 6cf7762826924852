"""A recorded reply in the protocol that asked for it. All of it follows from the step, on any replay."""

from collections.abc import Iterator
from dataclasses import dataclass

from taskhand._core import jsonio
from taskhand._core.jobs import outward
from taskhand._core.jsonio import JsonObject, Message
from taskhand_workers.models.exchange import ModelError

_STATUSES = {
    "model_auth": 401,
    "model_not_found": 404,
    "rate_limited": 429,
    "insufficient_quota": 429,
    "model_unavailable": 503,
}
# Frameworks look for OpenAI's own name.
_CODES = {"context_overflow": "context_length_exceeded"}


@dataclass(frozen=True, slots=True)
class Recorded:
    model: str
    message: Message
    details: JsonObject
    """The step's output."""

    @property
    def calls(self) -> list[JsonObject]:
        """An invalid call is stored with `{}`, and must not run so. It gets some that are not JSON."""
        faults = self.details.get("invalid_calls", {})
        return [
            call | {"function": call["function"] | {"arguments": faults[call["id"]]}}
            if call["id"] in faults
            else call
            for call in self.message.get("tool_calls", ())
        ]

    def usage(self, input_name: str, output_name: str) -> JsonObject:
        sent, received, cached, reasoning = self.details["tokens"]
        return {
            f"{input_name}_tokens": sent,
            f"{output_name}_tokens": received,
            "total_tokens": sent + received,
            f"{input_name}_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            f"{output_name}_tokens_details": {"reasoning_tokens": reasoning},
        }


@dataclass(frozen=True, slots=True)
class Body:
    content: bytes
    media_type: str = "application/json"
    status: int = 200


def failure(error: ModelError) -> Body:
    """A framework may hand this to its model, and a workflow to its user."""
    message = outward.told(error.message, error.code)
    said = {"message": message, "type": error.code, "code": _CODES.get(error.code, error.code)}
    return Body(jsonio.dump_bytes({"error": said}), status=_STATUSES.get(error.code, 400))


def render(path: str, request: JsonObject, reply: Recorded) -> Body:
    if path == "embeddings":
        return Body(jsonio.dump_bytes(_embeddings(reply)))
    whole = _response(request, reply) if path == "responses" else _completion(reply)
    if not request.get("stream"):
        return Body(jsonio.dump_bytes(whole))
    if path == "responses":
        frames = [
            f"event: response.{kind}\ndata: "
            + jsonio.dumps({"type": f"response.{kind}", "sequence_number": number, **fields})
            for number, (kind, fields) in enumerate(_events(whole))
        ]
    else:
        with_usage = bool(request.get("stream_options", {}).get("include_usage"))
        frames = [*(f"data: {jsonio.dumps(chunk)}" for chunk in _chunks(whole, with_usage)), "data: [DONE]"]
    return Body("".join(f"{frame}\n\n" for frame in frames).encode(), "text/event-stream")


def _embeddings(reply: Recorded) -> JsonObject:
    vectors, sent = reply.message["_provider"]["embeddings"], reply.details["tokens"][0]
    return {
        "object": "list",
        "model": reply.model,
        "data": [{"object": "embedding", "index": n, "embedding": one} for n, one in enumerate(vectors)],
        "usage": {"prompt_tokens": sent, "total_tokens": sent},
    }


def _completion(reply: Recorded) -> JsonObject:
    message = {"role": "assistant", "content": reply.message["content"]}
    if calls := reply.calls:
        message["tool_calls"] = calls
    reason = "length" if reply.details.get("is_cut_off") else "tool_calls" if calls else "stop"
    return {
        "id": f"chatcmpl-{reply.details['id']}",
        "object": "chat.completion",
        "created": reply.details["created"],
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": reply.usage("prompt", "completion"),
    }


def _chunks(whole: JsonObject, with_usage: bool) -> Iterator[JsonObject]:
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    message, reason = whole["choices"][0]["message"], whole["choices"][0]["finish_reason"]
    deltas = [{"role": "assistant", "content": message["content"]}]
    deltas += [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(message.get("tool_calls", ()))]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    if with_usage:
        yield head | {"choices": [], "usage": whole["usage"]}


def _response(request: JsonObject, reply: Recorded) -> JsonObject:
    own_id, is_cut_off = reply.details["id"], reply.details.get("is_cut_off")
    status = "incomplete" if is_cut_off else "completed"
    output: list[JsonObject] = []
    if text := reply.message["content"]:
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        output.append({"type": "message", "id": f"msg_{own_id}", "role": "assistant", "content": [part]})
    output += [
        {"type": "function_call", "id": f"fc_{own_id}_{n}", "call_id": call["id"], **call["function"]}
        for n, call in enumerate(reply.calls)
    ]
    echoed: JsonObject = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    echoed |= {"instructions": None, "text": {"format": {"type": "text"}}, "metadata": {}}
    return {
        "id": f"resp_{own_id}",
        "object": "response",
        "created_at": reply.details["created"],
        "model": reply.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut_off else None,
        "output": [item | {"status": status} for item in output],
        "usage": reply.usage("input", "output"),
        **{name: request.get(name, default) for name, default in echoed.items()},
    }


def _events(whole: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    fresh: JsonObject = whole | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    yield "created", {"response": fresh}
    yield "in_progress", {"response": fresh}
    for index, item in enumerate(whole["output"]):
        at = {"item_id": item["id"], "output_index": index}
        empty: JsonObject = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if item["type"] == "message":
            [part], at = item["content"], at | {"content_index": 0}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        else:
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}
