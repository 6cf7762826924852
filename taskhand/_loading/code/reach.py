"""A fingerprint of a function's source, and of all that it uses in the user's own files.

It is read from the syntax, so comments, layout, the file's place and the rest of the file do not count,
and nor does any value that exists only at run time, such as a key from the environment.
"""

import ast
import functools
import importlib.util
import inspect
import symtable
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any

from taskhand._core.jsonio import fingerprint
from taskhand._core.spec import BUILT_IN, VERSION_DIGITS
from taskhand._loading.modules import OUR_PACKAGES

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

_Import = tuple[int, list[str]]
"""How many folders up it starts, and the dotted name from there."""


class Reach:
    """It reads each file once, so make one for each load."""

    def __init__(self) -> None:
        self.file = functools.cache(_File)

    def of(self, code: Any) -> str:
        """Of a function, a class or an instance."""
        code = _defining(code)
        if str(getattr(code, "__module__", "")).partition(".")[0] in OUR_PACKAGES:
            return BUILT_IN
        found = self._search(code)
        return _digest(found.parts or {getattr(code, "__qualname__", "")})

    def of_methods(self, classes: list[type]) -> str | None:
        """`None` if they only declare fields, which their JSON Schemas hold."""
        found = [self._search(each) for each in classes]
        parts = {part for each in found if each.has_functions for part in each.parts}
        return _digest(parts) if parts else None

    def _search(self, code: Any) -> "_Search":
        search = _Search(self)
        with suppress(TypeError, OSError, AttributeError):  # it has no source
            path = Path(inspect.getfile(code))
            if inspect.isclass(code):
                if not _is_installed(path):
                    search.follow(path, code.__qualname__.split(".")[:1])
            elif node := self.file(path).at(code.__code__.co_firstlineno):
                search.pending.append((path, _less_its_spec(node)))
        while search.pending:  # no recursion, since an app's calls may go deeper than Python's stack
            search.add(*search.pending.pop())
        return search


class _File:
    def __init__(self, path: Path) -> None:
        self.body: list[ast.stmt] = []
        with suppress(OSError, SyntaxError, ValueError):
            self.body = ast.parse(path.read_bytes()).body
        self.setters: dict[str, list[ast.stmt]] = {}
        self.imports: dict[str, list[_Import]] = {}
        for statement in self.body:
            for node in _top_level(statement):
                for name, source in imported(node):
                    self.imports.setdefault(name, []).append(source)
                if name := _name_set_by(node):
                    self.setters.setdefault(name, []).append(statement)

    def at(self, line: int) -> ast.AST | None:
        for statement in self.body:
            if line <= (statement.end_lineno or 0):
                lambdas = (n for n in _top_level(statement) if isinstance(n, ast.Lambda) and n.lineno == line)
                return ast.Tuple(found, ast.Load()) if (found := list[ast.expr](lambdas)) else statement
        return None


class _Search:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._seen: set[tuple[Path, str]] = set()
        self.parts: set[str] = set()
        self.has_functions = False
        self.pending: list[tuple[Path, ast.AST]] = []

    def add(self, path: Path, node: ast.AST) -> None:
        self.parts.add(_shape(node))
        names = set(_globals(symtable.symtable(ast.unparse(node), "", "exec")))
        inner = {name: source for each in ast.walk(node) for name, source in imported(each)}
        self.has_functions |= any(isinstance(each, (*_FUNCTIONS, ast.Lambda)) for each in ast.walk(node))
        for first, *rest in _dotted_names(node):
            if first in inner:
                self._enter(path, inner[first], rest)
            if first in names:
                self.follow(path, [first, *rest])

    def follow(self, path: Path, dotted: list[str]) -> None:
        """Add what a name, with its attributes, means in this file."""
        file, (name, *rest) = self._reach.file(path), dotted
        if self._is_new(path, name):
            self.pending += [(path, statement) for statement in file.setters.get(name, ())]
        if self._is_new(path, ".".join(["", *dotted])):
            for source in file.imports.get(name, ()):
                self._enter(path, source, rest)
            for level, parts in file.imports.get("*", ()):
                self._enter(path, (level, parts[:-1]), dotted)

    def _is_new(self, path: Path, name: str) -> bool:
        is_new = (path, name) not in self._seen
        self._seen.add((path, name))
        return is_new

    def _enter(self, path: Path, source: _Import, attributes: list[str]) -> None:
        level, dotted = source[0], source[1] + attributes
        folders = path.parents[level - 1 : level] if level else _folders_with(dotted[0])
        for folder in folders:
            for length in range(len(dotted), -1 if level else 0, -1):
                stem = folder.joinpath(*dotted[:length])
                for module in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                    if module.is_file():
                        file = self._reach.file(module)
                        for name in dotted[length : length + 1] or [*file.setters]:
                            self.follow(module, [name, *dotted[length + 1 :]])
                        return
        self.parts.add(".".join(source[1]))


def _defining(code: Any) -> Any:
    while isinstance(code := inspect.unwrap(code), functools.partial):
        code = code.func
    if inspect.ismethod(code):
        code = code.__self__
    return code if inspect.isroutine(code) or inspect.isclass(code) else type(code)


def _is_installed(path: Path) -> bool:
    return path.is_relative_to(_STANDARD_LIBRARY) or bool({"site-packages", "dist-packages"} & {*path.parts})


def _folders_with(top: str) -> list[Path]:
    """Where this module or package is, if it is the user's. Nothing is imported."""
    try:
        spec = None if top in OUR_PACKAGES else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    places = spec and (spec.submodule_search_locations or (spec.has_location and [str(spec.origin)]))
    return [Path(place).parent for place in places or () if not _is_installed(Path(place))]


def _less_its_spec(node: ast.AST) -> ast.AST:
    """The docstring and a workflow's options are in the spec, so an older version of them needs no code."""
    if not isinstance(node, _FUNCTIONS):
        return node
    node = copy(node)
    if ast.get_docstring(node) is not None:
        node.body = node.body[1:] or [ast.Pass()]
    node.decorator_list = [
        each for each in node.decorator_list if not ast.unparse(each).partition("(")[0].endswith("workflow")
    ]
    return node


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """What runs when the file is imported, less the insides of functions and classes."""
    if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
        return
    yield node
    if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _top_level(child)


def imported(node: ast.AST) -> Iterator[tuple[str, _Import]]:
    """Each name that it binds, if it is an import, and where that comes from."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            parts = alias.name.split(".")
            yield alias.asname or parts[0], (0, parts if alias.asname else parts[:1])
    elif isinstance(node, ast.ImportFrom):
        module = node.module.split(".") if node.module else []
        for alias in node.names:
            yield alias.asname or alias.name, (node.level, [*module, alias.name])


def _name_set_by(node: ast.AST) -> str:
    """`RATES[...] = ...` and `RATES.update(...)` count as setting it."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return node.name
    if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Attribute):
        node = vars(node.value)["func"]
    elif not isinstance(getattr(node, "ctx", None), ast.Store):
        return ""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (
        symbol.get_name()
        for symbol in scope.get_symbols()
        if symbol.is_referenced() and (symbol.is_global() or scope.get_type() != "function")
    )
    for child in scope.get_children():
        yield from _globals(child)


def _dotted_names(node: ast.AST) -> Iterator[list[str]]:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield [node.id, *attributes]
    for child in ast.iter_child_nodes(node):
        yield from _dotted_names(child)


def _shape(value: Any) -> str:
    """As `ast.dump`, less the empty fields that each release of Python adds."""
    if isinstance(value, ast.Constant):
        return ascii(value.value)
    if isinstance(value, ast.AST):
        given = (f"{name}={_shape(field)}" for name, field in ast.iter_fields(value) if field)
        return f"{type(value).__name__}({','.join(given)})"
    return f"[{','.join(map(_shape, value))}]" if isinstance(value, list) else str(value)


def _digest(parts: set[str]) -> str:
    return fingerprint(sorted(parts))[:VERSION_DIGITS]
