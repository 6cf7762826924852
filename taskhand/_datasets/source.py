"""What the readers of all formats share: the rows they give, and how they name columns and faults."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand.errors import InvalidInputError

Line: TypeAlias = tuple[int, list[Any]]
"""A row of a table that is not empty: its number and its cells."""
Record: TypeAlias = tuple[int, JsonObject, str | None]
"""A row's number, its cells by column name, and what is wrong with it, if anything."""

_NAMES_SHOWN = 30
_QUOTED_CHARACTERS = 60


@dataclass(frozen=True)
class Source:
    columns: list[str]
    """Grows as `records` meets columns that the first rows lack."""
    records: Iterator[Record]
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    has_bare_values: bool = False
    """Whether rows are JSON strings rather than objects."""


def name_key(name: Any) -> str:
    """What `Order ID`, `order_id` and `orderId` have in common."""
    text = unicodedata.normalize("NFKC", str(name)[:200]).casefold()
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", text)


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def quoted(value: Any) -> str:
    """A user's value, short enough for a message."""
    text = jsonio.as_text(value)
    return jsonio.dumps(text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "...")


def listed(names: Iterable[Any]) -> str:
    shown = [quoted(name) for name in islice(names, _NAMES_SHOWN + 1)]
    return ", ".join(shown[:_NAMES_SHOWN]) + (", ..." if len(shown) > _NAMES_SHOWN else "")


def unreadable(message: str) -> InvalidInputError:
    return InvalidInputError(message, code="invalid_file")
