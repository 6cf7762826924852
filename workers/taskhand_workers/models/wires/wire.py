"""What a protocol of model servers must provide. A new one is a file here and a line in `table.py`.

The defaults are those of OpenAI's APIs.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from taskhand._core.jsonio import JsonObject
from taskhand_workers.models.endpoints import openai_headers
from taskhand_workers.models.exchange import OPENAI, Endpoint, Maker, ModelError, ModelRequest
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.prepared import PreparedRequest


class Reader(Protocol):
    """Fills one partial reply. Python's own errors, such as `KeyError`, mean that a document is no reply."""

    def error_in(self, document: JsonObject, /) -> Any:
        """The error that an event or a whole body reports in spite of its status, if any."""
        return document.get("error")

    def read_event(self, event: JsonObject, /) -> None: ...

    def read_whole(self, document: JsonObject, /) -> None: ...


class Wire(Protocol):
    """An instance speaks to one model on one server, and may remember what their replies have shown."""

    maker: ClassVar[Maker] = OPENAI
    path: str
    """Below the base URL."""
    ends_with_done: bool = False
    """Whether a stream goes on after its finish reason, until `[DONE]`."""
    hints: Mapping[str, str] = {}
    """By a word in a refusal, the setting that it calls for."""
    thinks_untagged: bool = False
    """Whether the model's last text began with reasoning that had no opening tag."""
    states_endings: bool = False
    """Whether the server has ever said why a reply ended."""

    def headers(self, endpoint: Endpoint) -> dict[str, str]:
        """The key, and whatever else every request carries."""
        return openai_headers(endpoint)

    async def load(self, request: ModelRequest) -> None:
        """Do beforehand whatever would make `build` block."""
        return

    def build(self, endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest) -> JsonObject: ...

    def reader(self, partial: PartialReply, headers: Mapping[str, str]) -> Reader: ...

    def adapt(self, body: JsonObject, refusal: ModelError) -> bool:
        """Learn from a request that was refused unpaid. True if `build` may now give one that passes."""
        return False
