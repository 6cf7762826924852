"""Shortening a long input, or cutting it into chunks. A token is reckoned as four bytes of UTF-8."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from taskhand._core import jsonio
from taskhand._core.spec import Chunking, Sampling

BYTES_PER_TOKEN = 4

_GAP = "\n[...]\n"
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n|\r[^\S\r]*+\r")
_SPACE = re.compile(rb"\s")


def sample(input: Any, sampling: Sampling) -> Any:
    """The input with only the head, middle and tail of its text, if that is over the limit."""
    text, with_text = _text_of(input)
    data, size = text.encode(), sampling.max_chunk_tokens * BYTES_PER_TOKEN
    if len(data) <= size:
        return input
    room = max(size - 2 * len(_GAP), size // 2)
    head, middle, tail = (int(room * (ratio / sum(sampling.ratios))) for ratio in sampling.ratios)
    centre = min(max((len(data) - middle) // 2, head), len(data) - tail - middle)
    parts = (data[:head], data[centre : centre + middle], data[len(data) - tail :])
    return with_text(_GAP.join(part.decode(errors="ignore") for part in parts if part))


def split(input: Any, chunking: Chunking) -> Iterator[Any]:
    """An input for each chunk, in order. Only white space is left out."""
    text, with_text = _text_of(input)
    size = chunking.max_chunk_tokens * BYTES_PER_TOKEN
    overlap = int(size * (chunking.overlap_percent or 0) / 100)
    if chunking.overlap_token is not None:
        overlap = chunking.overlap_token * BYTES_PER_TOKEN
    for part in _BLANK_LINE.split(text) if chunking.mode == "map_paragraphs" else [text]:
        for window in _windows(part.strip().encode(), size, overlap):
            if chunk := window.decode().strip():
                yield with_text(chunk)


def _text_of(input: Any) -> tuple[str, Callable[[str], Any]]:
    """The text to work on, and the way to put another in its place.

    That is the text field that makes up most of an object, and otherwise the whole input.
    """
    whole = jsonio.as_text(input)
    for name, value in input.items() if isinstance(input, dict) else ():
        if isinstance(value, str) and 2 * len(jsonio.dumps(value)) > len(whole):
            return value, lambda text: input | {name: text}  # noqa: B023
    return whole, str


def _windows(data: bytes, size: int, overlap: int) -> Iterator[bytes]:
    start = 0
    while len(data) - start > size:
        end = _end_before(data, start + size, earliest=start + max(size // 2, overlap + 1))
        yield data[start:end]
        start = _start_after(data, max(end - overlap, start + 1), latest=end)
    yield data[start:]


def _end_before(data: bytes, end: int, *, earliest: int) -> int:
    """At a paragraph's end, a line's or a word's if there is one near, else at a character's."""
    for separator in (b"\n\n", b"\n", b" "):
        if (found := data.rfind(separator, earliest, end + len(separator))) >= 0:
            return found
    while _is_inside_character(data[end]):
        end -= 1
    return end


def _start_after(data: bytes, start: int, *, latest: int) -> int:
    if space := _SPACE.search(data, start - 1, latest):
        return space.end()
    while _is_inside_character(data[start]):
        start += 1
    return start


def _is_inside_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80
