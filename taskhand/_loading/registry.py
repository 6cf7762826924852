"""The tools and actions of a folder: `tools/*.py` and `tools/**/tool.json`, over the built-in tools."""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveFloat, PositiveInt, TypeAdapter

from taskhand._core.files.textfile import FileError, read_text, shown
from taskhand._core.jsonio import clean
from taskhand._core.spelling import did_you_mean
from taskhand._core.validation import check_schema
from taskhand._loading.modules import files_in, import_file, import_object
from taskhand._loading.project import Scorer
from taskhand._loading.source import Problem, Source
from taskhand._scorer import is_scorer
from taskhand._tools import Kind, Tool, as_tool, canonical_name, declared_name, kind_of, tool
from taskhand.errors import ConfigError


class _ToolFile(BaseModel):
    name: str | None = None
    id: str | None = None
    description: str | None = None
    kind: Literal["python"] = "python"
    module: str
    function: str
    input_schema: dict[str, Any] | None = None
    idempotent: bool | None = None
    approval: bool | None = None
    approval_timeout_seconds: PositiveFloat | None = None
    max_concurrency: PositiveInt | None = None
    calls_per_minute: PositiveInt | None = None
    timeout_seconds: PositiveFloat | None = None


@dataclass
class Registry:
    """The tools, or the actions, that agents can name."""

    kind: Kind
    entries: dict[str, Tool] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    _files: dict[str, Path] = field(default_factory=dict)
    _origins: dict[str, tuple[str, str]] = field(default_factory=dict)

    def add(self, source: Source, name: str, origin: tuple[str, str], build: Callable[[], Tool]) -> None:
        """`origin` is the function's module and name: a tool.json may describe a decorated function anew.

        The name is taken even if `build` raises, so a built-in tool never stands in for a broken one.
        """
        self.entries.pop(name, None)
        if name in self._files and (
            self._origins[name] != origin or self._files[name].suffix == source.path.suffix
        ):
            raise ConfigError(f'{self.kind} "{name}" is already defined in {shown(self._files[name])}')
        self._files.setdefault(name, source.path)
        self._origins.setdefault(name, origin)
        self.entries[name] = build()

    def find(self, given: str) -> Tool:
        name = canonical_name(given)
        name = name if name in self._files else self.aliases.get(name, name)
        if name in self.entries:
            return self.entries[name]
        if name in self._files:
            raise ConfigError(f'{self.kind} "{given}" did not load; see {shown(self._files[name])}')
        raise ConfigError(f'unknown {self.kind} "{given}".{did_you_mean(name, self.entries)}')


def load_tools(
    folder: Path, builtins: Mapping[str, Tool], problems: list[Problem], scorers: dict[str, Scorer]
) -> dict[Kind, Registry]:
    """The same files hold the scorers, which are added to `scorers`."""
    registries: dict[Kind, Registry] = {
        "tool": Registry("tool", dict(builtins)),
        "action": Registry("action"),
    }
    seen: set[int] = set()
    for path in files_in(folder, "*.py"):
        with Source(path, problems).catching():
            for value in list(vars(import_file(path)).values()):
                if (kind := kind_of(value)) and id(value) not in seen:
                    seen.add(id(value))
                    _add_function(registries[kind], value, path, problems)
                elif is_scorer(value):
                    _add_scorer(scorers, value, path)
    for path in files_in(folder, "**/tool.json"):
        source = Source(path, problems)
        with source.catching():
            _add_tool_file(registries["tool"], source, builtins)
    return registries


def _add_scorer(scorers: dict[str, Scorer], function: Any, found_in: Path) -> None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    file = Path(code.co_filename) if code and Path(code.co_filename).is_file() else found_in
    found = Scorer(function, hashlib.sha256(file.read_bytes()).hexdigest())
    if scorers.setdefault(function.__name__, found).function is not function:
        raise ConfigError(f'there is already a scorer "{function.__name__}"')


def _add_function(registry: Registry, function: Any, path: Path, problems: list[Problem]) -> None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    source = (
        Source(Path(code.co_filename), problems, {(): code.co_firstlineno})
        if code
        else Source(path, problems)
    )
    with source.catching():
        origin = (function.__module__, function.__name__)
        registry.add(source, declared_name(function), origin, lambda: as_tool(function))


def _add_tool_file(registry: Registry, source: Source, builtins: Mapping[str, Tool]) -> None:
    keys = source.known_keys(_read_json(source), _ToolFile.model_fields)
    file = source.validate(TypeAdapter(_ToolFile), keys)
    if file is None or source.errors:
        return
    name = canonical_name(file.name or file.id or file.function)
    if file.id:
        registry.aliases[canonical_name(file.id)] = name
    options = file.model_dump(exclude_none=True, exclude={"id", "kind", "module", "function", "input_schema"})
    options["name"] = name

    def build() -> Tool:
        if file.module.startswith("quick_agent."):
            return _packaged(file, name, builtins)
        function = import_object(f"{file.module}:{file.function}")
        if not callable(function):
            raise ConfigError(f'"{file.function}" is not a function')
        built = as_tool(tool(function, **options))
        if file.input_schema is None:
            return built
        check_schema(file.input_schema)
        return replace(built, spec=built.spec.model_copy(update={"parameters": file.input_schema}))

    source.lines[()] = source.lines.get(("module",), 1)
    registry.add(source, name, (file.module, file.function), build)


def _packaged(file: _ToolFile, name: str, builtins: Mapping[str, Tool]) -> Tool:
    """A file copied from Quick Agent names that package's code; the built-in tool does the same work."""
    family = file.module.removeprefix("quick_agent.tools.").partition(".")[0]
    for candidate in (f"{family}_{file.function}", name):
        if builtin := builtins.get(candidate):
            given = file.model_dump(exclude_none=True, include={"description", "timeout_seconds"})
            if file.approval:
                given["approval"] = True
                builtin = replace(builtin, needs_approval=lambda _: True)
            limits = file.model_dump(include={"max_concurrency", "calls_per_minute"})
            return replace(builtin, spec=builtin.spec.model_copy(update=given | {"name": name}), **limits)
    raise ConfigError(f'no built-in tool stands for "{file.module}:{file.function}"')


def _read_json(source: Source) -> dict[str, Any]:
    """The file's keys, with those of `impl` at the top, where older files have them."""
    text = read_text(source.path)
    try:
        keys = clean(json.loads(text))
    except json.JSONDecodeError as error:
        hint = "; JSON takes straight double quotes, no comments and no comma after the last item"
        raise FileError(source.path, error.lineno, f"not valid JSON: {error.msg}{hint}") from None
    except (RecursionError, ValueError):
        raise FileError(source.path, 1, "a value is too long or nested too deeply") from None
    if not isinstance(keys, dict) or not isinstance(keys.get("impl", {}), dict):
        raise FileError(source.path, 1, 'expected {"name": ..., "impl": {"module": ..., "function": ...}}')
    for number, line in enumerate(text.split("\n"), 1):
        for key in re.findall(r'"(\w+)"\s*:', line):
            source.lines.setdefault((key,), number)
    implementation: dict[str, Any] = keys.pop("impl", {})
    return keys | implementation
