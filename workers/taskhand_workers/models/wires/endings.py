"""What the reason for a reply's end means. Only a reason that is known to be good gives an answer."""

import re

from taskhand._core.jsonio import Message
from taskhand_workers.models import failures
from taskhand_workers.models.endpoints import setting
from taskhand_workers.models.exchange import Endpoint, ModelError

UNSTATED = ""
"""The reason of a reply that came whole, and without one."""

_ANSWERED = frozenset(
    {"stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed", "finished"}
)
_CALLED = frozenset({"tool_calls", "tool_call", "tool_use", "function_call"})
_CUT_OFF = frozenset({"length", "max_tokens", "model_length"})
_GAVE_UP = frozenset({"error", "abort", "timeout", "network_error", "insufficient_system_resource"})
_MISSPOKE = re.compile("malformed|function_call_filter|unexpected_tool_call|schema_enforcement_failed")
_FILTERED = re.compile("filter|safety|recitation|prohibited|blocklist|spii|sensitive|guardrail")


class Paused(ModelError):
    """The server has paused a long turn of its own tools. It goes on when it is sent `so_far`."""

    def __init__(self, endpoint: Endpoint, so_far: Message) -> None:
        message = failures.no_answer(endpoint, "paused its reply, and has not finished it.").message
        super().__init__(message, code="no_answer", remedy="resend")
        self.so_far = so_far


def is_cut_off(reason: str) -> bool:
    return reason.lower() in _CUT_OFF


def bad_ending(endpoint: Endpoint, reason: str, *, has_calls: bool) -> ModelError | None:
    name = reason.lower()
    if name in _ANSWERED or (name in _CALLED and has_calls):
        return None
    why = f"with the reason {failures.quote(endpoint, reason)}"
    if name == "model_context_window_exceeded":
        what = "ran out of context in the middle of its reply. Send less input."
        return failures.failure(endpoint, "context_overflow", what, "shorten")
    if name in _GAVE_UP:
        return failures.unavailable(endpoint, f"gave up on the reply, {why}")
    if name in _CALLED or _MISSPOKE.search(name):
        return failures.no_answer(
            endpoint, f"made no answer or tool call that could be read, and ended {why}"
        )
    if _FILTERED.search(name):
        what = f"was stopped by the provider's content filter, {why}"
        return failures.failure(endpoint, "content_filter", what)
    return failures.failure(endpoint, "no_answer", f"may not have finished its reply: it ended {why}")


def cut_off(endpoint: Endpoint, cap: int | None, *, by_budget: bool) -> ModelError:
    advice = f"Raise {setting(endpoint, 'max_tokens')}, or ask for a shorter answer."
    if by_budget:
        advice = f"A budget set that limit: raise budget_usd, or set {setting(endpoint, 'max_tokens')}."
    limit = f"the limit of {cap:,} output tokens" if cap else "its limit on output"
    return failures.failure(endpoint, "output_truncated", f"was cut off at {limit}. {advice}")
