"""The calls that Python code makes through its `Context`. Each is a step that is known by what it is."""

import hashlib
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from operator import attrgetter
from typing import Any

from pydantic import PydanticUserError, ValidationError

from taskhand._core import jsonio, validation, values
from taskhand._core.files import media
from taskhand._core.jobs import outward, step_keys
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.files import File
from taskhand._store.db.tables.jobs import StepRow
from taskhand._store.jobs.waiting.waits import check_signal_name
from taskhand._tools import json_schema
from taskhand.errors import InvalidInputError, TaskhandError, ToolError
from taskhand_workers.base import user_code
from taskhand_workers.run.run import Run
from taskhand_workers.steps import agent as agent_step
from taskhand_workers.steps import wait
from taskhand_workers.steps.files import access

MAX_WAIT_SECONDS = 100 * 365 * 86400
MAX_QUESTION_CHARACTERS = 20_000

Duration = float | timedelta


@dataclass(frozen=True, slots=True)
class Call:
    kind: str
    name: str
    arguments: Any
    """JSON: all that must be the same when it is asked for again."""
    perform: Callable[[str], Awaitable[object]]
    """Ends the step that has this key, or raises `Suspend`. It is called again until it is done."""
    read: Callable[[StepRow], Any] = attrgetter("output")
    """What the caller gets, or has raised, from the step. A first run and a replay both go through this."""
    recorded: Callable[[StepRow], Any] = attrgetter("input")
    """The `arguments` of an earlier call of its kind, to show how this one differs."""
    details: Any = None
    """JSON that a replay may change, but by which a retry tells this call from one of its failure's."""
    callee: Any = None
    """JSON that must be the same too, but is neither stored nor shown."""
    holds: str | None = None
    """A fingerprint that a replay may change, but not to that of an earlier call which is otherwise alike."""
    lost: Callable[[list[str]], set[str]] | None = None
    """Of the variables that changed while its function ran, those that have not changed in this run."""


class Keys:
    """A counter alone would hand one branch another's result, when they come in another order."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, call: Call) -> str:
        identity = step_keys.call(
            call.kind, call.name, jsonio.fingerprint([call.name, call.arguments, call.callee])
        )
        self._seen[identity] += 1
        return f"{identity}:{self._seen[identity] - 1}"


def value(run: Run, name: str, make: Callable[[], Any], read: Callable[[Any], Any]) -> Call:
    """Something that would differ from run to run, such as the time."""

    async def perform(key: str) -> None:
        run.journal.note(key, make())

    return Call("value", name, None, perform, lambda step: read(step.output))


def saved_file(run: Run, name: str, data: bytes, media_type: str | None) -> Call:
    return Call(
        "file",
        media.clean_name(run.secrets.blank(name)),
        {"sha256": hashlib.sha256(data).hexdigest()},
        lambda key: access.save(run, key, name, data, media_type),
        lambda step: File(**step.output["file"]),
        lambda step: {"sha256": step.output["file"]["sha256"]},
    )


def agent(run: Run, name: str, input: Any, options: JobOptions) -> Call:
    input = run.secrets.blank(input)
    if not isinstance(name, str):
        raise InvalidInputError(
            'ctx.call_agent takes the name of an agent, as in ctx.call_agent("triage", text).'
        )

    async def perform(key: str) -> None:
        step = run.journal.steps.get(key)
        if step is not None and (step.status == "waiting" or await agent_step.resume(run, key)):
            raise agent_step.waiting()
        try:
            await agent_step.start(run, key, name, input, replace(options))
        except TaskhandError as error:
            # Recorded, so that code which goes on from this refusal does so on every replay.
            failure = {"code": error.code, "message": error.message}
            run.journal.failed(key, "agent", name, {"input": input}, failure)
        else:
            raise agent_step.waiting()

    def read(step: StepRow) -> Any:
        if step.error is None:
            return step.output
        prefix = f'The agent "{name}" failed: ' if "job_id" in step.input else ""
        code = step.error["code"]
        cause = TaskhandError(prefix + outward.told(step.error["message"], code), code=code)
        raise ToolError(cause.message, code=cause.code) from cause

    arguments = {"input": input, **options.stored()}
    return Call("agent", name, arguments, perform, read, lambda step: {"input": step.input["input"]})


def sleep(run: Run, duration: Duration) -> Call:
    # Its length is not part of what it is: the recorded end stands.
    seconds = _seconds(duration)
    hold = partial(wait.hold, run, kind="sleep", name="sleep", seconds=seconds)
    return Call("sleep", "sleep", None, hold, recorded=lambda _: None, details=seconds)


def signal(run: Run, name: str, timeout: Duration | None) -> Call:
    check_signal_name(name)
    hold = partial(wait.hold, run, kind="signal", name=name, seconds=_optional_seconds(timeout))
    return Call("signal", name, None, hold, _in_time, lambda _: None)


@dataclass(frozen=True)
class Refusal:
    """In place of an answer that fits the JSON Schema, but that its type's own validators refuse."""

    reason: str


def question(
    run: Run, text: str, schema: Any, timeout: Duration | None, refusal: Refusal | None = None
) -> Call:
    if not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_QUESTION_CHARACTERS):
        raise InvalidInputError(f"A question is a text of 1 to {MAX_QUESTION_CHARACTERS:,} characters.")
    text = run.secrets.blank(text)
    answer_type = Any if isinstance(schema, dict) else schema
    try:
        schema = schema if isinstance(schema, dict) else json_schema(schema)
    except PydanticUserError as error:
        raise InvalidInputError("A question's schema is a type such as bool, or a JSON Schema.") from error
    validation.check_schema(schema)
    shown = text if refusal is None else f"{text}\n\nThe last answer was not accepted: {refusal.reason}"
    asked: JsonObject = {"question": jsonio.clean_text(shown), "schema": user_code.to_json(schema)}
    hold = partial(
        wait.hold, run, kind="question", name="ask", seconds=_optional_seconds(timeout), asked=asked
    )
    return Call(
        "question",
        "ask",
        {"question": jsonio.clean_text(text)},
        hold,
        lambda step: _load_answer(answer_type, _in_time(step)),
        lambda step: {"question": step.input["question"]},
    )


def _load_answer(answer_type: Any, answer: Any) -> Any:
    try:
        return values.load(answer_type, answer)
    except ValidationError as error:
        return Refusal(validation.describe(error))
    except Exception as error:  # a validator's own fault, whose text is not for the person
        return Refusal(f"checking it raised {type(error).__name__}")


def _in_time(step: StepRow) -> Any:
    if step.error is not None:
        raise TimeoutError(step.error["message"])
    return step.output


def _optional_seconds(duration: Duration | None) -> float | None:
    return None if duration is None else _seconds(duration)


def _seconds(duration: Duration) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or math.isnan(seconds) or seconds > MAX_WAIT_SECONDS:
        raise InvalidInputError(f"A wait is a timedelta or seconds, up to 100 years, and not {duration!r}.")
    return max(0.0, seconds)
