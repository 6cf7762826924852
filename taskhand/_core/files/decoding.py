"""Bytes to text, strictly. Nothing is guessed: a file in one legacy code page passes for many others."""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, BinaryIO, Literal, TextIO

from pydantic import AfterValidator

from taskhand.errors import InvalidInputError

_BY_MARK = ("utf-8-sig", "utf-16", "utf-32")
_ESCAPE_CODECS = ("unicode-escape", "raw-unicode-escape", "idna", "punycode", "utf-7")
_BAD_BYTES = "\udcff"
"""No decoder gives this, whereas a file may hold U+FFFD."""
codecs.register_error("taskhand-mark", lambda error: (_BAD_BYTES, error.end))


class NotTextError(InvalidInputError):
    def __init__(self, name: str, fault: str, line: int, excerpt: str) -> None:
        super().__init__(
            f"line {line} of {name} {fault}: {excerpt!r}; save it as UTF-8, or set the option `encoding` "
            "(such as cp1252, cp1250, cp1251, mac_roman, shift_jis or utf-16-le)",
            code="invalid_file",
        )
        self.fault, self.line, self.excerpt = fault, line, excerpt


def check_encoding(name: str) -> str:
    """Raises `ValueError` unless text files are saved in an encoding of this name."""
    with suppress(LookupError, ValueError):
        if not name or ("a".encode(name) and codecs.lookup(name).name not in _ESCAPE_CODECS):
            return name
    raise ValueError(f"{name[:40]!r} is not a text encoding; try utf-8, cp1252, cp1251 or shift_jis")


Encoding = Annotated[str, AfterValidator(check_encoding)]


def usual_name(encoding: str) -> str:
    try:
        return codecs.lookup(check_encoding(encoding)).name
    except ValueError as error:
        raise InvalidInputError(f"encoding: {error}") from None


def codec_of(start: bytes, encoding: str | None) -> str:
    """What the byte order mark says, else the named encoding, else UTF-8."""
    found = json.detect_encoding(start)  # with no mark, it would guess by where a zero byte is
    return found if found in _BY_MARK else encoding or "utf-8"


@contextmanager
def open_text(file: BinaryIO, name: str, encoding: str | None = None) -> Iterator[TextIO]:
    """A stream with its line ends as they are. Reading it inside the block may raise `NotTextError`."""
    codec = codec_of(file.read(4), encoding and usual_name(encoding))
    file.seek(0)
    with io.TextIOWrapper(file, codec, newline="") as text:
        try:
            yield text
        except UnicodeError:
            text.seek(0)
            text.reconfigure(errors="taskhand-mark", newline=None)
            fault = f"is not {codec.removesuffix('-sig').upper()} text"
            raise NotTextError(name, fault, *_locate(text, _BAD_BYTES)) from None


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The whole text, with `\\n` for every line end. Raises `NotTextError`, for a NUL character too."""
    with open_text(io.BytesIO(data), name, encoding) as file:
        text = file.read().replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise NotTextError(name, "has a NUL character", *_locate(io.StringIO(text), "\0"))
    return text


def _locate(text: TextIO, mark: str) -> tuple[int, str]:
    """The number of the first line that has the mark, and the words around it."""
    number = 1
    with suppress(UnicodeError):  # UTF-16 or UTF-32 was named, and there is no byte order mark
        while piece := text.readline(2**16):
            if (at := piece.find(mark)) >= 0:
                return number, piece[max(0, at - 40) : at + 40].strip().replace(mark, "\ufffd")
            number += piece.endswith("\n")
    return 1, ""


def encoded_part(
    input_file: str | None, files: Sequence[object], *, input_is_decoded: bool = False
) -> Literal["input_file", "files"] | None:
    """The input's, if it comes as bytes, or else each file's. Never both, since they may well differ.

    `None` if the job has no use for it, as when a command has decoded the input already.
    """
    if input_file:
        return "input_file"
    return "files" if files and not input_is_decoded else None
