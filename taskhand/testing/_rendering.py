"""A scripted reply as bytes: Chat Completions, Responses or Messages, whole or streamed."""

import secrets
import time

from taskhand._core.chat import openai_replies
from taskhand.testing import _anthropic
from taskhand.testing._replies import Reply, encode
from taskhand.testing._request import Request


def render(reply: Reply, request: Request, request_bytes: int) -> bytes | list[bytes]:
    """A whole body, or a stream: one item for each chunk of the answer, and a last one that ends it."""
    if reply._body is not None:
        return reply._body
    if reply._frames is not None:
        return list(reply._frames)
    length = len(reply.text or "") + len(reply.reasoning or "") + sum(len(n + a) for n, a in reply.calls)
    tokens = reply._tokens or (request_bytes // 4 + 1, length // 4 + 1, 0, 0)
    if request.api == "anthropic":
        return _anthropic.render(reply, request.body, tokens)
    functions = [{"name": name, "arguments": arguments} for name, arguments in reply.calls]
    said = openai_replies.Said(
        id=secrets.token_hex(8),
        created=int(time.time()),
        model=request.model,
        text=reply.text,
        calls=[{"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": f} for f in functions],
        tokens=tokens,
        finish_reason=reply.finish_reason,
        reasoning=reply.reasoning,
        refusal=reply.refusal,
    )
    return openai_replies.render(said, request.api, request.body, reply._chunk_size, encode)
