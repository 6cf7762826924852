"""The wires, by the `api` in a model's settings."""

from collections.abc import Callable, Mapping

from taskhand_workers.models.wires.chat import ChatWire
from taskhand_workers.models.wires.responses import ResponsesWire
from taskhand_workers.models.wires.wire import Wire

WIRES: Mapping[str, Callable[[], Wire]] = {"chat": ChatWire, "responses": ResponsesWire}
