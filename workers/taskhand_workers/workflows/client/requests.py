"""A request to OpenAI's API in our own terms, so that any wire can send it.

A step is known by the result, so it must never change for a request that is accepted today.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from taskhand._core import jsonio
from taskhand._core.chat.messages import read_message
from taskhand._core.jsonio import JsonObject, Message
from taskhand_workers.models.exchange import ModelError

MAX_REQUEST_BYTES = 64 * 2**20

_ONLY_ABOUT_DELIVERY = ("model", "stream", "stream_options")
# With the values that ask for nothing.
_NOT_RECORDED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("logprobs", "top_logprobs", "background", "audio", "functions", "function_call"), (0,)),
    **dict.fromkeys(("web_search_options", "prompt", "max_tool_calls", "context_management"), ()),
    **dict.fromkeys(("previous_response_id", "conversation"), ()),
    "n": (1,),
    "modalities": (["text"],),
    "truncation": ("disabled",),
    "include": ([], ["reasoning.encrypted_content"]),
}
_ADVICE = dict.fromkeys(("previous_response_id", "conversation"), "Send the whole input with each call.")
# What a framework keeps of a reply. The reasoning that a provider wants back is taken from our record of it.
_OF_A_REPLY = {"annotations", "parsed", "reasoning", "reasoning_content", "reasoning_details"}
_OF_A_MESSAGE = {"role", "content", "name", "tool_calls", "tool_call_id"}


@dataclass(frozen=True, slots=True)
class Asked:
    model: str
    messages: list[Message]
    tools: list[JsonObject]
    output_schema: JsonObject | None
    parameters: JsonObject
    """By the names that Chat Completions has for them."""
    to_embed: list[Any] | None = None


def refusal(what: str, advice: str = "Leave it out.") -> ModelError:
    message = f"ctx.openai() cannot record {what}. {advice}"
    return ModelError(message, code="unsupported_parameter")


def read(path: str, content: bytes) -> tuple[Asked, JsonObject]:
    """What is asked, and the body as it came. Raises `ModelError`."""
    if len(content) > MAX_REQUEST_BYTES:
        raise refusal(f"a request of over {MAX_REQUEST_BYTES:,} bytes", "Send less.")
    try:
        body = {name: value for name, value in jsonio.parse(content).items() if value is not None}
        if not (isinstance(body.get("model"), str) and body["model"]):
            raise ValueError('"model" must name an entry of taskhand.toml, or a model')
        for name in body.keys() & _NOT_RECORDED.keys():
            if body[name] not in _NOT_RECORDED[name]:
                raise refusal(f"{name}={jsonio.dumps(body[name])[:100]}", _ADVICE.get(name, "Leave it out."))
        unread = (*_ONLY_ABOUT_DELIVERY, *_NOT_RECORDED)
        rest = {name: value for name, value in body.items() if name not in unread}
        return READERS[path](body["model"], rest), body
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        said = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"The request to ctx.openai() is invalid: {said}."
        raise ModelError(message, code="model_bad_request") from None


def _chat(model: str, rest: JsonObject) -> Asked:
    messages = [canonical(message) for message in rest.pop("messages")]
    if not messages:
        raise ValueError("it has no message")
    tools = [_tool(tool) for tool in rest.pop("tools", ())]
    wanted, schema = rest.pop("response_format", {"type": "text"}), None
    if wanted["type"] == "json_schema":
        details = wanted["json_schema"]
        schema = dict(details["schema"])
        if details.get("description"):
            schema.setdefault("description", details["description"])
    elif wanted["type"] != "text":
        rest["response_format"] = wanted
    return Asked(model, messages, tools, schema, rest)


def _tool(tool: JsonObject) -> JsonObject:
    if tool["type"] != "function":
        raise refusal(f'a tool of the type "{tool["type"]}"', "Make it a function, through ctx.durable.")
    function = tool["function"]
    return {
        "name": str(function["name"]),
        "description": str(function.get("description") or ""),
        "parameters": dict(function.get("parameters") or {"type": "object", "properties": {}}),
        "strict": bool(function.get("strict")),
    }


def canonical(given: Message) -> Message:
    """One form for all the ways to write a message, so that a reply is known when it comes back."""
    for member in given.keys() - _OF_A_MESSAGE - _OF_A_REPLY - {"_provider"}:
        if given[member]:
            raise refusal(f'the "{member}" of a message')
    content, calls = given.get("content"), [_call(call) for call in given.get("tool_calls") or ()]
    if isinstance(content, list) and len(content) == 1 and content[0].keys() == {"type", "text"}:
        content = content[0]["text"]
    return read_message(given | {"content": content or (None if calls else ""), "tool_calls": calls})


def _call(call: JsonObject) -> JsonObject:
    try:
        arguments = jsonio.parse(call["function"]["arguments"])
    except ValueError:  # no server takes that in a history
        arguments = None
    text = jsonio.dumps(arguments if isinstance(arguments, dict) else {})
    return {"id": call["id"], "function": {"name": call["function"]["name"], "arguments": text}}


def _responses(model: str, rest: JsonObject) -> Asked:
    items = rest.pop("input", [])
    messages = list(_messages([{"role": "user", "content": items}] if isinstance(items, str) else items))
    if instructions := rest.pop("instructions", None):
        messages.insert(0, {"role": "system", "content": instructions})
    rest.pop("store", None)  # the job's journal is the store
    rest["tools"] = [_nested(tool) for tool in rest.get("tools", ())]
    if isinstance(choice := rest.get("tool_choice"), dict):
        if choice["type"] != "function":
            raise refusal(f'a tool_choice of the type "{choice["type"]}"')
        rest["tool_choice"] = _nested(choice)
    if "max_output_tokens" in rest:
        rest["max_tokens"] = rest.pop("max_output_tokens")
    renamed = {"reasoning.effort": "reasoning_effort", "text.verbosity": "verbosity", "text.format": "format"}
    for group in ("reasoning", "text"):
        for name, value in rest.pop(group, {}).items():
            if value is not None:
                if f"{group}.{name}" not in renamed:
                    raise refusal(f"{group}.{name}")
                rest[renamed[f"{group}.{name}"]] = value
    if wanted := rest.pop("format", None):
        rest["response_format"] = _nested(wanted) if wanted["type"] == "json_schema" else wanted
    return _chat(model, rest | {"messages": messages})


def _nested(flat: JsonObject) -> JsonObject:
    """Chat nests an object's members under the name of its type, and Responses does not."""
    return {"type": flat["type"], flat["type"]: {name: flat[name] for name in flat if name != "type"}}


def _messages(items: list[JsonObject]) -> Iterator[Message]:
    last: Message = {}
    for item in items:
        kind = item.get("type") or "message"
        if kind == "function_call":
            if last.get("role") != "assistant":
                yield (last := {"role": "assistant"})
            last.setdefault("tool_calls", []).append({"id": item["call_id"], "function": item})
        elif kind == "function_call_output":
            yield (
                last := {"role": "tool", "tool_call_id": item["call_id"], "content": _parts(item["output"])}
            )
        elif kind == "message" and item["role"] == "assistant" and "tool_calls" in last:
            # Nothing may come between a call and its result.
            last["content"] = _listed(last.get("content")) + _listed(_parts(item["content"]))
        elif kind == "message":
            yield (last := {"role": item["role"], "content": _parts(item["content"])})
        elif kind != "reasoning":
            raise refusal(f'an input item of the type "{kind}"')


def _listed(content: Any) -> list[JsonObject]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _parts(content: Any) -> Any:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: JsonObject) -> JsonObject:
    kind = part["type"]
    if kind in ("input_text", "output_text", "text"):
        return {"type": "text", "text": part["text"]}
    if kind == "input_image" and part.get("image_url"):
        image = {"url": part["image_url"], "detail": part.get("detail") or "auto"}
        return {"type": "image_url", "image_url": image}
    if kind == "input_file" and not part.get("file_url"):
        names = ("file_id", "file_data", "filename")
        return {"type": "file", "file": {name: part[name] for name in names if part.get(name)}}
    raise refusal(f'this part of the type "{kind}"', "Send text, an image by its URL, or a file by its data.")


def _embeddings(model: str, rest: JsonObject) -> Asked:
    given = rest.pop("input")
    if not given:
        raise ValueError("it has no input")
    inputs = [given] if isinstance(given, str) or isinstance(given[0], int) else given
    parts = [{"type": "text", "text": jsonio.as_text(one)} for one in inputs]
    return Asked(model, [{"role": "user", "content": parts}], [], None, rest, inputs)


READERS = {"chat/completions": _chat, "responses": _responses, "embeddings": _embeddings}
"""By the path below the base URL."""
