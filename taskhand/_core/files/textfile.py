"""Reading the files that people edit, with faults reported as `file:line: message`."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeAlias

from taskhand._core.files.decoding import NotTextError, decode
from taskhand.errors import ConfigError

MAX_FILE_BYTES = 1_000_000

KeyPath: TypeAlias = tuple[str | int, ...]
"""Where a value is in a document, such as `("chain", 0, "id")`."""

_TOML_KEY = re.compile(r"""\s*(\[*)((?:[\w\s.-]|"[^"]*"|'[^']*')+)[\]=]""")


class FileError(ConfigError):
    def __init__(self, path: Path, line: int, reason: str) -> None:
        super().__init__(f"{shown(path)}:{line}: {reason}")
        self.path = path
        self.line = line
        self.reason = reason


def shown(path: Path) -> str:
    """A path as messages give it: from the current folder, if it is inside that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise FileError(path, 1, f"the file is larger than {MAX_FILE_BYTES:,} bytes")
        return decode(content, path.name)
    except OSError as error:
        raise FileError(path, 1, f"cannot read the file: {error.strerror}") from error
    except NotTextError as error:  # its message quotes the line, which here may hold a secret
        raise FileError(path, error.line, f"this {error.fault}; save the file as UTF-8") from None


def read_toml(path: Path) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """A TOML file's values and the line of each key; both are empty if there is no such file."""
    if not path.exists():
        return {}, {}
    text = read_text(path)
    try:
        return tomllib.loads(text), _toml_lines(text)
    except RecursionError:
        raise FileError(path, 1, "a value is nested too deeply") from None
    except ValueError as error:
        reason, _, place = str(error).partition(" (at ")
        number = re.search(r"line (\d+)", place)
        line = int(number[1]) if number else text.rstrip().count("\n") + 1
        hint = '; text goes in straight quotes, as in name = "text"' if reason == "Invalid value" else ""
        if text.split("\n")[line - 1].startswith("```"):
            hint = "; remove the code fence"
        if "\xa0" in text.split("\n")[line - 1]:
            hint = "; the line has a non-breaking space, so retype its spaces"
        raise FileError(path, line, f"not valid TOML: {reason}{hint}") from None


def line_of(lines: dict[KeyPath, int], key: KeyPath) -> int:
    """The line of a key, or of the nearest one that encloses it."""
    return next((lines[key[:end]] for end in range(len(key), -1, -1) if key[:end] in lines), 1)


def _toml_lines(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        if found := _TOML_KEY.match(line.strip()):
            key: KeyPath = tuple(
                part.strip("\"'") for part in re.findall(r"""[\w-]+|".*?"|'.*?'""", found[2])
            )
            if found[1]:
                table, key = key, ()
            for end in range(1, len(table + key) + 1):
                lines.setdefault((table + key)[:end], number)
    return lines
