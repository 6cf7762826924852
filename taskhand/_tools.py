"""Tools: functions that a model may call."""

import functools
import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, MethodType, SimpleNamespace
from typing import Annotated, Any, Literal, TypedDict, TypeVar, Unpack, get_args, get_type_hints, overload

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from taskhand._context import Context
from taskhand._core import values
from taskhand._core.chat.messages import TOOL_NAME
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand._core.spelling import did_you_mean
from taskhand._core.validation import describe
from taskhand._core.values.layouts import key_of
from taskhand.errors import ConfigError, InvalidInputError, ToolError

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["tool", "action"]

_MARK = "__taskhand__"

outside_a_step: ContextVar[bool] = ContextVar("outside_a_step", default=False)
"""Whether the code that is running is the body of a workflow."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    function: Callable[..., Any]
    is_async: bool
    context_parameter: str | None
    """The parameter that takes the `Context`, if any."""
    bind: Callable[[JsonObject], dict[str, Any]]
    """Validates a model's arguments into keyword arguments; raises `InvalidInputError` naming the field."""
    needs_approval: Callable[[dict[str, Any]], bool] = lambda _: False
    """Of the bound arguments."""
    has_own_process: bool = False
    max_concurrency: int | None = None
    calls_per_minute: int | None = None
    """The limits are not in the spec: they are today's, also for a job that was submitted before."""


class ActionOptions(TypedDict, total=False):
    name: str
    description: str
    idempotent: bool
    timeout_seconds: float
    max_concurrency: int | None
    calls_per_minute: int | None


class ToolOptions(ActionOptions, total=False):
    approval: bool | Callable[..., bool]
    approval_timeout_seconds: float | None
    process: bool


@overload
def tool(function: Function, /, **options: Unpack[ToolOptions]) -> Function: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Offer a function, sync or async, to models. It stays callable as a plain function.

    Args:
        name: What the model calls it; by default the function's name.
        description: By default the docstring, less its parameters.
        idempotent: Whether it is safe to run again after a crash.
        timeout_seconds: The longest that one call may take.
        max_concurrency: The most calls at once, across all workers. Others wait, off the job's clock.
        calls_per_minute: Likewise; calls are evenly spaced.
        approval: Whether a person must approve a call first, or a predicate that says so. The predicate
            takes some of the tool's parameters by name, or one dict of them all.
        approval_timeout_seconds: How long to wait for that person; by default, for ever.
        process: Run each call in a child process, where it neither slows the worker nor can kill it.
    """
    return declare("tool", function, options)


def declare(kind: Kind, function: Any, options: ActionOptions) -> Any:
    """The work of `@tool` and `@action`. The schema is built later, when all annotations can be resolved."""
    known = (ToolOptions if kind == "tool" else ActionOptions).__annotations__
    for option in options.keys() - known.keys():
        raise ConfigError(f'@{kind} has no option "{option}".{did_you_mean(option, known)}')
    if function is None:
        return lambda function: declare(kind, function, options)
    if not callable(function):
        raise ConfigError(f'@{kind} takes its options by keyword, as in @{kind}(name="{function}")')
    declared = _wrapped(function, has_effects=not (_options_of(function) | options).get("idempotent"))
    setattr(declared, _MARK, (kind, _options_of(function) | options))
    return declared


def kind_of(value: object) -> Kind | None:
    """Which decorator, if any, made this value."""
    # Only functions are asked: a module may also hold proxies that answer to any attribute.
    mark = getattr(value, _MARK, None) if type(value) in (FunctionType, MethodType) else None
    return mark[0] if mark else None


def canonical_name(name: str) -> str:
    """Model servers refuse dots, so `files.read` and `files_read` are one tool."""
    return name.strip().replace(".", "_")


def declared_name(function: Callable[..., Any]) -> str:
    return canonical_name(str(_options_of(function).get("name") or _own_name(function)))


def _own_name(function: Any) -> str:
    """A `partial` goes by its function, and a callable object by its class: `RateCard` is `rate_card`."""
    names = (layer.__name__ for layer in _layers(function) if hasattr(layer, "__name__"))
    return next(names, re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(innermost(function)).__name__).lower())


def innermost(function: Any) -> Any:
    """The function or callable object behind any decorators and `partial`."""
    return [*_layers(function)][-1]


def _layers(function: Any) -> Iterator[Any]:
    yield function
    if isinstance(function, functools.partial):
        yield from _layers(function.func)
    elif hasattr(function, "__wrapped__"):
        yield from _layers(function.__wrapped__)


def _fixed_arguments(function: Any) -> dict[str, Any]:
    """What `partial` has bound, which a model neither sees nor replaces."""
    fixed: dict[str, Any] = {}
    for layer in _layers(function):
        if isinstance(layer, functools.partial):
            by_place = inspect.signature(layer.func).bind_partial(*layer.args).arguments if layer.args else {}
            fixed = {**by_place, **layer.keywords} | fixed
    return fixed


def as_tool(function: Callable[..., Any] | Tool) -> Tool:
    """The `Tool` for a function, decorated or not. Raises `ConfigError` if a model could not call it."""
    if isinstance(function, Tool):
        return function
    options = _options_of(function)
    options.pop("name", None)
    name = declared_name(function)
    if not TOOL_NAME.fullmatch(name):
        raise ConfigError(f'"{name}" cannot name a tool: use 1 to 64 letters, digits, "_" and "-"')
    try:
        return _build(function, name, options)
    except ValidationError as error:
        raise ConfigError(f'tool "{name}": {describe(error)}') from error
    except (ConfigError, NameError, TypeError, ValueError, PydanticUserError) as error:
        raise ConfigError(f'tool "{name}": {str(error).splitlines()[0]}') from error


def _options_of(function: Any) -> Any:
    """A `partial` of a tool keeps its options, above all its need for approval."""
    return next((dict(getattr(layer, _MARK)[1]) for layer in _layers(function) if kind_of(layer)), {})


def is_async(function: Any) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _wrapped(function: Callable[..., Any], *, has_effects: bool) -> Callable[..., Any]:
    """A copy to put the mark on, in which `x: int = Field(3)` still defaults to 3."""
    signature = inspect.signature(function)
    fields = {n: p.default for n, p in signature.parameters.items() if isinstance(p.default, FieldInfo)}
    fields = {n: field for n, field in fields.items() if n not in _fixed_arguments(function)}

    def call(*args: Any, **kwargs: Any) -> Any:
        if has_effects and outside_a_step.get():
            raise ToolError(
                f'The workflow calls the tool "{wrapper.__name__}" outside a step, so each replay '
                "would run it. Call it with ctx.step, or hand it to a framework through ctx.durable.",
                code="outside_a_step",
            )
        for name in fields.keys() - signature.bind(*args, **kwargs).arguments.keys() if fields else ():
            if fields[name].is_required():
                raise TypeError(f"missing a required argument: {name!r}")
            kwargs[name] = fields[name].get_default(call_default_factory=True)
        return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    wrapper = functools.wraps(function)(call_async if is_async(function) else call)
    wrapper.__name__ = _own_name(function)
    return wrapper


class _WithoutTitles(GenerateJsonSchema):
    """A title that repeats its field's name only costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(annotation: Any) -> JsonObject:
    """The JSON Schema that a model is shown for a Pydantic class or another type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation.model_json_schema(schema_generator=_WithoutTitles)
    return TypeAdapter(annotation).json_schema(schema_generator=_WithoutTitles)


def _build(function: Callable[..., Any], name: str, options: dict[str, Any]) -> Tool:
    import docstring_parser

    source, fixed = innermost(function), _fixed_arguments(function)
    inner = source if inspect.isroutine(source) or inspect.isclass(source) else source.__call__
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise ConfigError("it must return its result, not yield; use ctx.emit to report progress")
    for option in ("timeout_seconds", "approval_timeout_seconds"):
        if isinstance(options.get(option), int | float) and not options[option] > 0:
            raise ConfigError(f"{option} must be greater than 0")
    limits = {option: options.pop(option, None) for option in ("max_concurrency", "calls_per_minute")}
    for option, limit in limits.items():
        if limit is not None and not (type(limit) is int and limit > 0):
            raise ConfigError(f"{option} must be a whole number greater than 0")
    docstring = docstring_parser.parse(inspect.getdoc(inner if inner.__doc__ else source) or "")
    described = {entry.arg_name: entry.description for entry in docstring.params}
    arguments, context_parameter = _arguments_model(function, getattr(inner, "__globals__", {}), described)
    names = {field: str(info.serialization_alias) for field, info in arguments.model_fields.items()}
    keys = [str(info.validation_alias) for info in arguments.model_fields.values()]

    def bind(given: JsonObject) -> dict[str, Any]:
        try:
            bound = _read(arguments, parameters, given)
        except ValidationError as error:
            unknown = any(fault["type"] == "extra_forbidden" for fault in error.errors())
            hint = f". It takes: {', '.join(keys) or 'nothing'}" if unknown else ""
            raise InvalidInputError(f"invalid arguments for {name}: {describe(error)}{hint}") from None
        hidden = {context_parameter, *fixed}
        extra = {key: value for key, value in (bound.model_extra or {}).items() if key not in hidden}
        return extra | {parameter: getattr(bound, field) for field, parameter in names.items()}

    parameters = json_schema(arguments)
    del parameters["title"]
    approval, process = options.pop("approval", False), bool(options.pop("process", False))
    options.setdefault("description", (docstring.description or "").strip())
    spec = ToolSpec(name=name, parameters=parameters, approval=callable(approval) or approval, **options)
    asks = _predicate(approval, {*names.values(), *fixed}) if callable(approval) else lambda _: spec.approval
    return Tool(
        spec,
        function,
        is_async(function),
        context_parameter,
        bind,
        lambda bound: asks(fixed | bound),
        process,
        **limits,
    )


def _read(arguments: type[BaseModel], schema: JsonObject, given: JsonObject) -> Any:
    try:
        return values.load(arguments, given)
    except ValidationError:
        if (meant := values.unquoted(schema, given)) == given:
            raise
    return values.load(arguments, meant)


def _arguments_model(
    function: Callable[..., Any], namespace: dict[str, Any], described: dict[str, str | None]
) -> tuple[type[BaseModel], str | None]:
    fixed = _fixed_arguments(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in fixed]
    annotated = SimpleNamespace(
        __annotations__={p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    )
    hints = get_type_hints(annotated, {"Context": Context, **namespace}, include_extras=True)
    fields: dict[str, Any] = {}
    context_parameter = None
    extra: Literal["allow", "forbid"] = "forbid"
    for parameter in parameters:
        hint = hints.get(parameter.name, Any)
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise ConfigError(f'a model passes arguments by name, so "{parameter.name}" cannot be positional')
        if parameter.kind is parameter.VAR_KEYWORD:
            extra = "allow"
        elif Context in (hint, *get_args(hint)):
            context_parameter = parameter.name
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            own = FieldInfo.from_annotated_attribute(hint, default)
            alias: Any = own.validation_alias
            alias = alias if isinstance(alias, str | None) else alias.convert_to_aliases()
            # Under an alias, a parameter may have a name that Pydantic keeps for itself, such as `schema`.
            named = Field(
                validation_alias=key_of(parameter.name, alias),
                serialization_alias=parameter.name,
                description=own.description or described.get(parameter.name),
            )
            fields[f"argument_{len(fields)}"] = (
                Annotated[hint, default, named]
                if isinstance(default, FieldInfo)
                else (Annotated[hint, named], default)
            )
    config = ConfigDict(extra=extra, coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields), context_parameter


def _predicate(approval: Callable[..., Any], names: set[str]) -> Callable[[dict[str, Any]], bool]:
    if is_async(approval):
        raise ConfigError("its approval predicate must not be async")
    parameters = inspect.signature(approval).parameters.values()
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    wanted = [p.name for p in parameters if p.name in names]
    unknown = [
        p.name
        for p in parameters
        if p.name not in names and p.default is p.empty and p.kind is not p.VAR_KEYWORD
    ]
    if unknown and len(parameters) > 1:
        raise ConfigError(
            f'its approval predicate takes "{unknown[0]}", which the tool does not.'
            + did_you_mean(unknown[0], names)
        )

    def needs_approval(arguments: dict[str, Any]) -> bool:
        try:
            if unknown:
                return bool(approval(arguments))
            return bool(approval(**(arguments if takes_all else {name: arguments[name] for name in wanted})))
        except Exception:
            logger.exception("An approval predicate failed, so a person is asked")
            return True

    return needs_approval
