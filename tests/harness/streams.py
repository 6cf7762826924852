"""Event streams as a client sees them: server-sent events, and a conversation's WebSocket."""

import itertools
import json
from contextlib import contextmanager

from websockets.sync.client import connect

from harness.waiting import PATIENCE_SECONDS


class Stream:
    """Reads on demand; `seen` is every event so far."""

    def __init__(self, events):
        self.seen = []
        self._events = events

    def __iter__(self):
        for event in self._events:
            self.seen.append(event)
            yield event

    def until(self, wanted):
        """The next event of a type, or the next one that a function accepts."""
        accepts = wanted if callable(wanted) else lambda event: event.get("type") == wanted
        found = next(filter(accepts, self), None)
        assert found is not None, f"the stream ended after {self.seen[-5:]}"
        return found

    def until_text(self, text):
        if self.text != text:
            self.until(lambda _: self.text == text)

    def rest(self):
        return list(self)

    def of_type(self, type):
        return [event for event in self.seen if event.get("type") == type]

    @property
    def stored(self):
        return [event for event in self.seen if "id" in event and "type" in event]

    @property
    def text(self):
        """What a chat would show, checking that each piece goes on where the last one stopped."""
        steps = {}
        for event in self.seen:
            if event.get("type") in ("text.delta", "text.reset"):
                data = event["data"]
                key = (event["job_id"], data["step"])
                if event["type"] == "text.reset":
                    steps[key] = ""
                else:
                    assert data["offset"] == len(steps.get(key, ""))
                    steps[key] = steps.get(key, "") + data["text"]
        return "".join(steps.values())


class Socket(Stream):
    def __init__(self, connection):
        super().__init__(json.loads(connection.recv(PATIENCE_SECONDS)) for _ in itertools.count())
        self.connection = connection
        self._ids = itertools.count(1)

    def exchange(self, message):
        """Send anything, and give the next message that is not an event."""
        self.connection.send(message if isinstance(message, str) else json.dumps(message))
        return self.until(lambda answer: "type" not in answer)

    def call(self, method, **params):
        return self.exchange({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})


@contextmanager
def open_stream(http, path, headers=None, **params):
    """A comment comes as `{"comment": ...}`."""
    headers = {"Accept": "text/event-stream", **(headers or {})}
    with http.stream("GET", path, headers=headers, params=params) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"].startswith("text/event-stream")
        yield Stream(_events(response))


@contextmanager
def open_socket(http, path, **options):
    url = str(http.base_url).replace("http", "ws", 1).rstrip("/") + path
    headers = {name: value for name, value in http.headers.items() if name == "authorization"}
    options = {"additional_headers": headers, "proxy": None, "max_queue": None, **options}
    with connect(url, **options) as connection:
        yield Socket(connection)


def _events(response):
    pending = b""
    for chunk in response.iter_bytes():
        *frames, pending = (pending + chunk).split(b"\n\n")
        for frame in frames:
            fields = dict(line.split(": ", 1) for line in frame.decode().split("\n"))
            if "" in fields:
                yield {"comment": fields[""]}
                continue
            event = json.loads(fields["data"])
            assert (fields["event"], fields.get("id")) == (
                event["type"],
                event.get("id") and str(event["id"]),
            )
            yield event
