"""The tools strategy: ask the model, run the tools that it calls, and ask again until it answers."""

from typing import Any

from pydantic import ValidationError

from taskhand._core import jsonio, validation, values
from taskhand._core.chat.model_text import find_json
from taskhand._core.chat.transcript import CORRECTION
from taskhand._core.files import references
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import settle
from taskhand_workers.run.run import Run
from taskhand_workers.steps.model import Answer, call_model
from taskhand_workers.steps.thread import Thread
from taskhand_workers.steps.tool import MAX_SHOWN_CHARACTERS, call_tool, result_text
from taskhand_workers.strategies.brief import Brief, Draft, Drafts

MAX_CORRECTIONS = 2
"""How often invalid output goes back to the model, per attempt."""

_WITHDRAWN = "The call was not made: a new message came first."


async def drafts(run: Run, brief: Brief) -> Drafts:
    thread = brief.thread(run, output_schema=brief.output_schema, writes_history=True)
    while True:
        yield Draft(await tool_loop(thread), in_history=True)
        _withdraw_open_calls(thread)


def _withdraw_open_calls(thread: Thread) -> None:
    """Steering has kept the turn from ending, so the caller never gets the calls that were left to it."""
    asked_at = max(index for index, message in enumerate(thread.messages) if message["role"] == "assistant")
    asked, *results = thread.messages[asked_at:]
    answered = {result.get("tool_call_id") for result in results}
    for index, call in enumerate(asked.get("tool_calls") or ()):
        if call["id"] not in answered:
            key = f"round:{thread.round - 1}/tool:{index}"
            thread.record(key, {"role": "tool", "tool_call_id": call["id"], "content": _WITHDRAWN})
            thread.append(key)


async def tool_loop(thread: Thread) -> Any:
    """Go on with the thread until the model gives an answer, typed if the thread has an output schema."""
    job = thread.run.job
    corrections = 0
    for _ in range(job.max_steps):
        answer = await call_model(thread)
        if answer.message.get("tool_calls"):
            if await run_tools(thread, answer):
                continue
            return answer.text
        try:
            return read_output(thread.run, answer.text, thread.output_schema)
        except ValueError as error:
            reason = user_code.storable(str(error))
        key = f"{answer.key}/correction"
        was_corrected = key in thread.run.journal.messages
        if corrections >= MAX_CORRECTIONS * job.attempt and not was_corrected:
            message = f"The model's output did not fit the schema in {corrections + 1} tries: {reason}"
            raise TaskhandError(message, code="invalid_output")
        corrections += 1
        thread.say(key, f"{CORRECTION} {reason}\nReply with the corrected JSON only.")
    raise out_of_rounds(thread.run)


def out_of_rounds(run: Run) -> TaskhandError:
    rounds = run.job.max_steps
    return TaskhandError(
        f"The model gave no answer within {rounds} rounds. Raise max_steps; a retry may do so too.",
        code="max_steps_exceeded",
    )


def read_output(run: Run, text: str, schema: JsonObject | None) -> Any:
    """Raises `ValueError` with a reason that the model can act on."""
    return text if schema is None else check_output(run, jsonio.clean(find_json(text)), schema)


def check_output(run: Run, value: Any, schema: JsonObject) -> Any:
    try:
        return _checked(run, value, schema)
    except ValueError:
        if (meant := values.unquoted(schema, value)) == value:
            raise
    return _checked(run, meant, schema)


def _checked(run: Run, value: Any, schema: JsonObject) -> Any:
    if (model := run.agent.class_of(schema)) is not None:
        try:
            return values.store(model, values.load(model, value), strict=False)
        except ValidationError as error:
            raise ValueError(validation.describe(error)) from error
    if (fault := validation.violation(schema, value)) is not None:
        raise ValueError(fault)
    return value


async def run_tools(thread: Thread, answer: Answer) -> bool:
    """Whether every call has its result. A valid call of one of the caller's tools is left open."""
    offered: dict[str, ToolSpec] = {tool.name: tool for tool in thread.tools}
    round_key = answer.key.removesuffix("/model")

    async def run_one(index: int, call: JsonObject) -> str | None:
        key, function = f"{round_key}/tool:{index}", call["function"]
        invalid = answer.invalid_calls.get(call["id"])
        arguments = jsonio.parse(function["arguments"])
        if (theirs := thread.run.client_tools.get(function["name"])) is not None and invalid is None:
            if (fault := validation.violation(theirs.parameters, arguments)) is None:
                return None
            invalid = f"Invalid arguments: {fault}"
        step = await call_tool(thread.run, key, function["name"], arguments, offered=offered, invalid=invalid)
        text = result_text(step)
        if len(text) > MAX_SHOWN_CHARACTERS:
            seen = f"The model saw only {MAX_SHOWN_CHARACTERS:,} characters of the result of {key}."
            thread.run.journal.warn("result_cut", seen)
        if step.input != arguments:
            text += f"\n[A person changed the arguments to {jsonio.dumps(step.input)}]"
        result = {"role": "tool", "tool_call_id": call["id"], "content": text}
        thread.record(key, result | references.pictures_in(text))
        return key

    keys = await settle([run_one(index, call) for index, call in enumerate(answer.message["tool_calls"])])
    for key in filter(None, keys):
        thread.append(key)
    return None not in keys
