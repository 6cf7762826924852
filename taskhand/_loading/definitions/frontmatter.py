"""A Markdown file's front matter: YAML read into JSON values, with the line of each."""

import re
from pathlib import Path
from typing import Any

import yaml

from taskhand._core.files.textfile import FileError, KeyPath
from taskhand._core.jsonio import clean_text

MAX_CHARACTERS = 100_000
MAX_DEPTH = 32
MAX_VALUES = 20_000

_TAG = "tag:yaml.org,2002:"
# Fewer than YAML 1.1 has, so that `no`, `12:30`, `007` and dates stay the text that was typed.
_SCALARS: dict[str, tuple[str, Any]] = {
    "null": ("~|null|Null|NULL|", lambda text: None),
    "bool": ("true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    "int": (r"[-+]?(0|[1-9][0-9]{0,17})", int),
    "float": (r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?|[0-9][eE][-+]?[0-9]{1,2})", float),
    "str": ("(?s:.*)", clean_text),
}


class _Loader(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return next(_TAG + name for name, (form, _) in _SCALARS.items() if re.fullmatch(form, value))
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


def read_front_matter(path: Path, lines: list[str], first: int) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """The keys in these lines, which start at line `first` of the file. Raises `FileError`."""
    text = "\n".join(line.replace("\xa0", " ") for line in lines) + "\n"
    if len(text) > MAX_CHARACTERS:
        raise FileError(path, first, f"the front matter is longer than {MAX_CHARACTERS:,} characters")
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, first, error) from None
    except yaml.reader.ReaderError as error:
        line = first + text.count("\n", 0, error.position)
        raise FileError(path, line, "this line has a control character; remove it") from None
    except (ValueError, OverflowError):
        raise FileError(path, first, "a quoted value has an escape that is no character") from None
    except RecursionError:
        raise FileError(path, first, f"values are nested more than {MAX_DEPTH} levels deep") from None
    if root is None:
        return {}, {}
    if not isinstance(root, yaml.MappingNode):
        raise FileError(path, first, 'the front matter should be "key: value" lines, with a space after ":"')
    reader = _Reader(path, text, first)
    return reader.value(root, ()), reader.lines


def _syntax_error(path: Path, text: str, first: int, error: yaml.MarkedYAMLError) -> FileError:
    # An unclosed quote or bracket is noticed later than the line where it opens.
    is_unclosed = re.search("quoted|flow|simple key", error.context or "")
    mark = (error.context_mark if is_unclosed else None) or error.problem_mark
    offset = text.count("\n", 0, min(mark.index, len(text) - 1)) if mark else 0
    reason = str(error.problem)
    if "'\\t'" in reason:
        reason = "it has a tab; use spaces"
    elif "mapping values" in reason:
        reason = (
            'check the indentation, the space after each key\'s ":", and that text with ": " is in quotes'
        )
    elif "block" in (error.context or ""):
        reason += "; check the indentation"
    elif error.context:
        reason = f"{error.context}, {reason}"
    return FileError(path, first + offset, f"not valid YAML: {reason}")


class _Reader:
    """Counts as it expands aliases, since a few lines of them can stand for billions of values."""

    def __init__(self, path: Path, text: str, first: int) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._path = path
        self._text = text
        self._first = first
        self._values = 0
        self._characters = 0

    def value(self, node: yaml.Node, key: KeyPath) -> Any:
        self._values += 1
        self._characters += len(node.value)
        if self._values > MAX_VALUES or self._characters > 10 * MAX_CHARACTERS:
            raise self._fault(node, "the front matter is too large once its aliases are expanded")
        if len(key) > MAX_DEPTH:
            raise self._fault(node, f"values are nested more than {MAX_DEPTH} levels deep")
        if key and key not in self.lines:
            self.lines[key] = self._line(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        form, convert = _SCALARS.get(node.tag.removeprefix(_TAG), (None, None))
        if form is None or convert is None or not re.fullmatch(form, node.value):
            raise self._fault(node, 'YAML tags are not supported; put text that starts with "!" in quotes')
        return convert(node.value)

    def _mapping(self, node: yaml.MappingNode, key: KeyPath) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise self._fault(
                    name_node, 'a key should be a name; put text that starts with "{" in quotes'
                )
            name = clean_text(name_node.value)
            self._characters += len(name)
            if name in values:
                raise self._fault(name_node, f'"{name}" is given twice')
            self.lines[(*key, name)] = self._line(name_node)
            values[name] = self.value(value_node, (*key, name))
        merged = values.pop("<<", [])
        for block in merged if isinstance(merged, list) else [merged]:
            if not isinstance(block, dict):
                raise self._fault(node, '"<<" merges only blocks of keys')
            values |= {name: value for name, value in block.items() if name not in values}
        return values

    def _line(self, node: yaml.Node) -> int:
        return self._first + self._text.count("\n", 0, node.start_mark.index)

    def _fault(self, node: yaml.Node, reason: str) -> FileError:
        return FileError(self._path, self._line(node), reason)
