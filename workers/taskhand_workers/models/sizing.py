"""How many tokens a call is likely to take, and how many it can take at most."""

import string
from collections import deque
from collections.abc import Mapping
from typing import Any

from taskhand._core.jsonio import JsonObject, dump_bytes
from taskhand_workers.models.exchange import Endpoint, ModelRequest, Tokens

CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
MAX_TOKENS_PER_ATTACHMENT = 50_000
"""Above what any listed model counts for one image."""
MAX_TOKENS_PER_PAGE = 8000
"""A page of a PDF is counted as its text and as a picture."""

_TYPICAL_TOKENS_PER_ATTACHMENT = 1000
_BYTES_PER_TOKEN = 4
_SMALL_LETTERS_AS_A = bytes.maketrans(string.ascii_lowercase.encode(), b"a" * 26)
# Room for what a chat template, or our own prompt for tools or a schema, puts around the content.
_TEMPLATE_TOKENS = 128
_TOKENS_PER_ITEM = 32
_PREAMBLE_TOKENS = 512
_CALLS_REMEMBERED = 32


class RecentCalls:
    """The sizes of the calls that were last answered, from which the next one's is guessed."""

    def __init__(self, *, first_output_guess: int = 0) -> None:
        self._calls: deque[tuple[int, Tokens]] = deque(maxlen=_CALLS_REMEMBERED)
        self._estimated = self._input = self._cached = self._output = 0
        self._first_output_guess = first_output_guess
        self._outputs: deque[int] = deque([0], maxlen=_CALLS_REMEMBERED)

    def add(self, input_estimate: int, used: Tokens) -> None:
        if len(self._calls) == _CALLS_REMEMBERED:
            self._count(*self._calls[0], sign=-1)
        self._calls.append((input_estimate, used))
        self._outputs.append(used.output_tokens)
        self._count(input_estimate, used, sign=1)

    def _count(self, input_estimate: int, used: Tokens, *, sign: int) -> None:
        self._estimated += sign * input_estimate
        self._input += sign * used.input_tokens
        self._cached += sign * used.cached_tokens
        self._output += sign * used.output_tokens

    def likely(self, input_estimate: int) -> Tokens:
        if not self._calls:
            return Tokens(input_estimate, self._first_output_guess)
        scale = input_estimate / self._estimated
        output = round(self._output / len(self._calls))
        return Tokens(round(self._input * scale), output, cached_tokens=round(self._cached * scale))

    @property
    def longest_answer(self) -> int:
        return max(self._outputs)


def output_cap(endpoint: Endpoint, request: ModelRequest) -> int | None:
    """The cap that the call carries: the agent's parameters or else the model's, or a lower one."""
    lower = [cap for cap in (request.output_cap, request.tenants_cap) if cap]
    spec, parameters = endpoint.spec, request.parameters
    for source in (parameters.get("extra_body") or {}, parameters, spec.extra_body, vars(spec)):
        if source and (
            caps := [cap for cap in map(source.get, CAP_NAMES) if isinstance(cap, int) and cap > 0]
        ):
            return min([*caps, *lower])
    return min(lower, default=None)


def bound_input_tokens(request: ModelRequest, pages: Mapping[str, int] | None = None) -> int:
    """No less than the server will count. `pages` are those of its PDFs, by their `file_data`."""
    text, schema, attachments = _parts(request)
    items = len(request.messages) + len(request.tools)
    preambles = bool(request.tools) + (request.output_schema is not None)
    framing = _TEMPLATE_TOKENS + _TOKENS_PER_ITEM * items + _PREAMBLE_TOKENS * preambles
    # A schema may be sent twice, as a format and in the prompt, and grows when it is made strict.
    attached = sum(_bound_attachment(part, pages or {}) for part in attachments)
    return _bound_text(text) + 4 * _bound_text(schema) + framing + attached


def _bound_text(text: bytes) -> int:
    """Words take under a token for two small letters, their spaces included. Any other byte may be one:
    digits, punctuation and rare scripts often are."""
    shapes = text.translate(_SMALL_LETTERS_AS_A)
    unlike_words = shapes.count(b"a" * 12)  # a long run, such as a key or a gene, takes more
    return len(text) - shapes.count(b"aa") - shapes.count(b" a") + 3 * unlike_words


def _bound_attachment(part: JsonObject, pages: Mapping[str, int]) -> int:
    if part["type"] == "image_url":
        return MAX_TOKENS_PER_ATTACHMENT
    if part["type"] == "file" and (count := pages.get(str(part["file"].get("file_data")))):
        return count * MAX_TOKENS_PER_PAGE
    return max(len(dump_bytes(part)), MAX_TOKENS_PER_ATTACHMENT)


def estimate_input_tokens(request: ModelRequest) -> int:
    text, schema, attachments = _parts(request)
    return estimate_tokens(len(text) + len(schema)) + _TYPICAL_TOKENS_PER_ATTACHMENT * len(attachments)


def estimate_tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


def _parts(request: ModelRequest) -> tuple[bytes, bytes, list[JsonObject]]:
    """Its text, its output schema and its attachments."""
    texts: list[Any] = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    attachments = []
    for message in request.messages:
        if not isinstance(message.get("content"), list):
            texts.append(message)
            continue
        texts.append({**message, "content": [part for part in message["content"] if part["type"] == "text"]})
        attachments += [part for part in message["content"] if part["type"] != "text"]
    schema = b"" if request.output_schema is None else dump_bytes(request.output_schema)
    return dump_bytes(texts), schema, attachments
