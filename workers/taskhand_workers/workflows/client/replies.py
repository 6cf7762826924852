"""A recorded reply in the protocol that asked for it. All of it follows from the step, on any replay."""

from dataclasses import dataclass

from taskhand._core import jsonio
from taskhand._core.chat import openai_replies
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
    said = openai_replies.Said(
        id=reply.details["id"],
        created=reply.details["created"],
        model=reply.model,
        text=reply.message["content"],
        calls=reply.calls,
        tokens=reply.details["tokens"],
        finish_reason="length" if reply.details.get("is_cut_off") else None,
    )
    sent = openai_replies.render(said, path, request)
    return Body(sent) if isinstance(sent, bytes) else Body(b"".join(sent), "text/event-stream")


def _embeddings(reply: Recorded) -> JsonObject:
    vectors, sent = reply.message["_provider"]["embeddings"], reply.details["tokens"][0]
    return {
        "object": "list",
        "model": reply.model,
        "data": [{"object": "embedding", "index": n, "embedding": one} for n, one in enumerate(vectors)],
        "usage": {"prompt_tokens": sent, "total_tokens": sent},
    }
