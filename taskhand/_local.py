"""`taskhand.run`: one job, with no server running."""

import asyncio
import tempfile
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from taskhand._agent import Agent
from taskhand._core import jsonio, validation, values
from taskhand._core.chat.messages import read_history
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.jobs import Event, Job, JobRequest
from taskhand._core.settings import Settings, isolated, load_settings
from taskhand._core.spec import ModelSpec
from taskhand._tools import Tool
from taskhand.errors import InvalidInputError

MODEL_RETRY_SECONDS = 8
"""Someone is waiting, so a model server gets a few tries and not hours."""


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """Of `check_replay`: workflows restart after every step, and their waits get these."""

    agents: Sequence[Agent]
    signals: Mapping[str, Iterator[Any]]
    answers: Iterator[Any]


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """What the caller of `run` puts around the engine."""

    tools: Sequence[str] = ()
    files: Sequence[Path] = ()
    output_dir: Path | None = None
    history: Sequence[Message] = ()
    rehearsal: Rehearsal | None = None
    state: JsonObject | None = None
    model: ModelSpec | None = None
    """In a replay, stands in for the model of every agent."""
    replace_tool: Callable[[Tool], Tool] | None = None
    """In a replay, is given each tool just before it is called, and gives the one to call instead."""
    end_wait: Callable[[str, JsonObject], JsonObject | None] | None = None
    """In a replay, is given each wait's kind and arguments, and gives its `output` or `error` if it ended."""
    approve: Callable[[str, JsonObject], bool] | None = None
    answer: Callable[[str, JsonObject], Any] | None = None
    on_event: Callable[[Event], None] | None = None
    on_failure: Callable[[JsonObject], None] | None = None
    """Is given the error of each step that failed, after its event."""


def run(
    agent: str,
    input: Any = None,
    *,
    config: str | Path | None = None,
    agents_dir: str | Path | None = None,
    tools_dir: str | Path | None = None,
    safe_dir: str | Path | None = None,
    tools: Sequence[str] = (),
    history: Sequence[Message] = (),
    files: Sequence[str | Path] = (),
    output_dir: str | Path | None = None,
    state: JsonObject | None = None,
    approve: Callable[[str, JsonObject], bool] | None = None,
    answer: Callable[[str, JsonObject], Any] | None = None,
    on_event: Callable[[Event], None] | None = None,
    keep: bool = True,
    _hooks: Hooks | None = None,
    **fields: Any,
) -> Job:
    """Run an agent in this process, and give the job once it has ended, even if it failed.

    Raises `ConfigError` if the agent does not load, and `InvalidInputError` before any job is made.

    Args:
        config: This and the next three are the settings of those names.
        tools: Tools of the registry that the agent gets besides its own.
        history: The conversation so far; `state` is its state.
        files: The paths of those that the job is given. Those that it makes are written to `output_dir`.
        approve: Given a tool's name and arguments when a call needs approval. By default all are rejected.
        answer: Given a question and its JSON Schema. Without it, a question fails the job as `unanswered`.
        on_event: Given each of the job's stored events.
        keep: Record the job in the configured database; if false, in one that is thrown away.
        fields: Other fields of a job, such as `input_file`, `context` and `conversation_id`.
    """
    settings = load_settings(config=config, agents_dir=agents_dir, tools_dir=tools_dir, safe_dir=safe_dir)
    settings = with_defaults(settings, model_retry_seconds=MODEL_RETRY_SECONDS)
    try:
        given = values.store(Any, input, strict=False)
        request = JobRequest.model_validate(jsonio.clean({"agent": agent, "input": given, **fields}))
    except ValidationError as error:
        raise InvalidInputError(validation.describe(error), code="invalid_request") from error
    for file in files:
        if not Path(file).is_file():
            raise InvalidInputError(f"{file} is not a file", code="file_not_found")
    if output_dir is not None:
        try:
            Path(output_dir).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInputError(f"cannot make the folder {output_dir}: {error.strerror}") from error
    hooks = replace(
        _hooks or Hooks(),
        tools=tools,
        files=[Path(file) for file in files],
        output_dir=None if output_dir is None else Path(output_dir),
        history=read_history(list(history)),
        state=state,
        approve=approve,
        answer=answer,
        on_event=on_event,
    )
    with ExitStack() as cleanup:
        if not keep:
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="taskhand-"))
            settings = isolated(settings, Path(scratch))
        if hooks.rehearsal:  # its clock skips, and the reaper must not take that for a dead worker
            settings = settings.model_copy(update={"lease_seconds": 86400})
        run_job = resolve_name("taskhand_workers.local:run_job")
        work: Coroutine[Any, Any, Job] = run_job(settings, request, hooks)
        if _loop_is_running():  # as in a notebook
            return cleanup.enter_context(ThreadPoolExecutor(1)).submit(lambda: asyncio.run(work)).result()
        return asyncio.run(work)


def with_defaults(settings: Settings, **defaults: Any) -> Settings:
    """Other values for the settings that the user has not given."""
    unset = {name: value for name, value in defaults.items() if name not in settings.model_fields_set}
    return settings.model_copy(update=unset)


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
