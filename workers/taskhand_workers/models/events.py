"""Server-sent events, from bytes to JSON."""

import json
from typing import Any

from taskhand._core.jsonio import loads


def decode(data: bytes | bytearray) -> Any:
    """Raises `ValueError`. The slow parser takes what the fast one refuses, such as a lone surrogate."""
    try:
        return loads(data)
    except ValueError:
        try:
            return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


class EventParser:
    def __init__(self) -> None:
        self.done = False
        """Whether the stream has said `[DONE]`."""
        self._line = bytearray()
        self._data = b""

    def feed(self, chunk: bytes) -> list[Any]:
        """The events that this chunk completes. Raises `ValueError` for one that is not JSON."""
        if b"\n" not in chunk:
            self._line += chunk
            return []
        *lines, rest = chunk.split(b"\n")
        if self._line:
            lines[0] = bytes(self._line) + lines[0]
        self._line = bytearray(rest)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                data = self._data + line[5:]
                if len(data) < 10 and data.strip() in (b"[DONE]", b""):
                    self.done = self.done or b"[" in data
                    continue
                try:
                    events.append(decode(data))
                    self._data = b""
                except ValueError:
                    self._data = data + b"\n"  # an event's data may go on in the next line
            elif self._data and not line.strip():
                raise ValueError("an event is not JSON")
        return events
