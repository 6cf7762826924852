"""Finding where a workflow's body reads what differs between runs. What it cannot tell, it leaves alone."""

import ast
import inspect
import linecache
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from taskhand._loading.code.reach import imported
from taskhand._loading.source import Problem, Source

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Names = dict[str, Any]
"""What each stands for: a value, a `_Path`, a nested function's syntax, or `None` if it cannot be told."""

_HTTP = r"(get|post|put|patch|delete|head|options|request|send|stream)"
# Each matches a call's path, with `()` for a call that has no arguments and `(_)` for one that has.
_CLOCK = re.compile(
    r"time\.((time|monotonic|perf_counter|process_time)(_ns)?|localtime|gmtime|ctime|asctime)\(\)"
    r"|datetime\.(datetime|date)\.(now|utcnow|today)\(_?\)"
)
_RANDOM = re.compile(
    r"random\.(?!seed|[gs]etstate)[a-z_]+\(_?\)|random\.(Random\(\)|SystemRandom\(_?\))"
    r"|uuid\.uuid[1467]\(_?\)|secrets\.(token_\w+|choice|randbelow|randbits)\(_?\)|(os|posix)\.urandom\(_\)"
    r"|numpy\.random\.(default_rng\(\)|(?!seed|default_rng)[a-z_]+\(_?\))"
)
_NETWORK = re.compile(
    rf"(requests|httpx2?|aiohttp|urllib3)\.([\w.]*(Client|Session|Manager)\(_?\)\.|_?api\.)?{_HTTP}\(_\)"
    r"|(urllib\.request\.url(open|retrieve)|socket\.create_connection|smtplib\.SMTP(_SSL)?)\(_\)"
    r"|asyncio\.(streams\.)?open_connection\(_\)"
    r"|(openai|anthropic)\.[\w.]*(OpenAI|Anthropic)\(_?\)\.[\w.]+\.(create|parse|stream)\(_\)"
)
_FAULTS = (
    (_CLOCK, "reads the clock outside a step, so a replay gets another time. Use ctx.now()."),
    (_RANDOM, "is random outside a step, so a replay gets another value. Use ctx.uuid() or ctx.step."),
    (_NETWORK, "uses the network outside a step, so every replay does it again. Call it through ctx.step."),
)
# A replay does not compare what these are given.
_FORGIVING = re.compile(r"print|.*\.(emit|update_state|sleep|debug|info|warning|error|exception)")
_WAIVER = "# replay-safe"


class _Path(str):
    """Such as `httpx.Client().get`."""


def warn_of_unsteady_calls(workflow: Callable[..., Any], root: Path, problems: list[Problem]) -> None:
    """It follows direct calls of the functions that are defined in its file or under `root`."""
    own = inspect.unwrap(workflow)
    if isinstance(own, FunctionType):
        _Search(own.__code__.co_filename, root, problems).function(own)


class _Search:
    def __init__(self, file: str, root: Path, problems: list[Problem]) -> None:
        self._own_file, self._root, self._problems = file, root, problems
        self._seen: set[object] = set()

    def function(self, function: FunctionType) -> None:
        code, file = function.__code__, Path(function.__code__.co_filename)
        is_users = code.co_filename == self._own_file or (
            file.is_relative_to(self._root) and "site-packages" not in file.relative_to(self._root).parts
        )
        if code in self._seen or not is_users or not file.is_file():
            return
        self._seen.add(code)
        linecache.checkcache(str(file))
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, _Function) and _first_line(node) == code.co_firstlineno:
                self._body(node, function.__globals__ | dict.fromkeys(code.co_freevars), file)

    def _body(self, function: _Function, outer: _Names, file: Path) -> None:
        names = _with_locals(function, outer)
        calls = [node for node in _own_nodes(function) if isinstance(node, ast.Call)]
        forgiving = (call for call in calls if _FORGIVING.fullmatch(ast.unparse(call.func)))
        forgiven = {inner for call in forgiving for inner in ast.walk(call)}
        for call in calls:
            path = _path(call, names) or ""
            fault = next(((kind, text) for kind, text in _FAULTS if kind.fullmatch(path)), None)
            if call in forgiven and (fault is None or fault[0] is not _NETWORK):
                continue
            if _WAIVER in linecache.getline(str(file), call.lineno):
                continue
            called = names.get(call.func.id) if isinstance(call.func, ast.Name) else None
            if fault is not None:
                Source(file, self._problems).warn(call.lineno, f"{ast.unparse(call.func)}() {fault[1]}")
            elif type(called) is FunctionType and not hasattr(called, "__wrapped__"):
                self.function(called)
            elif issubclass(type(called), _Function) and called not in self._seen:
                self._seen.add(called)
                self._body(called, names, file)  # type: ignore[arg-type]


def _first_line(function: _Function) -> int:
    return min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Not what is inside a function or a class that it defines, which may well be for a step."""
    for child in node.body if isinstance(node, _Function) else ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _Function | ast.Lambda | ast.ClassDef):
            yield from _own_nodes(child)


def _with_locals(function: _Function, outer: _Names) -> _Names:
    """A local name is known only if one statement alone binds it."""
    bound = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
    meanings: _Names = {}
    made: dict[str, ast.expr] = {}
    for node in _own_nodes(function):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.ClassDef(name=name):
                bound.append(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                bound.append(name)
                meanings[name] = None if node.decorator_list else node
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                made[name] = value
            case ast.withitem(optional_vars=ast.Name(id=name), context_expr=value):
                made[name] = value
            case ast.Import() | ast.ImportFrom():
                for name, (level, parts) in imported(node):
                    bound.append(name)
                    meanings[name] = _Path("." * level + ".".join(parts))
    names = outer | {name: meanings.get(name) if bound.count(name) == 1 else None for name in bound}
    for name, value in made.items():
        if bound.count(name) == 1 and (path := _path(value, names)):
            names[name] = _Path(path)
    return names


def _path(node: ast.expr, names: _Names) -> str | None:
    match node:
        case ast.Call(func=function):
            return (path := _path(function, names)) and f"{path}({'_' if node.args or node.keywords else ''})"
        case ast.Attribute(value=owner, attr=name):
            return (path := _path(owner, names)) and f"{path}.{name}"
        case ast.Name(id=name) if names.get(name) is not None:
            return _path_of_value(names[name])
    return None


def _path_of_value(value: Any) -> str:
    kind = type(value)  # and no attribute of an unknown object, which may be a lazy proxy
    if kind is _Path:
        return str(value)
    if issubclass(kind, ModuleType):
        return str(value.__name__)
    if kind in (MethodType, BuiltinFunctionType) and vars(random).get(name := value.__name__) is value:
        return f"random.{name}"
    if issubclass(kind, type | FunctionType | BuiltinFunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    return f"{kind.__module__}.{kind.__qualname__}(_)"
