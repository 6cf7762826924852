"""What a call costs, by the model's own prices or else the price table."""

import asyncio
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from taskhand_workers.models.endpoints import is_local, is_openai
from taskhand_workers.models.exchange import Endpoint, ModelRequest, Tokens, given_parameters
from taskhand_workers.models.sizing import bound_input_tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

CACHE_WRITE_FACTOR = 1.25
"""Of a model's own input price, as at OpenAI and Anthropic."""
HOUR_WRITE_FACTOR = 2.0

_ONLY_HOSTED = re.compile(r"claude|gemini|grok|gpt-(?!oss)|(^|/)o\d|text-embedding", re.I)

_listed: "dict[tuple[str, str], ModelInfo | None]" = {}


async def load_prices(endpoint: Endpoint) -> None:
    """Do the first look-up, which takes about a second, in a thread. Afterwards nothing here blocks."""
    if not has_own_prices(endpoint) and (endpoint.base_url, endpoint.model_name) not in _listed:
        await asyncio.to_thread(_listing, endpoint)


def is_priced(endpoint: Endpoint) -> bool:
    return cost_usd(endpoint, Tokens()) is not None


def cost_usd(
    endpoint: Endpoint,
    tokens: Tokens,
    *,
    cache_write_tokens: int = 0,
    hour_write_tokens: int = 0,
    web_searches: int = 0,
    service_tier: Any = None,
    speed: Any = None,
) -> float | None:
    """`None` if neither the model's settings nor the price table know its price."""
    spec = endpoint.spec
    listing = None
    if not has_own_prices(endpoint) and (listing := _listing(endpoint)) is None:
        return None
    asked = (("service_tier", service_tier), ("speed", speed))
    context = {name: value for name, value in asked if isinstance(value, str)} or None
    listed = vars(listing.get_prices(datetime.now(UTC), context)) if listing else {}

    def rate(own: float | None, name: str) -> float | None:
        return own if own is not None else _tier(listed.get(name), tokens.input_tokens)

    input_rate = rate(spec.input_usd_per_million, "input_mtok")
    output_rate = rate(spec.output_usd_per_million, "output_mtok")
    if input_rate is None or output_rate is None:
        return None
    cached_rate = rate(spec.cached_input_usd_per_million, "cache_read_mtok")
    write_rate = spec.cache_write_usd_per_million
    if write_rate is None and spec.input_usd_per_million is not None:
        write_rate = input_rate * CACHE_WRITE_FACTOR
    write_rate = rate(write_rate, "cache_write_mtok")
    reasoning_rate = rate(spec.output_usd_per_million, "output_reasoning_mtok")
    cached = 0 if cached_rate is None else min(tokens.cached_tokens, tokens.input_tokens)
    written = 0 if write_rate is None else min(cache_write_tokens, tokens.input_tokens - cached)
    for_an_hour, hour_rate = min(hour_write_tokens, written), 0.0
    if for_an_hour:
        hour_rate = max(input_rate * HOUR_WRITE_FACTOR, write_rate or 0)
    reasoning = 0 if reasoning_rate is None else min(tokens.reasoning_tokens, tokens.output_tokens)
    millionths = (
        (tokens.input_tokens - cached - written) * input_rate
        + (written - for_an_hour) * (write_rate or 0)
        + for_an_hour * hour_rate
        + cached * (cached_rate or 0)
        + (tokens.output_tokens - reasoning) * output_rate
        + reasoning * (reasoning_rate or 0)
    )
    searches = web_searches and web_searches * (rate(None, "web_searches_kcount") or 0)
    return millionths / 1e6 + ((rate(None, "requests_kcount") or 0) + searches) / 1000


def has_own_prices(endpoint: Endpoint) -> bool:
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
        # An unknown server with a known model is taken for a proxy in front of the model's maker,
        # unless it is a local one and anybody can run that model.
        name = endpoint.model_name
        if is_local(endpoint) and not _ONLY_HOSTED.search(name):
            _listed[key] = None
        else:
            _listed[key] = _look_up(name, endpoint.base_url) or _look_up(name, None)
    return _listed[key]


def _look_up(model_name: str, base_url: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_name, None, None, base_url)[1]
    except LookupError:
        return None


def bound_prices(
    endpoint: Endpoint, request: ModelRequest, pages: Mapping[str, int] | None = None
) -> tuple[float, float] | None:
    """The most that the input can cost, and each token of output; `None` if the model has no price."""
    sent, many = bound_input_tokens(request, pages), 1_000_000
    given = given_parameters(endpoint, request)
    cost = partial(cost_usd, endpoint, service_tier=given.get("service_tier"), speed=given.get("speed"))
    input_usd = cost(Tokens(sent))
    if input_usd is None:
        return None
    dearest = max(cost(Tokens(sent, many, 0, reasoning)) or 0.0 for reasoning in (0, many))
    spec = endpoint.spec
    bills_writes = (
        spec.input_usd_per_million is None
        or spec.cache_write_usd_per_million
        or endpoint.maker.bills_cache_writes
        or is_openai(endpoint)
    )
    for_an_hour = (
        sent if isinstance(mark := given.get("cache_control"), dict) and mark.get("ttl") == "1h" else 0
    )
    written_usd = (
        cost(Tokens(sent), cache_write_tokens=sent, hour_write_tokens=for_an_hour) if bills_writes else None
    )
    return max(input_usd, written_usd or 0.0), (dearest - input_usd) / many
