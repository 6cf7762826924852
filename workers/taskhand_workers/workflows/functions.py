"""A call of any Python function as a step. It goes the way of a tool's call, with the same guarantees."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from pydantic import PydanticUserError
from pydantic.fields import FieldInfo

from taskhand._core import jsonio, values
from taskhand._core.spec import ToolSpec
from taskhand._store.db.tables.jobs import StepRow
from taskhand._tools import Tool, as_tool, kind_of
from taskhand._workflow import Shape, shape_of
from taskhand.errors import InvalidInputError, ToolError
from taskhand_workers.base import exceptions, user_code
from taskhand_workers.run.run import Run
from taskhand_workers.steps.calling.results import MAX_STORED_BYTES
from taskhand_workers.steps.calls import Call
from taskhand_workers.steps.tool import call_function, note_if_uncertain
from taskhand_workers.workflows import foreign, identity, record
from taskhand_workers.workflows.holdings import Holdings
from taskhand_workers.workflows.shared import Shared

_plain_spec = lru_cache(maxsize=256)(ToolSpec)


def call(
    run: Run,
    holdings: Holdings,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    by_model: bool = False,
) -> Call:
    shape = _shape(function)
    try:
        given = shape.public.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InvalidInputError(f"The step {shape.name} cannot be called so: {error}.") from None
    lent = {
        name: given.pop(name) for name in list(given) if foreign.is_context(shape.hints[name], given[name])
    }
    if values.holds_iterator(given):  # recording it would leave the function nothing to read
        message = f"An argument of {shape.name} cannot be stored: an iterator can be read only once."
        raise ToolError(f"{message} Pass a list.", code="not_storable")
    arguments = {
        name: _stored(Any, value, f'The argument "{name}" of {shape.name}') for name, value in given.items()
    }
    # Before they make its key, so that a secret which has changed since is no divergence.
    arguments = {name: run.secrets.blank(value) for name, value in arguments.items()}
    # A replay does not run the function, so the caller must never see it change what it was given.
    if any(type(value) not in values.SCALARS for value in given.values()):
        try:
            given = copy.deepcopy(given)
        except TypeError as error:
            message = f"An argument of {shape.name} cannot be copied: {error}. Pass a list or a dict."
            raise ToolError(message, code="not_storable") from error

    assert run.agent.workflow is not None
    workflow = run.agent.workflow.function
    which = identity.of(function, workflow, run.secrets)
    holds = holdings.of(function, workflow)
    shared, has_run = Shared(function, workflow), False

    async def perform(key: str) -> None:
        nonlocal has_run
        has_run = True
        record.note_holdings(run.journal, key, holds)
        tool, replace_tool = _tool(run, function, shape, given, lent, arguments), run.host.replace_tool
        await call_function(run, key, replace_tool(tool) if replace_tool else tool, arguments)
        record.note_changes(run.journal, key, shared.changed())

    def read(step: StepRow) -> Any:
        if step.error is None:
            return values.load(shape.returns, step.output)
        if by_model:  # a framework may just tell the model to try again
            note_if_uncertain(run, step, shape.name, arguments)
        if "raised" in step.error:
            raise exceptions.rebuild(step.error["raised"])
        raise ToolError(step.error["message"], code=step.error["code"])

    def lost(changed: list[str]) -> set[str]:
        return set() if has_run else shared.unchanged() & set(changed)

    ids = {name: found for name, context in lent.items() if (found := foreign.call_id(context))}
    return Call("step", shape.name, arguments | ids, perform, read, callee=which, holds=holds, lost=lost)


def _shape(function: Any) -> Shape:
    if isinstance(function, partial) or getattr(function, "__name__", None) == "<lambda>":
        raise InvalidInputError(
            "A step is known by its function's name and arguments, and a lambda or a partial hides them. "
            "Write ctx.step(function, argument, ...)."
        )
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise InvalidInputError("A step takes the function itself: write ctx.step(function, argument, ...).")
    return shape_of(function)


def stored_result(shape: Shape, value: Any) -> Any:
    return _stored(shape.returns, value, f"The result of {shape.name}")


def _stored(annotation: Any, value: Any, what: str) -> Any:
    try:
        stored = values.store(annotation, value)
    except (ValueError, PydanticUserError) as error:
        raise ToolError(f"{what} cannot be stored: {error}", code="not_storable") from error
    if len(jsonio.dump_bytes(stored)) > MAX_STORED_BYTES:
        message = f"{what} is over {MAX_STORED_BYTES:,} bytes. Keep it elsewhere, and pass its address."
        raise ToolError(message, code="not_storable")
    return stored


async def _invoke_and_store(function: Callable[..., Any], shape: Shape, /, **named: Any) -> Any:
    bound = inspect.BoundArguments(shape.signature, named)
    return stored_result(shape, await user_code.run(partial(function, *bound.args, **bound.kwargs), {}))


@lru_cache(maxsize=256)
def _declared(function: Callable[..., Any], *hidden: str) -> Tool:
    return as_tool(partial(function, **dict.fromkeys(hidden)) if hidden else function)


def _tool(
    run: Run, function: Any, shape: Shape, given: dict[str, Any], lent: dict[str, Any], arguments: Any
) -> Tool:
    invoke_and_store = partial(_invoke_and_store, function, shape)  # which a child process can be sent
    vars(invoke_and_store)["__wrapped__"] = function
    if not kind_of(function):
        spec = _plain_spec(name=shape.name, timeout_seconds=run.job.timeout_seconds)
        return Tool(spec, invoke_and_store, shape.is_async, shape.context_parameter, lambda _: given | lent)
    tool = _declared(function, *lent)

    def bind(chosen: Any) -> dict[str, Any]:
        if chosen != arguments:  # whoever approved the call has changed them
            return tool.bind(chosen) | lent
        bound = inspect.BoundArguments(shape.public, given | lent)
        bound.apply_defaults()
        return {
            name: value
            for name, value in bound.arguments.items()
            if name in given or not isinstance(value, FieldInfo)
        }

    return replace(tool, function=invoke_and_store, bind=bind)
