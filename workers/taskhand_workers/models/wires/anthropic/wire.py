"""The Messages wire: a request, and what a server's refusals teach about the next."""

import asyncio
import importlib
import re
from collections.abc import Mapping

from taskhand._core.jsonio import JsonObject, fingerprint
from taskhand_workers.models import failures
from taskhand_workers.models.endpoints import is_claude
from taskhand_workers.models.exchange import Endpoint, Maker, ModelError, ModelRequest
from taskhand_workers.models.wires.anthropic import history, parameters, schemas
from taskhand_workers.models.wires.anthropic.reader import MessagesReader
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.wire import Reader, Wire

API_VERSION = "2026-10-21"
CLAUDES_CAP = 64_000
"""The API demands a cap. Every current Claude takes this one, and what is not used counts against nothing."""
OTHERS_CAP = 4096

_MAX_REFUSED = 10_000
_CACHED = {"type": "ephemeral"}
_STALE_THINKING = re.compile(r"(signature|data)\W+in\W+(redacted_)?thinking|thinking.{0,80}be modified", re.I)
_HARD_SCHEMA = re.compile(
    r"output_config\.format|grammar|schemas? (is|contains?) too|recursive|circular|\bstrict\b", re.I
)
_LONGEST_ANSWER = re.compile(r"max_tokens: \d+ > ([1-9]\d{0,8})")
_NO_SAMPLING = re.compile(r"\b(temperature|top_p|top_k)\W.{0,40}(not permitted|deprecated|not supported)")


class MessagesWire(Wire):
    maker = Maker(
        name="Anthropic",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variable="ANTHROPIC_API_KEY",
        version_path="/v1",
        extra="anthropic",
        bills_cache_writes=True,
    )
    path = "messages"
    hints: Mapping[str, str] = {"cache_control": "extra_body = { cache_control = false }"}

    def __init__(self) -> None:
        self._longest_answer: int | None = None
        self._has_sdk = False
        self._samples = True
        self._binds_thinking = False
        self._refused: dict[str, None] = {}
        """The fingerprints of thinking blocks, sets of schemas and forced tools, oldest first."""

    def headers(self, endpoint: Endpoint) -> dict[str, str]:
        return {"authorization": f"Bearer {endpoint.api_key}", "anthropic-version": API_VERSION}

    async def load(self, request: ModelRequest) -> None:
        """The SDK, only for a call with a schema to enforce: its import takes about two seconds."""
        if not self._has_sdk and (request.output_schema is not None or request.strict_tools):
            await asyncio.to_thread(importlib.import_module, "anthropic")
            self._has_sdk = True

    def build(self, endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest) -> JsonObject:
        try:
            return self._build(endpoint, request, prepared)
        except (TypeError, AttributeError):
            what = "cannot be sent a parameter of that type. Check extra_body and model_api_parameters."
            raise failures.failure(endpoint, "model_bad_request", what) from None

    def _build(self, endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest) -> JsonObject:
        cap = prepared.cap or (CLAUDES_CAP if is_claude(endpoint) else OTHERS_CAP)
        cap = min(cap, self._longest_answer or cap)
        system, messages = history.convert(endpoint, prepared, self._binds_thinking, self._was_refused)
        samples = self._samples and not is_claude(endpoint)
        for forces_tools in (True, False):
            given, instructions = parameters.for_messages(
                prepared.parameters, samples=samples, forces_tools=forces_tools
            )
            parameters.fit_thinking(given, cap, began_without=history.turn_began_without_thinking(messages))
            if not self._was_refused(_forcing(given)):
                break

        body: JsonObject = {"model": endpoint.model_name, "max_tokens": cap, "messages": messages}
        if endpoint.spec.stream:
            body["stream"] = True
        if text := "\n\n".join(filter(None, [system, *instructions])):
            body["system"] = [{"type": "text", "text": text}]
        offer = schemas.offer(endpoint, request, prepared, given, enforced=True)
        if self._was_refused(schemas.enforced_in(offer)):
            offer = schemas.offer(endpoint, request, prepared, given, enforced=False)
        return _with_caching(body | given | offer)

    def reader(self, partial: PartialReply, headers: Mapping[str, str]) -> Reader:
        return MessagesReader(partial)

    def adapt(self, body: JsonObject, refusal: ModelError) -> bool:
        said = refusal.message
        if refusal.code != "model_bad_request":
            return False
        if _STALE_THINKING.search(said):
            # `history` can tell most stale blocks from now on, but not those that were altered in storage.
            self._binds_thinking = True
            self._refuse(*history.thinking_in(body["messages"]))
        elif longest := _LONGEST_ANSWER.search(said):
            self._longest_answer = int(longest[1])
        elif "tool_choice" in said and (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
            self._refuse(_forcing(body))
        elif _NO_SAMPLING.search(said):
            self._samples = False
        elif _HARD_SCHEMA.search(said):
            self._refuse(schemas.enforced_in(body))
        else:
            return False
        return True

    def _was_refused(self, value: object) -> bool:
        return bool(self._refused) and fingerprint(value) in self._refused

    def _refuse(self, *values: object) -> None:
        self._refused |= dict.fromkeys(map(fingerprint, values))
        while len(self._refused) > _MAX_REFUSED:
            del self._refused[next(iter(self._refused))]


def _forcing(body: JsonObject) -> list[object]:
    """A model may refuse a forced tool only beside thinking, which must not cost other agents theirs."""
    return [body.get("tool_choice"), body.get("thinking")]


def _with_caching(body: JsonObject) -> JsonObject:
    """The tools and the system prompt are cached for every job, and the messages for the next round.

    A write costs a quarter more, so a lone question with no tools, which has no next round, is not written.
    """
    asked = body.pop("cache_control", None)
    if asked is False:
        return body
    mark = asked if isinstance(asked, dict) else _CACHED
    if shared := next((name for name in ("system", "tools") if isinstance(body.get(name), list)), None):
        body[shared] = [*body[shared][:-1], *({"cache_control": mark} | last for last in body[shared][-1:])]
    if asked or body.get("tools") or len(body["messages"]) > 1:
        body["cache_control"] = mark
    return body
