"""What a script can answer, and how slowly or badly."""

import asyncio
import json
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any

from taskhand._core.jsonio import as_text, dump_bytes, dumps


class Gate:
    """Holds replies until the test opens it. One gate may hold many."""

    def __init__(self) -> None:
        self.arrived = 0
        """How many replies have come to the gate."""
        self._changed = threading.Condition()
        self._opened: Future[None] = Future()
        self._opened.set_running_or_notify_cancel()  # so that a caller who hangs up cannot cancel it

    def wait(self, count: int = 1, *, timeout_seconds: float = 60) -> None:
        """Block until `count` replies have come to the gate."""
        with self._changed:
            if not self._changed.wait_for(lambda: self.arrived >= count, timeout_seconds):
                raise TimeoutError(f"{self.arrived} of {count} replies came to the gate.")

    def release(self) -> None:
        """Let every reply through, now and from now on."""
        with self._changed:
            if not self._opened.done():
                self._opened.set_result(None)

    async def _enter(self) -> None:
        with self._changed:
            self.arrived += 1
            self._changed.notify_all()
        await asyncio.wrap_future(self._opened)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One answer. Make it with `say`, `call`, `http_error`, `raw` or `raw_stream`; join with `+`."""

    text: str | None = None
    calls: tuple[tuple[str, str], ...] = ()
    """Each tool's name, and its arguments as JSON text."""
    reasoning: str | None = None
    refusal: str | None = None
    finish_reason: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    _tokens: tuple[int, int, int, int] | None = None
    _status: int = 200
    _body: bytes | None = None
    _frames: tuple[bytes, ...] | None = None

    _delay_seconds: float = 0
    _chunk_size: int = 16
    _chunk_delay_seconds: float = 0
    _gate: Gate | None = None
    _hold_after: int = 0
    _cut_after: int | None = None

    def __add__(self, other: "Reply") -> "Reply":
        text = (self.text or "") + (other.text or "")
        return replace(self, text=text or None, calls=self.calls + other.calls)

    def delayed(self, seconds: float) -> "Reply":
        """Wait before sending anything."""
        return replace(self, _delay_seconds=seconds)

    def chunked(self, size: int, *, delay_seconds: float = 0) -> "Reply":
        """Stream `size` characters a chunk, with a pause before each."""
        return replace(self, _chunk_size=size, _chunk_delay_seconds=delay_seconds)

    def held(self, gate: Gate, *, after: int = 0) -> "Reply":
        """Send `after` chunks, then wait for the gate. A call that is not streamed waits whole."""
        return replace(self, _gate=gate, _hold_after=after)

    def cut(self, *, after: int = 0) -> "Reply":
        """Send `after` chunks, then drop the connection. A call that is not streamed gets half its body."""
        return replace(self, _cut_after=after)

    def with_usage(
        self, input_tokens: int, output_tokens: int, *, cached_tokens: int = 0, reasoning_tokens: int = 0
    ) -> "Reply":
        """Report these counts rather than one token for every four characters."""
        return replace(self, _tokens=(input_tokens, output_tokens, cached_tokens, reasoning_tokens))


def say(answer: Any, *, reasoning: str | None = None, finish_reason: str | None = None) -> Reply:
    """Answer with text, or with any other value as JSON."""
    return Reply(text=as_text(answer), reasoning=reasoning, finish_reason=finish_reason)


def call(tool: str, text: str | None = None, /, **arguments: Any) -> Reply:
    """Call a tool. `text` is sent in place of the arguments, as it is, valid JSON or not."""
    return Reply(calls=((tool, dumps(arguments) if text is None else text),))


def http_error(
    status: int,
    message: str | None = None,
    *,
    code: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Reply:
    """Fail with an error body in OpenAI's shape."""
    error = {
        "message": message or ("Overloaded" if status == 529 else HTTPStatus(status).phrase),
        "type": "error",
        "code": code,
    }
    return raw({"error": error}, status=status, headers=headers)


def raw(body: Any, *, status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
    """Send exactly this body, even if a stream was asked for: bytes, text, or a value as JSON."""
    data = body if isinstance(body, bytes) else body.encode() if isinstance(body, str) else encode(body)
    return Reply(_body=data, _status=status, headers=headers or {})


def raw_stream(*chunks: Any) -> Reply:
    """Stream exactly these chunks: bytes as they are; text, or a value as JSON, as one event's data."""
    return Reply(_frames=tuple(chunk if isinstance(chunk, bytes) else frame(chunk) for chunk in chunks))


def frame(data: Any) -> bytes:
    return b"data: %b\n\n" % (data.encode() if isinstance(data, str) else encode(data))


def encode(value: Any) -> bytes:
    try:
        return dump_bytes(value)
    except UnicodeEncodeError:  # a lone surrogate, which real servers do send, escaped
        return json.dumps(value).encode()
