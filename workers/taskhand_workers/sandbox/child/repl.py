"""The confined interpreter: runs the worker's blocks, and asks the worker to call tools."""

import ast
import builtins
import io
import json
import linecache
import math
import os
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

from .confine import confine
from .reproducible import Clock, seed_chance


class ToolError(Exception):
    """A tool failed."""


class _Answered(BaseException):
    """Unwinds the block after `final_answer`."""


class _Pipe:
    """Lines of JSON to and from the worker, moved off the standard streams that the code may use."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)

    def receive(self) -> Any:
        return json.loads(self._in.readline() or os._exit(0))

    def send(self, type: str, **fields: Any) -> None:
        line = json.dumps({"type": type, **fields}, ensure_ascii=False).encode(errors="replace")
        if len(line) >= self._max_bytes:
            raise ValueError(f"the value is larger than {self._max_bytes:,} bytes as JSON")
        self._out.write(line + b"\n")
        self._out.flush()


class _Printer(io.TextIOBase):
    """Sends text as it is printed, so that it outlives a block that is killed."""

    def __init__(self, pipe: _Pipe) -> None:
        self._pipe = pipe
        self.room = 0

    def write(self, text: str) -> int:
        if part := str.__getitem__(text, slice(self.room)):
            self.room -= len(part)
            self._pipe.send("print", text=part)
        return len(text)


class _Session:
    def __init__(self, pipe: _Pipe, setup: dict[str, Any]) -> None:
        self._pipe = pipe
        self._printer = _Printer(pipe)
        self._imports: list[str] = setup["imports"]
        self._max_depth: int = setup["max_depth"]
        # One more than the worker keeps, so that it can tell that there was more.
        self._max_characters: int = setup["max_characters"] + 1
        self._blocks = 0
        self._answered = False
        # As built-ins, tools come back when a variable that hid one is deleted.
        names = vars(builtins) | {name: self._tool(**tool) for name, tool in setup["tools"].items()}
        names |= {"__import__": self._import, "final_answer": self._final_answer, "ToolError": ToolError}
        self._module = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(self._module)["__builtins__"] = names

    def run(self, code: str) -> None:
        sys.stdout = sys.stderr = self._printer
        self._printer.room = self._max_characters
        self._answered = False
        value = error = None
        try:
            if (last := self._evaluate(code)) is not None:
                value = (last if isinstance(last, str) else repr(last))[: self._max_characters]
        except _Answered:
            pass
        except MemoryError:
            raise
        except BaseException as failure:
            error = _describe(failure)[: self._max_characters]
        self._pipe.send("done", value=value, error=error)

    def _evaluate(self, code: str) -> Any:
        self._blocks += 1
        name = f"<block {self._blocks}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        tree = ast.parse(code, name)
        last = None
        if tree.body and isinstance(statement := tree.body[-1], ast.Expr):
            last = compile(ast.Expression(statement.value), name, "eval")
            tree.body.pop()
        exec(compile(tree, name, "exec"), vars(self._module))
        return eval(last, vars(self._module)) if last else None

    def _final_answer(self, answer: Any = None) -> None:
        # Sent at once, so that it stands even if a bare `except` stops the unwinding.
        if not self._answered:
            self._pipe.send("answer", answer=_plain(answer, self._max_depth))
            self._answered = True
        raise _Answered

    def _tool(self, name: str, description: str, parameters: list[str]) -> Callable[..., Any]:
        def call(*values: Any, **arguments: Any) -> Any:
            if self._answered:
                raise _Answered
            if len(values) > len(parameters):
                raise TypeError(f"{name}({', '.join(parameters)}) was given {len(values)} arguments")
            positional = dict(zip(parameters, values, strict=False))
            if twice := sorted(positional.keys() & arguments.keys()):
                raise TypeError(f"{name}() got multiple values for argument {twice[0]!r}")
            self._pipe.send("call", name=name, arguments=_plain(positional | arguments, self._max_depth))
            reply = self._pipe.receive()
            if "error" in reply:
                raise ToolError(reply["error"])
            return reply["value"]

        call.__name__ = call.__qualname__ = name
        call.__doc__ = description
        return call

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        # Only compiled modules pass a list: they import their helpers through their caller's built-ins.
        if not (
            isinstance(fromlist, list)
            or self._is_authorized(name)
            or (fromlist and all(self._is_authorized(f"{name}.{item}") for item in fromlist))
        ):
            raise ImportError(f"{name} is not authorized. You may import: {', '.join(self._imports)}")
        return __import__(name, globals, locals, fromlist, level)

    def _is_authorized(self, module: str) -> bool:
        return any(
            entry in (module, "*") or (entry.endswith(".*") and f"{module}.".startswith(entry[:-1]))
            for entry in (*self._imports, "__future__")
        )


def _plain(value: Any, depth: int) -> Any:
    """The nearest JSON value."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if depth == 0:
        raise ValueError("the value is nested too deeply, or contains itself")
    if isinstance(value, Mapping):
        return {str(_plain(key, depth - 1)): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range) or hasattr(value, "__next__"):
        return [_plain(item, depth - 1) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "reset_index") and not value.index.is_unique:  # as keys, equal labels would merge
        value = value.reset_index()
    for method in ("isoformat", "to_dict", "tolist"):  # dates, pandas, numpy
        if hasattr(value, method):
            return _plain(getattr(value, method)(), depth - 1)
    if hasattr(value, "__dataclass_fields__"):
        return _plain({field: getattr(value, field) for field in value.__dataclass_fields__}, depth)
    if type(value).__module__ in ("builtins", "collections") and hasattr(value, "__len__"):
        return str(value) if isinstance(value, bytes) else _plain(list(value), depth)
    return str(value)


def _describe(error: BaseException) -> str:
    """The error, after the last lines of the model's own code that led to it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith("<block ")]
    places = [f"{frame.filename}, line {frame.lineno}: {(frame.line or '')[:200]}\n" for frame in frames[-5:]]
    if isinstance(error, ToolError):
        return "".join([*places, f"ToolError: {error}"])
    return "".join(places + traceback.format_exception_only(error)).strip()


def main(policy: dict[str, Any]) -> None:
    confine(policy, may_start=False)
    sys.path += policy["packages"]
    pipe = _Pipe(policy["message_bytes"])
    # No code is sent before this, so none runs in a process that has missed its worker's death.
    pipe.send("ready")
    setup = pipe.receive()
    seed_chance(setup["seed"])
    clock = Clock()
    clock.install()
    session = _Session(pipe, setup)
    try:
        while True:
            block = pipe.receive()
            clock.advance_to(block["clock"])
            session.run(block["code"])
    except MemoryError:
        os._exit(policy["out_of_memory_status"])
