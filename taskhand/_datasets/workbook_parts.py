"""An xlsx file as a zip of XML parts, each parsed as a stream and within limits."""

import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias
from xml.parsers import expat

from taskhand._datasets import limits
from taskhand._datasets.source import quoted, unreadable
from taskhand.errors import TooLargeError

Attributes: TypeAlias = dict[str, str]

_BLOCK_BYTES = 2**16
_MAX_INDEX_BYTES = 2**25
"""For each part that is read whole: the lists of sheets, links and styles."""
_SMALL_BYTES = 2**24
DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, EOFError, LookupError, ValueError, RuntimeError)


def damaged() -> Exception:
    return unreadable("the file is not an xlsx workbook, or it is damaged; save it again as xlsx or CSV")


@lru_cache(maxsize=256)
def local_name(tag: str) -> str:
    return tag.rpartition(":")[2]


class Parts:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        # zipfile never unpacks more than a part declares, so these sizes can be trusted.
        unpacked = sum(part.file_size for part in archive.infolist())
        allowance = min(limits.MAX_UNPACKED_BYTES, max(_SMALL_BYTES, size * limits.MAX_UNPACK_RATIO))
        if unpacked > allowance:
            raise TooLargeError(
                f"the workbook unpacks to {unpacked:,} bytes; the limit is {limits.MAX_UNPACKED_BYTES:,}, "
                f"or {limits.MAX_UNPACK_RATIO} times its size. Split it, or save it as CSV"
            )
        self._archive = archive
        self._names = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._names

    def parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None] | None = None,
        text: list[str] | None = None,
    ) -> Iterator[None]:
        """Feed a part to the handlers, and its characters to `text`, pausing after each block."""

        def refuse_entities(*_: Any) -> None:
            raise damaged()

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = refuse_entities
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = None if text is None else text.append
        with self._archive.open(self._names[part.lower()]) as file:
            while block := file.read(_BLOCK_BYTES):
                parser.Parse(block)
                pending = file.tell() - parser.CurrentByteIndex
                if max(pending, sum(map(len, text or ()))) > limits.MAX_ROW_CHARACTERS:
                    raise TooLargeError(f"a cell is longer than {limits.MAX_ROW_CHARACTERS:,} characters")
                yield
        parser.Parse(b"", True)
        yield

    def elements(self, part: str) -> Iterator[tuple[str, Attributes]]:
        if self._archive.getinfo(self._names[part.lower()]).file_size > _MAX_INDEX_BYTES:
            raise TooLargeError(f"the workbook's {quoted(part)} is too large; save the sheet as CSV")
        found: list[tuple[str, Attributes]] = []
        for _ in self.parse(part, lambda tag, attributes: found.append((local_name(tag), attributes))):
            yield from found
            found.clear()

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that this one refers to, by id."""
        folder, name = posixpath.split(part)
        return {
            link["Id"]: (
                posixpath.basename(link["Type"]),
                posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/"),
            )
            for tag, link in self.elements(posixpath.join(folder, "_rels", f"{name}.rels"))
            if tag == "Relationship"
        }
