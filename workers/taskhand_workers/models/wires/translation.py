"""Parameters that were written for Chat Completions, on the Responses API."""

from typing import Any

from taskhand._core.jsonio import JsonObject

LEAST_CAP = 16
"""OpenAI's Responses API refuses a lower one."""

_CHAT_ONLY = frozenset(
    {"stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "prediction"}
    | {"audio", "modalities", "web_search_options", "functions", "function_call"}
)


def needs_chat(parameters: JsonObject) -> bool:
    return any(_has_effect(name, parameters[name]) for name in _CHAT_ONLY & parameters.keys())


def stop_sequences(parameters: JsonObject) -> list[str]:
    stop = parameters.get("stop") or []
    return [one for one in (stop if isinstance(stop, list) else [stop]) if one and isinstance(one, str)]


def for_responses(parameters: JsonObject, *, refuses_unknown: bool) -> JsonObject:
    """What has an effect and no equivalent stays, for the server to obey or to refuse by name.

    But `stop` is applied to the reply instead, and `seed` never promised anything.
    """
    body = dict(parameters)
    if "reasoning_effort" in body:
        body["reasoning"] = {"effort": body.pop("reasoning_effort"), **body.get("reasoning", {})}
    if "verbosity" in body:
        body["text"] = {"verbosity": body.pop("verbosity"), **body.get("text", {})}
    if body.get("response_format"):
        body["text"] = {"format": flat(body["response_format"]), **body.get("text", {})}
    for name in body.keys() & {"tool_choice", "tools"}:
        body[name] = flat(body[name])
    if refuses_unknown:
        idle = [name for name in _CHAT_ONLY & body.keys() if not _has_effect(name, body[name])]
        for name in (*idle, "stop", "seed", "response_format", "stream_options"):
            body.pop(name, None)
    return body


def _has_effect(name: str, value: Any) -> bool:
    return value is not None if name in ("seed", "web_search_options") else bool(value) and value != ["text"]


def flat(value: Any) -> Any:
    """Chat nests an object's members under the name of its type, and Responses does not."""
    if isinstance(value, list):
        return [flat(item) for item in value]
    if not isinstance(value, dict) or not isinstance(inner := value.get(str(value.get("type"))), dict):
        return value
    return {"type": value["type"], **inner} | ({"tools": flat(inner["tools"])} if "tools" in inner else {})
