"""What a call costs, and how many tokens it can take at most."""

import asyncio
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from taskhand._core.jsonio import dump_bytes
from taskhand_workers.models.exchange import Endpoint, ModelRequest, Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
MAX_TOKENS_PER_ATTACHMENT = 50_000
"""Above what any listed model counts for one image."""

_TYPICAL_TOKENS_PER_ATTACHMENT = 1000
_BYTES_PER_TOKEN = 4
# Room for what a chat template, or our own prompt for tools or a schema, puts around the content.
_TEMPLATE_TOKENS = 128
_TOKENS_PER_ITEM = 32
_PREAMBLE_TOKENS = 512

_listed: "dict[tuple[str, str], ModelInfo | None]" = {}


async def load_prices(endpoint: Endpoint) -> None:
    """Do the first look-up, which takes about a second, in a thread. Afterwards nothing here blocks."""
    if not _has_own_prices(endpoint) and (endpoint.base_url, endpoint.model_name) not in _listed:
        await asyncio.to_thread(_listing, endpoint)


def is_priced(endpoint: Endpoint) -> bool:
    return cost_usd(endpoint, Tokens()) is not None


def cost_usd(endpoint: Endpoint, tokens: Tokens) -> float | None:
    """`None` if neither the model's settings nor the price table know its price."""
    spec = endpoint.spec
    listing = None if _has_own_prices(endpoint) else _listing(endpoint)
    listed = vars(listing.get_prices(datetime.now(UTC))) if listing else {}

    def rate(own: float | None, name: str) -> float | None:
        return own if own is not None else _tier(listed.get(name), tokens.input_tokens)

    input_rate = rate(spec.input_usd_per_million, "input_mtok")
    output_rate = rate(spec.output_usd_per_million, "output_mtok")
    if input_rate is None or output_rate is None:
        return None
    cached_rate = rate(spec.cached_input_usd_per_million, "cache_read_mtok")
    reasoning_rate = rate(spec.output_usd_per_million, "output_reasoning_mtok")
    cached = 0 if cached_rate is None else min(tokens.cached_tokens, tokens.input_tokens)
    reasoning = 0 if reasoning_rate is None else min(tokens.reasoning_tokens, tokens.output_tokens)
    millionths = (
        (tokens.input_tokens - cached) * input_rate
        + cached * (cached_rate or 0)
        + (tokens.output_tokens - reasoning) * output_rate
        + reasoning * (reasoning_rate or 0)
    )
    return millionths / 1e6 + (rate(None, "requests_kcount") or 0) / 1000


def _has_own_prices(endpoint: Endpoint) -> bool:
    return (
        endpoint.spec.input_usd_per_million is not None and endpoint.spec.output_usd_per_million is not None
    )


def _tier(price: Any, input_tokens: int) -> float | None:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
    return None if price is None else float(price)


def _listing(endpoint: Endpoint) -> "ModelInfo | None":
    key = (endpoint.base_url, endpoint.model_name)
    if key not in _listed:
        # An unknown server with a known model is taken for a proxy in front of the model's maker.
        _listed[key] = _look_up(endpoint.model_name, endpoint.base_url) or _look_up(endpoint.model_name, None)
    return _listed[key]


def _look_up(model_name: str, base_url: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_name, None, None, base_url)[1]
    except LookupError:
        return None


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


def bound_prices(endpoint: Endpoint, request: ModelRequest) -> tuple[float, float] | None:
    """The most that the input can cost, and each token of output; `None` if the model has no price."""
    sent, many = bound_input_tokens(request), 1_000_000
    input_usd = cost_usd(endpoint, Tokens(sent))
    if input_usd is None:
        return None
    dearest = max(cost_usd(endpoint, Tokens(sent, many, 0, reasoning)) or 0.0 for reasoning in (0, many))
    return input_usd, (dearest - input_usd) / many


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
