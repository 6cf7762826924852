"""How many tokens a call is likely to take, and how many it can take at most."""

from typing import Any

from taskhand._core.jsonio import dump_bytes
from taskhand_workers.models.exchange import Endpoint, ModelRequest

CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
MAX_TOKENS_PER_ATTACHMENT = 50_000
"""Above what any listed model counts for one image."""

_TYPICAL_TOKENS_PER_ATTACHMENT = 1000
_BYTES_PER_TOKEN = 4
# Room for what a chat template, or our own prompt for tools or a schema, puts around the content.
_TEMPLATE_TOKENS = 128
_TOKENS_PER_ITEM = 32
_PREAMBLE_TOKENS = 512


def output_cap(endpoint: Endpoint, request: ModelRequest) -> int | None:
    """The cap that the call carries: the agent's parameters or else the model's, or a lower `output_cap`."""
    spec, parameters = endpoint.spec, request.parameters
    for source in (parameters.get("extra_body") or {}, parameters, spec.extra_body, vars(spec)):
        caps = [cap for name in CAP_NAMES if isinstance(cap := source.get(name), int) and cap > 0]
        if caps:
            return min(*caps, request.output_cap or caps[0])
    return request.output_cap


def bound_input_tokens(request: ModelRequest) -> int:
    """No less than the server will count, since a token is at least one byte."""
    text_bytes, schema_bytes, attachments = _measure(request)
    items = len(request.messages) + len(request.tools)
    preambles = bool(request.tools) + (request.output_schema is not None)
    framing = _TEMPLATE_TOKENS + _TOKENS_PER_ITEM * items + _PREAMBLE_TOKENS * preambles
    # A schema may be sent twice, as a format and in the prompt, and grows when it is made strict.
    return (
        text_bytes + 4 * schema_bytes + framing + sum(max(n, MAX_TOKENS_PER_ATTACHMENT) for n in attachments)
    )


def estimate_input_tokens(request: ModelRequest) -> int:
    text_bytes, schema_bytes, attachments = _measure(request)
    return estimate_tokens(text_bytes + schema_bytes) + _TYPICAL_TOKENS_PER_ATTACHMENT * len(attachments)


def estimate_tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


def _measure(request: ModelRequest) -> tuple[int, int, list[int]]:
    """Bytes of text, bytes of the output schema, and bytes of each attachment (0 for an image)."""
    texts: list[Any] = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    attachments = []
    for message in request.messages:
        if not isinstance(message.get("content"), list):
            texts.append(message)
            continue
        texts.append({**message, "content": [part for part in message["content"] if part["type"] == "text"]})
        others = [part for part in message["content"] if part["type"] != "text"]
        attachments += [0 if part["type"] == "image_url" else len(dump_bytes(part)) for part in others]
    schema_bytes = 0 if request.output_schema is None else len(dump_bytes(request.output_schema))
    return len(dump_bytes(texts)), schema_bytes, attachments
