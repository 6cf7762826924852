"""Workflows: agents that are written in Python."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, NoneType, SimpleNamespace
from typing import Any, TypedDict, Unpack, get_args, get_type_hints, overload
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ValidationError

from taskhand._agent import Agent, Code, Schema
from taskhand._context import Context
from taskhand._core import values
from taskhand._core.jsonio import JsonObject
from taskhand._core.spelling import did_you_mean
from taskhand._core.validation import describe
from taskhand._tools import Function, declared_name, is_async, json_schema
from taskhand.errors import ConfigError, InvalidInputError

_MARK = "__taskhand_workflow__"


class WorkflowOptions(TypedDict, total=False):
    name: str
    title: str
    description: str
    queue: str
    timeout_seconds: float
    budget_usd: float
    state_schema: Schema
    initial_state: Mapping[str, Any] | BaseModel
    model: str | Mapping[str, Any]
    allowed_agents: Sequence[str]
    actions: Sequence[Code]
    capabilities: Sequence[str]
    safe_dir: str
    on_start: Code
    on_stop: Code


@overload
def workflow(function: Function, /, **options: Unpack[WorkflowOptions]) -> Function: ...
@overload
def workflow(**options: Unpack[WorkflowOptions]) -> Callable[[Function], Function]: ...
def workflow(function: Any = None, /, **options: Unpack[WorkflowOptions]) -> Any:
    """Make a function in `agents/*.py` an agent. It takes a `Context` and, if it likes, the job's input.

    After a wait or a crash it runs again from its start, and each step that has ended gives its recorded
    result at once. So all that has an effect, or could differ between runs, must go through the context.
    Its annotations are its schemas, and the options are `Agent`'s keys of those names.
    """
    for option in options.keys() - WorkflowOptions.__annotations__.keys():
        hint = did_you_mean(option, WorkflowOptions.__annotations__)
        raise ConfigError(f'@workflow has no option "{option}".{hint}')
    if function is None:
        return functools.partial(workflow, **options)
    if not isinstance(function, FunctionType):
        raise ConfigError('@workflow goes on a function, and takes options by keyword: @workflow(name="...")')
    summary = (inspect.getdoc(function) or "").partition("\n\n")[0]
    keys: JsonObject = {"name": function.__name__, "description": " ".join(summary.split()), **options}
    agent = Agent(**keys)
    code = inspect.unwrap(function).__code__
    vars(agent).update(_defined_at=(code.co_filename, code.co_firstlineno), _function=function)
    setattr(function, _MARK, agent)
    return function


def agent_of(value: object) -> Agent | None:
    """The definition that `@workflow` gave this value, if any."""
    return getattr(value, _MARK, None) if type(value) is FunctionType else None


@dataclass(frozen=True)
class Shape:
    """What a function takes and gives."""

    name: str
    signature: inspect.Signature
    public: inspect.Signature
    """Without the parameter that takes the `Context`."""
    hints: dict[str, Any]
    context_parameter: str | None
    is_async: bool

    @property
    def returns(self) -> Any:
        return self.hints.get("return", Any)


_shapes: WeakKeyDictionary[Callable[..., Any], Shape] = WeakKeyDictionary()


def shape_of(function: Callable[..., Any]) -> Shape:
    if type(function) is not FunctionType:
        return _read_shape(function)
    return _shapes.get(function) or _shapes.setdefault(function, _read_shape(function))


def _read_shape(function: Callable[..., Any]) -> Shape:
    try:
        signature = inspect.signature(function)
    except ValueError:  # as with many that are written in C
        signature = inspect.signature(lambda *args, **kwargs: None)
    namespace = {"Context": Context, **getattr(inspect.unwrap(function), "__globals__", {})}
    hints = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    hints = {
        name: _resolved(hint, namespace)
        for name, hint in (hints | {"return": signature.return_annotation}).items()
    }
    own = next((name for name, hint in hints.items() if Context in (hint, *get_args(hint))), None)
    public = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != own])
    name = declared_name(function) or type(function).__name__
    return Shape(name, signature, public, hints, own, is_async(function))


def _resolved(hint: Any, namespace: dict[str, Any]) -> Any:
    if hint is inspect.Parameter.empty:
        return Any
    if isinstance(hint, type):
        return hint
    try:
        return get_type_hints(SimpleNamespace(__annotations__={"": hint}), namespace, include_extras=True)[""]
    except NameError:  # imported for type checkers alone
        return Any


@dataclass(frozen=True)
class Workflow:
    function: Callable[..., Any]
    shape: Shape
    input_parameter: inspect.Parameter | None

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Workflow":
        shape = shape_of(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError("a workflow must return its result, not yield; use ctx.emit to report progress")
        inputs = list(shape.public.parameters.values())
        by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        if len(inputs) > 1 or any(each.kind not in by_name or each.name == "ctx" for each in inputs):
            raise ConfigError(
                "a workflow takes `ctx: Context` and at most one input; for several, use a Pydantic class"
            )
        return cls(function, shape, inputs[0] if inputs else None)

    def schemas(self) -> JsonObject:
        """The agent's keys for them. Text, and what has no annotation, needs none."""
        takes = self.shape.hints[self.input_parameter.name] if self.input_parameter else Any
        given = {"input_schema": takes, "output_schema": self.shape.returns}
        return {
            key: json_schema(hint)
            for key, hint in given.items()
            if hint not in (Any, str, NoneType, str | None)
        }

    def arguments(self, input: Any) -> dict[str, Any]:
        parameter = self.input_parameter
        if parameter is None or (input is None and parameter.default is not parameter.empty):
            return {}
        try:
            return {parameter.name: values.load(self.shape.hints[parameter.name], input)}
        except ValidationError as error:
            raise InvalidInputError(f"Invalid input: {describe(error)}") from error
