"""The wires, by the `api` in a model's settings, and which one a call takes if that is not set."""

import re
from collections.abc import Mapping

from taskhand_workers.models.endpoints import host, leaves_api_open
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest, given_parameters
from taskhand_workers.models.sizing import output_cap
from taskhand_workers.models.wires import translation
from taskhand_workers.models.wires.anthropic.wire import MessagesWire
from taskhand_workers.models.wires.chat import ChatWire
from taskhand_workers.models.wires.embeddings import EmbeddingsWire
from taskhand_workers.models.wires.responses import ResponsesWire
from taskhand_workers.models.wires.wire import Wire

WIRES: Mapping[str, type[Wire]] = {
    "chat": ChatWire,
    "responses": ResponsesWire,
    "anthropic": MessagesWire,
    "embeddings": EmbeddingsWire,
}

_CHAT_MODELS = re.compile("-search|audio")
_USE_RESPONSES = re.compile(
    r"(use|only (supported|available) \w+) (the )?\W*(v1/responses|responses api)", re.I
)


class WireChoice:
    def __init__(self) -> None:
        self._sent_to_responses: set[tuple[str, str, bool]] = set()

    def api(self, endpoint: Endpoint, request: ModelRequest) -> str:
        if request.to_embed is not None:
            return "embeddings"
        if not leaves_api_open(endpoint.spec):
            return endpoint.spec.api
        if _kind(endpoint, request) in self._sent_to_responses:
            return "responses"
        # Not Azure: the URL of one of its deployments has no Responses API.
        at_openai = host(endpoint.base_url).endswith("api.openai.com")
        return "responses" if at_openai and not _needs_chat(endpoint, request) else "chat"

    def adapt(self, endpoint: Endpoint, request: ModelRequest, api: str, refusal: ModelError) -> bool:
        """Learn from a refusal on that wire. True if such a call now goes to Responses."""
        told = (
            api == "chat" and leaves_api_open(endpoint.spec) and bool(_USE_RESPONSES.search(refusal.message))
        )
        if told:
            self._sent_to_responses.add(_kind(endpoint, request))
        return told


def _kind(endpoint: Endpoint, request: ModelRequest) -> tuple[str, str, bool]:
    """Most such refusals are of tools, and calls without any go on working as they did."""
    return endpoint.base_url, endpoint.model_name, bool(request.tools)


def _needs_chat(endpoint: Endpoint, request: ModelRequest) -> bool:
    contents = (message.get("content") for message in request.messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return (
        bool(_CHAT_MODELS.search(endpoint.model_name))
        or translation.needs_chat(given_parameters(endpoint, request))
        or (output_cap(endpoint, request) or translation.LEAST_CAP) < translation.LEAST_CAP
        or any(part["type"] == "input_audio" for part in parts)
    )
