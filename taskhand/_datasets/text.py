"""A file's bytes as text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from taskhand._datasets.source import unreadable

_BLOCK_BYTES = 2**16
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_FIX = "save it as UTF-8, or set the option `encoding` (such as cp1252, cp1251 or shift_jis)"


def open_text(path: Path, encoding: str | None) -> TextIO:
    """The file with its line ends as they are. Read it under `decoding`."""
    encoding = encoding or _encoding_of(path)
    return path.open(
        encoding="utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding, newline=""
    )


@contextmanager
def decoding() -> Iterator[None]:
    """Bytes that do not decode are an error that shows where they are. They are never replaced."""
    try:
        yield
    except UnicodeError as error:
        where = ""
        if isinstance(error, UnicodeDecodeError):
            where = f" after {error.object[max(0, error.start - 30) : error.start].decode('latin-1')!a}"
        raise unreadable(f"the text{where} is not in the encoding that the file is read in; {_FIX}") from None


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
        if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
            return marked
        wide = b"\0" in start[:2]
        file.seek(0)
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        sample = next((block for block in blocks if wide or not block.isascii()), b"")
    try:
        if not wide:
            codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < _BLOCK_BYTES)
            return "utf-8"
    except UnicodeDecodeError:
        pass
    from charset_normalizer import from_bytes

    # Among all code pages a guess on a few accents is often wrong, and would change the text unseen.
    known = ["utf_16_le", "utf_16_be"] if wide else ["cp1252"]
    guess = from_bytes(sample, cp_isolation=known, threshold=0.5, preemptive_behaviour=False).best()
    if guess is None:
        raise unreadable(f"the file is not text in UTF-8, UTF-16 or Windows-1252; {_FIX}")
    return guess.encoding
