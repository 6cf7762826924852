"""A page of a list, bounded by its items and by their bytes."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._store.db import scope
from taskhand._store.db.tables.columns import records

T = TypeVar("T")

MAX_BYTES = 2 * 1024 * 1024
"""A page ends with the item that takes it past this."""


class Page(NamedTuple, Generic[T]):
    items: list[T]
    more: bool


def take(items: Iterable[T], limit: int, *, more: bool = False) -> Page[T]:
    """Of JSON values that are made as they are asked for. `more` says that others follow them."""
    taken: list[T] = []
    size = 0
    for item in items:
        if len(taken) == limit or size >= MAX_BYTES:
            return Page(taken, more=True)
        taken.append(item)
        size += len(jsonio.dump_bytes(item))
    return Page(taken, more)


def read(
    connection: sa.Connection, row: type[T], query: sa.Select[Any], limit: int, *large: sa.ColumnElement[Any]
) -> Page[T]:
    """The first rows of an ordered query of one table. `large` are those of its values that may be.

    They are measured in the database, so what is left off is never loaded.
    """
    query = query.where(*scope.only(*query.columns_clause_froms))
    sizes = [_byte_length(connection, value) for value in large]
    fitting = connection.scalar(_count_fitting(query, limit, reduce(operator.add, sizes))) if sizes else None
    # Rows may come between the two statements, so only the second can say that there are no more.
    rows = records(row, connection.execute(query.limit(fitting or limit + 1)))
    return Page(rows[:limit], more=bool(rows and fitting) or len(rows) > limit)


def _count_fitting(query: sa.Select[Any], limit: int, row_size: sa.ColumnElement[int]) -> sa.Select[Any]:
    """It gives nothing if all rows fit. Only keys are sorted, and measuring stops where the page does."""
    [table] = query.columns_clause_froms
    keys = query.with_only_columns(*table.primary_key).limit(limit + 1).subquery()
    same_row = (column == keys.c[column.name] for column in table.primary_key)
    size = sa.select(row_size).select_from(table).where(*same_row).correlate(keys)
    sizes = sa.select(size.scalar_subquery().label("size")).select_from(keys).subquery()
    earlier = sa.select(
        sa.func.count().over(rows=(None, -1)).label("number"),
        sa.func.sum(sizes.c.size).over(rows=(None, -1)).label("size"),
    ).subquery()
    is_full = (earlier.c.number >= limit) | (earlier.c.size >= MAX_BYTES)
    return sa.select(earlier.c.number).where(is_full).limit(1)


def _byte_length(connection: sa.Connection, value: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Of a text or a document; 0 for null."""
    if connection.dialect.name == "sqlite":
        return sa.func.coalesce(sa.func.length(sa.cast(value, sa.LargeBinary)), 0)
    return sa.func.coalesce(sa.func.octet_length(sa.cast(value, sa.Text)), 0)
