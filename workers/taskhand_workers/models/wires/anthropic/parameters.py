"""Parameters that were written for OpenAI's APIs, on the Messages API."""

from typing import Any

from taskhand._core.jsonio import JsonObject
from taskhand_workers.models.wires import prompted, translation

LEAST_THINKING_TOKENS = 1024

_SAMPLING = ("temperature", "top_p", "top_k")
"""Claude refuses these, whatever their values."""
# Hints, with no equivalent. Any other parameter stays, for the server to obey or to refuse by name.
_HINTS = ("seed", "frequency_penalty", "presence_penalty", "verbosity", "prediction", "store", "options")
_HINTS_OF_DELIVERY = ("stream_options", "prompt_cache_key", "prompt_cache_retention")
_EFFORTS = {"none": "low", "minimal": "low"}
_TIERS = {"default": "standard_only", "flex": "standard_only", "priority": "auto"}


def for_messages(given: JsonObject, *, samples: bool, forces_tools: bool) -> tuple[JsonObject, list[str]]:
    """With the instructions that stand in for what the API cannot be asked."""
    dropped = (*_HINTS, *_HINTS_OF_DELIVERY, "stop", *(() if samples else _SAMPLING))
    body = {name: value for name, value in given.items() if value is not None and name not in dropped}
    instructions = []
    if stops := translation.stop_sequences(given):
        body.setdefault("stop_sequences", stops)
    if effort := body.pop("reasoning_effort", None):
        body["output_config"] = {"effort": _EFFORTS.get(effort, effort), **body.get("output_config", {})}
    if tier := body.get("service_tier"):
        body["service_tier"] = _TIERS.get(tier, tier)
    users = [
        body.pop("metadata", {}).get("user_id"),
        body.pop("safety_identifier", None),
        body.pop("user", None),
    ]
    if user := next(filter(None, users), None):
        body["metadata"] = {"user_id": user}
    wanted = body.pop("response_format", {})
    if wanted.get("type") in ("json_object", "json_schema"):
        instructions.append(
            prompted.schema_prompt(wanted.get("json_schema", {}).get("schema", {"type": "object"}))
        )

    choice = _tool_choice(body.pop("tool_choice", "auto"))
    if not forces_tools and choice["type"] in ("any", "tool"):
        tool = f"the tool {choice['name']}" if "name" in choice else "one of the tools"
        instructions.append(f"Reply only by calling {tool}, never with text alone.")
        choice = {"type": "auto"}
    if body.pop("parallel_tool_calls", True) is False and choice["type"] != "none":
        choice = choice | {"disable_parallel_tool_use": True}
    if choice != {"type": "auto"}:
        body["tool_choice"] = choice
    return body, instructions


def _tool_choice(choice: Any) -> JsonObject:
    if not isinstance(choice, dict):
        return {"type": "any" if choice == "required" else choice}
    if choice.get("type") == "function":
        return {"type": "tool", "name": choice.get("function", choice).get("name")}
    return {"type": "auto"} | choice


def fit_thinking(body: JsonObject, cap: int, *, began_without: bool) -> None:
    """Thinking with a fixed budget must fit under the cap, and cannot start in the middle of a turn."""
    thinking = body.get("thinking")
    if not isinstance(thinking, dict) or thinking.get("type") != "enabled":
        return
    if began_without or cap <= LEAST_THINKING_TOKENS:
        del body["thinking"]
    elif thinking.get("budget_tokens", 0) >= cap:
        body["thinking"] = thinking | {"budget_tokens": max(cap // 2, LEAST_THINKING_TOKENS)}
