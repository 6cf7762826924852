"""A Markdown agent file, read into the keys that `Agent` takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from taskhand._agent import Agent
from taskhand._core.files.textfile import FileError, read_text
from taskhand._core.spelling import did_you_mean
from taskhand._loading.definitions.frontmatter import read_front_matter
from taskhand._loading.source import Source

MAX_BODY_CHARACTERS = 1_000_000
MAX_INCLUDES = 200
MAX_INCLUDE_DEPTH = 16

_INCLUDE = re.compile(r"\{!([^!{}\n]{1,500})!\}")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)")
_HEADING = re.compile(r"#{1,6} (?:(instructions|system[ _]prompt)|step ?: ?([\w.-]+))(?: #+)?", re.IGNORECASE)


@dataclass
class _Section:
    line: int
    lines: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


def read_markdown(source: Source, roots: Sequence[Path]) -> dict[str, Any]:
    """Includes must lie inside one of `roots`. Raises `FileError`."""
    lines = [line.rstrip() for line in read_text(source.path).split("\n")]
    keys, body_start = _front_matter(source, lines)
    includes = _Includes(roots)
    body = (
        (number, expanded)
        for number, line in enumerate(lines[body_start:], body_start + 1)
        for expanded in includes.expand(line, number, (source.path,)).split("\n")
    )
    sections = _sections(source, body)
    for key in ("system_prompt", "instructions"):
        text = sections.pop(key, _Section(1)).text
        if text and isinstance(given := keys.get(key) or "", str):
            keys[key] = f"{given}\n\n{text}".strip()
    _fill_chain(source, keys.get("chain"), sections)
    if not keys and not sections:
        raise FileError(source.path, 1, "the file is empty; write the agent's instructions in it")
    if "name" in keys:
        keys["title"] = keys["name"]
        source.lines["title",] = source.lines.pop(("name",), 1)
    return keys | {"name": source.path.stem}


def _front_matter(source: Source, lines: list[str]) -> tuple[dict[str, Any], int]:
    """The keys, and how many lines come before the body."""
    start = next((index for index, line in enumerate(lines) if line), 0)
    if not re.fullmatch(r"\s*-{3,}", lines[start]):
        _warn_of_stray_keys(source, lines)
        return {}, 0
    # An indented rule belongs to a block of text, unless the opening one is indented as well.
    closing = re.compile(r"\s*-{3,}" if lines[start][0] != "-" else r" ?-{3,}|\.\.\.")
    end = next((index for index in range(start + 1, len(lines)) if closing.fullmatch(lines[index])), None)
    if end is None:
        raise FileError(source.path, start + 1, 'the front matter never ends; close it with a line "---"')
    keys, source.lines = read_front_matter(source.path, lines[start + 1 : end], start + 2)
    return keys, end + 1


def _warn_of_stray_keys(source: Source, lines: list[str]) -> None:
    names = {key.name for key in fields(Agent)}
    rules = [index for index, line in enumerate(lines) if line.strip() == "---"]
    for number, line in enumerate(lines[: rules[:2][-1]] if rules else (), 1):
        name, colon, _ = line.partition(":")
        if colon and name in names:
            source.warn(number, f'"{name}" is read as instructions; front matter needs "---" on line 1')
            return


@dataclass
class _Includes:
    roots: Sequence[Path]
    count: int = 0
    characters: int = 0

    def expand(self, line: str, number: int, trail: tuple[Path, ...]) -> str:
        """`trail` holds the files that led here; the line is in the last of them."""
        self.characters += len(line) + 1
        if self.characters > MAX_BODY_CHARACTERS:
            reason = f"with its includes, the prompt is longer than {MAX_BODY_CHARACTERS:,} characters"
            raise FileError(trail[-1], number, reason)
        return _INCLUDE.sub(lambda found: self._include(found[1].strip(), number, trail), line)

    def _include(self, name: str, number: int, trail: tuple[Path, ...]) -> str:
        def refusal(reason: str) -> FileError:
            return FileError(trail[-1], number, f'cannot include "{name}": {reason}')

        folder = trail[-1].parent
        path = (folder / name.replace("\\", "/")).resolve()
        self.count += 1
        if not any(path.is_relative_to(root) for root in self.roots):
            raise refusal("it is outside the config folder")
        if not path.is_file():
            near = did_you_mean(name, [sibling.name for sibling in folder.iterdir()])
            raise refusal(f"there is no such file.{near}")
        if path in trail:
            raise refusal(f"it includes itself ({' > '.join(file.name for file in (*trail, path))})")
        if self.count > MAX_INCLUDES or len(trail) > MAX_INCLUDE_DEPTH:
            raise refusal(f"an agent may have {MAX_INCLUDES} includes, nested {MAX_INCLUDE_DEPTH} deep")
        lines = enumerate(read_text(path).rstrip().split("\n"), 1)
        return "\n".join(self.expand(line.rstrip(), at, (*trail, path)) for at, line in lines).lstrip("\n")


def _sections(source: Source, body: Iterator[tuple[int, str]]) -> dict[str, _Section]:
    """Text before the first heading counts as instructions."""
    current = _Section(1)
    sections = {"instructions": current}
    fence = ""
    for number, line in body:
        if marker := _FENCE.match(line):
            if not fence and "`" not in marker[2]:
                fence = marker[1]
            elif fence and marker[1].startswith(fence) and not marker[2]:
                fence = ""
        heading = (
            None if fence or line.startswith(("    ", "\t")) else _HEADING.fullmatch(" ".join(line.split()))
        )
        if heading is None:
            current.lines.append(line)
            continue
        name = f"step:{heading[2].lower()}" if heading[2] else heading[1].lower().replace(" ", "_")
        if heading[2] and name in sections:
            source.error(number, f'the section "{name}" is already on line {sections[name].line}')
        current = sections.setdefault(name, _Section(number))
    return sections


def _fill_chain(source: Source, chain: Any, sections: dict[str, _Section]) -> None:
    used = set()
    for index, step in enumerate(chain if isinstance(chain, list) else ()):
        if not isinstance(step, dict) or step.get("id") is None or step.get("prompt"):
            continue
        given = "".join(str(step.get("prompt_section") or step["id"]).lower().split())
        name = f"step:{given.removeprefix('step:')}"
        if name not in sections:
            message = f'step "{step["id"]}" has no section "## {name}".{did_you_mean(name, sections)}'
            source.error(("chain", index, "prompt_section"), message)
        used.add(name)
        step["prompt"] = sections.get(name, _Section(1)).text
    for name, section in sections.items():
        if name not in used and not source.errors:
            source.warn(section.line, f'the section "{name}" is ignored, since no step of `chain` uses it')
