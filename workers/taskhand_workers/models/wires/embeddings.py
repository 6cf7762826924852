"""The Embeddings wire. A request takes it by what it asks for, whichever `api` its model has."""

from collections.abc import Mapping

from taskhand._core.jsonio import JsonObject
from taskhand_workers.models.exchange import Endpoint, ModelRequest
from taskhand_workers.models.usage import read_usage
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.wire import Reader, Wire


class EmbeddingsWire(Wire):
    path = "embeddings"

    def build(self, endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest) -> JsonObject:
        return request.parameters | {"model": endpoint.model_name, "input": request.to_embed}

    def reader(self, partial: PartialReply, headers: Mapping[str, str]) -> Reader:
        return _EmbeddingsReader(partial)


class _EmbeddingsReader(Reader):
    def __init__(self, partial: PartialReply) -> None:
        self._partial = partial

    def read_whole(self, document: JsonObject) -> None:
        if usage := document.get("usage"):
            self._partial.reported = read_usage(usage, "prompt", "completion")
        items = sorted(document["data"], key=lambda item: item.get("index") or 0)
        if len(items) != len(self._partial.prepared.messages[-1]["content"]):
            raise ValueError("each input needs its vector")
        self._partial.echo["embeddings"] = [item["embedding"] for item in items]

    def read_event(self, event: JsonObject) -> None:
        self.read_whole(event)
