"""A stored file's name and media type."""

import mimetypes
import re
import unicodedata

from taskhand._core import jsonio
from taskhand._core.files import decoding

PDF = "application/pdf"
BINARY = "application/octet-stream"
MAX_NAME_BYTES = 200
START_BYTES = 1024
"""How much of a file shows what it is."""

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb"(\xef\xbb\xbf)?\s*%PDF-",
}
PICTURES = _SIGNATURES.keys() - {PDF}
"""Those that models take."""

_TYPE = re.compile(r"([\w.+-]{1,100}/[\w.+-]{1,100})(?:.*;\s*charset=\"?([\w-]{1,40}))?", re.ASCII)
# What HTTP clients say of any bytes.
_SAYS_NOTHING = (BINARY, "application/x-www-form-urlencoded")
# Python's table without the machine's, so that every process gives the same answer.
_BY_SUFFIX = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def clean_name(name: str | None) -> str:
    """One that can be shown, and saved in a folder: no path and no control character."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", jsonio.clean_text(name or "")))[-1]
    shown = "".join(char for char in last if unicodedata.category(char) not in ("Cc", "Cf")).strip()
    return shown.encode()[-MAX_NAME_BYTES:].decode(errors="ignore") if shown.strip(".") else "file"


def recognised(start: bytes) -> str | None:
    """The type of a picture or a PDF, whatever it is called."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)), None)


def suffix(picture: bytes) -> str:
    return (recognised(picture[:START_BYTES]) or "/bin").partition("/")[2]


def media_type(start: bytes, name: str, declared: str | None) -> str:
    if known := recognised(start):
        return known
    if (said := _TYPE.match((declared or "").strip().lower())) and said[1] not in _SAYS_NOTHING:
        return f"{said[1]}; charset={said[2]}" if said[2] else said[1]
    return _BY_SUFFIX.get(f".{name.rpartition('.')[2].lower()}", BINARY)


def charset(media_type: str) -> str | None:
    return media_type.partition("; charset=")[2] or None


def with_charset(name: str, encoding: str | None) -> str | None:
    """The type to declare for a file whose encoding has been named."""
    if not encoding:
        return None
    kind = media_type(b"", name, None)
    return f"{'text/plain' if kind == BINARY else kind}; charset={decoding.usual_name(encoding)}"
