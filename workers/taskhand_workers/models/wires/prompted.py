"""Tool calls and output schemas as plain text, for servers and models that lack them."""

from collections.abc import Sequence

from taskhand._core.chat.model_text import find_json
from taskhand._core.chat.transcript import SCHEMA_PROMPT, plain_text
from taskhand._core.jsonio import JsonObject, Message, as_text, dumps
from taskhand._core.spec import ToolSpec

CALL_START = "<tool_call>"
_CALL_END = "</tool_call>"


def as_function(tool: ToolSpec) -> JsonObject:
    """What a model is told of a tool, in a prompt or on OpenAI's APIs."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def tools_prompt(tools: Sequence[ToolSpec]) -> str:
    listed = "\n".join(dumps(as_function(tool)) for tool in tools)
    return (
        f"You can use these tools:\n{listed}\n\n"
        "To use one, write a line in this form, one for each call, and then stop:\n"
        f'{CALL_START}{{"name": "the tool\'s name", "arguments": {{"parameter": "value"}}}}{_CALL_END}\n'
        "The results come in the next message. When you need no tool, give your final answer."
    )


def schema_prompt(schema: JsonObject) -> str:
    return SCHEMA_PROMPT + dumps(schema)


def without_tool_messages(messages: Sequence[Message]) -> list[Message]:
    """The history with calls in the assistant's text, and each round's results as one user message."""
    written: list[Message] = []
    names: dict[str, str] = {}
    for index, message in enumerate(messages):
        if message.get("tool_calls"):
            functions = [call["function"] for call in message["tool_calls"]]
            names = {call["id"]: call["function"]["name"] for call in message["tool_calls"]}
            lines = [
                f'{CALL_START}{{"name": "{f["name"]}", "arguments": {f["arguments"]}}}{_CALL_END}'
                for f in functions
            ]
            written.append(
                {"role": "assistant", "content": "\n".join([plain_text(message), *lines]).lstrip()}
            )
        elif message["role"] == "tool":
            # As JSON with "</" escaped, a result can neither end its own block nor forge another.
            result = dumps({"name": names.get(message["tool_call_id"]), "result": plain_text(message)})
            block = "<tool_response>" + result.replace("</", "<\\/") + "</tool_response>"
            if index and messages[index - 1]["role"] == "tool":
                block = f"{written.pop()['content']}\n{block}"
            written.append({"role": "user", "content": block})
        else:
            written.append(message)
    return written


def read_calls(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text before the first call, and each call's name and arguments.

    Other text after a call is dropped: it was written without the result. A block that cannot be read gives
    an empty name.
    """
    answer, *blocks = text.split(CALL_START)
    calls = []
    for block in blocks:
        try:
            call = find_json(block.rpartition(_CALL_END)[0] or block)
            calls.append(
                (as_text(call["name"]), as_text(call.get("arguments", call.get("parameters")) or ""))
            )
        except (ValueError, KeyError, TypeError):
            calls.append(("", ""))
    return (answer.rstrip() if calls else answer), calls
