"""Where a definition was written, so that each of its faults is reported on the right line."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from taskhand._core.files.textfile import FileError, KeyPath, line_of, shown
from taskhand._core.spelling import did_you_mean
from taskhand._core.validation import describe
from taskhand.errors import TaskhandError

T = TypeVar("T")

MAX_MESSAGE_CHARACTERS = 500

_GUARDS = {"approval", "allowed_agents", "base_url", "budget_usd", "safe_dir"}
"""Were a misspelling of one ignored, a tool would run unasked, say, or a prompt go to another server."""


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    message: str
    is_warning: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'warning: ' if self.is_warning else ''}{self.message}"


@dataclass
class Source:
    path: Path
    problems: list[Problem]
    """Shared by the whole folder."""
    lines: dict[KeyPath, int] = field(default_factory=dict)
    errors: int = 0

    def error(self, at: KeyPath | int, message: str) -> None:
        self.errors += 1
        self.problems.append(self._problem(at, message, is_warning=False))

    def warn(self, at: KeyPath | int, message: str) -> None:
        self.problems.append(self._problem(at, message, is_warning=True))

    @contextmanager
    def catching(self, *key: str | int) -> Iterator[None]:
        """Report whatever the block raises as a fault of this key, and go on after the block."""
        try:
            yield
        except FileError as error:
            self.errors += 1
            Source(error.path, self.problems).error(error.line, error.reason)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # users' code runs in these blocks, and may even call sys.exit()
            self.error(key, f"{_label(key)}{explain(error)}")

    def known_keys(self, block: Mapping[str, Any], known: Collection[str], *at: str | int) -> dict[str, Any]:
        """The block without its blank values, and without its unknown keys, which are reported."""
        for key in (key for key in block if key not in known):
            hint = did_you_mean(str(key), known)
            if _GUARDS.intersection(get_close_matches(str(key)[:200].lower(), known, n=1, cutoff=0.8)):
                self.error((*at, key), f'unknown key "{key}".{hint}')
            else:
                self.warn((*at, key), f'unknown key "{key}" is ignored.{hint}')
        return {key: value for key, value in block.items() if key in known and value is not None}

    def validate(self, adapter: TypeAdapter[T], value: Any, *at: str | int) -> T | None:
        """The validated value, or `None` once each of its faults is reported."""
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            for fault in error.errors():
                key = (*at, *fault["loc"])
                self.error(key, f"{_label(key)}{_reason(fault)}")
            return None

    def _problem(self, at: KeyPath | int, message: str, *, is_warning: bool) -> Problem:
        line = at if isinstance(at, int) else line_of(self.lines, at)
        one_line = " ".join(message.split())[:MAX_MESSAGE_CHARACTERS]
        return Problem(shown(self.path), line, one_line, is_warning)


def explain(error: BaseException) -> str:
    if isinstance(error, TaskhandError):
        return error.message
    if isinstance(error, ValidationError):
        return describe(error)
    if isinstance(error, SystemExit):
        return "the code calls sys.exit() while it loads"
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"


def _label(key: KeyPath) -> str:
    names = [part for part in key if isinstance(part, str)]
    return f"{'.'.join(names)}: " if names else ""


def _reason(fault: ErrorDetails) -> str:
    if fault["type"] == "missing":
        return "this is required"
    if fault["type"] in ("dict_type", "model_type", "mapping_type"):
        return "should be a block of keys and values"
    if fault["type"] in ("is_instance_of", "sequence_str", "tuple_type", "list_type"):
        return "should be a list"
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] == "string_type" and isinstance(fault["input"], dict | list):
        return 'should be text; put it in quotes if it has ": " in it or starts with a bracket'
    if fault["type"] == "literal_error" and isinstance(fault["input"], str):
        return f"{reason}.{did_you_mean(fault['input'].lower(), reason.split(chr(39))[1::2])}"
    return reason
