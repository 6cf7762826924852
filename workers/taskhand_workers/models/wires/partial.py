"""A reply under assembly, in the same shape for every wire, and the checks that make it final."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from taskhand._core.chat.messages import TOOL_NAME
from taskhand._core.chat.model_text import split_thinking
from taskhand._core.jsonio import JsonObject, Message, clean, clean_text, dumps, parse
from taskhand_workers.models import failures, pricing, sizing
from taskhand_workers.models.endpoints import setting
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest, Reply, Tokens
from taskhand_workers.models.usage import Reported, unread_input
from taskhand_workers.models.wires import endings, prompted
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.visible_text import VisibleText, mend

MAX_REPLY_CHARS = 2_000_000
MAX_TOOL_CALLS = 128

_CALL_ID = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")
_ASK_FOR_CUTS = frozenset({"truncation", "context_management", "transforms", "truncate_prompt_tokens"})


@dataclass(slots=True)
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None


class PartialReply:
    def __init__(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        prepared: PreparedRequest,
        on_text: Callable[[str], None],
        *,
        starts_thinking: bool,
    ) -> None:
        self.endpoint, self._request, self.prepared = endpoint, request, prepared
        self.text: list[str] = []
        self.refusal: list[str] = []
        self.reasoning: dict[str, list[str]] = {}
        """By the member of the message that it came in."""
        self.calls: list[PartialCall] = []
        self.echo: JsonObject = {}
        self.finish_reason: str | None = None
        self.reported: Reported | None = None
        self.so_far: Reported | None = None
        """What was reported at the start of a stream, for when its end never comes."""
        self.service_tier: Any = None
        """The one that served the call, which need not be the one that was asked for."""
        self.began = False
        self.thinks_untagged: bool | None = None
        """Whether the text had reasoning with no opening tag; `None` if it had no text."""
        self._size = 0
        muted = not endpoint.spec.stream or bool(prepared.format and prepared.format.wrapped)
        self._visible = VisibleText(
            on_text, hides_calls=prepared.reads_calls, starts_thinking=starts_thinking, muted=muted
        )

    def stream_text(self, piece: str) -> None:
        self.add(self.text, piece)
        self._visible.add(piece)

    def add(self, pieces: list[str], piece: str) -> None:
        if not isinstance(piece, str):
            raise TypeError("text was expected")
        self.count(len(piece))
        pieces.append(piece)

    def count(self, characters: int) -> None:
        self.began = True
        self._size += characters
        if self._size > MAX_REPLY_CHARS:
            raise self.too_large(f"{MAX_REPLY_CHARS:,} characters")

    def new_call(self, call_id: Any = None) -> PartialCall:
        if len(self.calls) == MAX_TOOL_CALLS:
            raise self.too_large(f"{MAX_TOOL_CALLS} tool calls")
        self.began = True
        self.calls.append(PartialCall(str(call_id or "")))
        return self.calls[-1]

    def start_over(self) -> str:
        """Make way for a whole reply that repeats what was streamed. Returns the text so far."""
        streamed, self.text, self.calls, self._size = "".join(self.text), [], [], 0
        return streamed

    def too_large(self, limit: str) -> Exception:
        what = f"sent a reply of more than {limit}. Set {setting(self.endpoint, 'max_tokens')}."
        return failures.failure(self.endpoint, "reply_too_large", what)

    def usage(self) -> Tokens:
        """As reported, or else estimated."""
        reported = self.reported or self.so_far or Reported()
        sent, received = reported.input_tokens, reported.output_tokens
        if not self.reported:
            received = max(received, sizing.estimate_tokens(self._size))
        if not sent:
            sent = sizing.estimate_input_tokens(self._request)
            received = received or sizing.estimate_tokens(self._size)
        counts = (sent, received, reported.cached_tokens, reported.reasoning_tokens)
        cost_usd = reported.cost_usd
        # Some gateways report 0 for a model whose price they do not know.
        if cost_usd is None or (not cost_usd and pricing.has_own_prices(self.endpoint)):
            cost_usd = pricing.cost_usd(
                self.endpoint,
                Tokens(*counts),
                cache_write_tokens=reported.cache_write_tokens,
                hour_write_tokens=reported.hour_write_tokens,
                web_searches=reported.web_searches,
                speed=reported.speed or self.prepared.parameters.get("speed"),
                service_tier=self.service_tier or self.prepared.parameters.get("service_tier"),
            )
        return Tokens(*counts, cost_usd)

    def used_its_cap(self) -> bool:
        return self.reported is not None and self.reported.output_tokens == self.prepared.cap

    def finish(self, *, states_endings: bool) -> Reply:
        """Raises `ModelError` unless the reply is a whole answer, or tool calls, to the whole input.

        `states_endings` is whether this server is known to say why a reply ends.
        """
        self._check_input()
        if self._request.to_embed is not None:
            return Reply({"role": "assistant", "content": "", "_provider": clean(self.echo)}, self.usage())
        if self.finish_reason == endings.UNSTATED:
            self.finish_reason = self._likely_ending(states_endings)
        self._check_ending()
        thinking, content = split_thinking(mend("".join(self.text)))
        if thinking or content:
            self.thinks_untagged = bool(thinking) and not thinking.lstrip().startswith("<think>")
        if self.prepared.reads_calls:
            content, written = prompted.read_calls(content)
            for name, arguments in written:
                call = self.new_call()
                call.name, call.arguments = name, [arguments]
        if not (self.calls or content.strip()):
            raise failures.no_answer(self.endpoint, "ended its reply with no answer in it.")
        if self.prepared.format and not self.calls:
            content = self.prepared.format.restore(content)

        message: Message = {"role": "assistant", "content": content or None}
        invalid_calls: dict[str, str] = {}
        if self.calls:
            message["tool_calls"] = self._tool_calls(invalid_calls)
        for member, pieces in self.reasoning.items():
            self.echo.setdefault("members", {})[member] = mend("".join(pieces))
        if self.echo:
            message["_provider"] = {"origin": self.prepared.origin, **clean(self.echo)}
        self._visible.finish(content)
        return Reply(message, self.usage(), invalid_calls, endings.is_cut_off(self.finish_reason or ""))

    def _check_input(self) -> None:
        read = self.reported.input_tokens if self.reported else 0
        least = unread_input(self.prepared.messages, read)
        asked = (self.prepared.parameters.get(name) for name in _ASK_FOR_CUTS)
        if least and not any(value and value != "disabled" for value in asked):
            what = (
                f"read only {read:,} tokens of an input of at least {least:,}. Give it a larger context, "
                "or send less. For Ollama, set OLLAMA_CONTEXT_LENGTH where it runs: it ignores num_ctx."
            )
            raise failures.failure(self.endpoint, "input_truncated", what)

    def _likely_ending(self, states_endings: bool) -> str:
        cap = self.prepared.cap
        if cap and self.reported and self.reported.output_tokens >= cap:
            return "length"
        # Arguments that were cut short are not JSON, and such a call never runs.
        calls_show_their_end = self.calls and all(any(call.arguments) for call in self.calls)
        if states_endings and not calls_show_their_end:  # as a gateway does when its upstream breaks off
            raise failures.no_answer(
                self.endpoint, "may not have finished its reply: it gave no reason for its end."
            )
        return "stop"

    def _check_ending(self) -> None:
        endpoint, reason, cap = self.endpoint, self.finish_reason, self.prepared.cap
        if reason is None:
            raise failures.unavailable(endpoint, "ended its stream before the reply was complete.")
        if self.refusal or reason == "refusal":
            said = failures.quote(endpoint, "".join(self.refusal))  # an answer, so whoever asked may read it
            raise ModelError(f'The model "{endpoint.model_name}" refused: {said}', code="refusal")
        if endings.is_cut_off(reason):
            by_budget = cap is not None and cap == self._request.output_cap
            if self._request.takes_cut_text and self.text and not (self.calls or by_budget):
                return
            raise endings.cut_off(endpoint, cap, by_budget=by_budget)
        has_calls = bool(self.calls) or (
            self.prepared.reads_calls and prompted.CALL_START in "".join(self.text)
        )
        if error := endings.bad_ending(endpoint, reason, has_calls=has_calls):
            raise error

    def _tool_calls(self, invalid_calls: dict[str, str]) -> list[JsonObject]:
        used = {call["id"] for message in self._request.messages for call in message.get("tool_calls") or ()}
        tool_calls = []
        for call in self.calls:
            # Some servers number from zero in every reply. A shortened history may hide the earlier use, so
            # an id too short to be random is replaced as well.
            if len(call.id) < 9 or call.id in used or not _CALL_ID.fullmatch(call.id):
                call.id = f"call_{secrets.token_hex(12)}"
            used.add(call.id)
            name, arguments, fault = _checked(call.name, mend("".join(call.arguments)))
            if fault:
                invalid_calls[call.id] = fault
            if call.extra_content is not None:
                self.echo.setdefault("calls", {})[call.id] = call.extra_content
            tool_calls.append(
                {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
            )
        return tool_calls


def _checked(name: str, arguments: str) -> tuple[str, str, str | None]:
    """A name and arguments that any server takes in a history, and why the call must not run, if so."""
    if not name:
        return (
            "unknown",
            "{}",
            'The call could not be read: it needs a "name", and "arguments" as valid JSON.',
        )
    if not TOOL_NAME.fullmatch(name):
        fault = f"There is no tool named {dumps(clean_text(name[:100]))}."
        return re.sub("[^a-zA-Z0-9_-]", "_", name[:64]), "{}", fault
    try:
        value = parse(arguments) if arguments.strip() else {}
    except ValueError as error:
        return name, "{}", f"The arguments are not valid JSON ({error}). They began: {arguments[:200]}"
    if not isinstance(value, dict | None):
        return name, "{}", f"The arguments must be a JSON object. They began: {arguments[:200]}"
    return name, dumps(value or {}), None
