"""A row is a dataclass, and its table follows from the annotations."""

import sys
from collections.abc import Collection
from dataclasses import fields
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._store.db import scope
from taskhand.errors import NotFoundError

R = TypeVar("R")

metadata = sa.MetaData()

Id = Annotated[str, sa.Text().with_variant(sa.Text(collation="C"), "postgresql")]
"""Compared byte by byte: faster than a locale, and time-ordered ids sort by time."""

_SCALARS = {str: sa.Text(), int: sa.BigInteger(), float: sa.Double(), bool: sa.Boolean()}
DOCUMENT = sa.JSON(none_as_null=True)
"""For any other type. JSON and not JSONB, which would reorder a schema's fields."""


def table(name: str, row: Any, key: str, *indexes: sa.Index) -> sa.Table:
    """`key` names the columns of the primary key, with spaces between."""
    columns = (_column(field.name, field.type, field.name in key.split()) for field in fields(row))
    return sa.Table(name, metadata, *columns, *indexes)


def _column(name: str, annotation: Any, is_key: bool) -> sa.Column[Any]:
    kind, *others = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    if get_origin(kind) is Annotated:
        stored = get_args(kind)[1]
    else:
        stored = _SCALARS.get(str if get_origin(kind) is Literal else kind, DOCUMENT)
    nullable = NoneType in others or isinstance(getattr(stored, "impl", stored), sa.JSON)
    return sa.Column(name, stored, primary_key=is_key, nullable=nullable)


def names_of(row: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(row))


def as_rows(result: sa.Result[Any]) -> list[dict[str, Any]]:
    # Python matches interned keywords by address, and others letter by letter.
    names = [sys.intern(str(name)) for name in result.keys()]  # noqa: SIM118
    return [dict(zip(names, values, strict=True)) for values in result]


def records(row: type[R], result: sa.Result[Any]) -> list[R]:
    """Those that are in `scope`."""
    tenant = scope.TENANT.get()
    return [row(**one) for one in as_rows(result) if tenant is None or one.get("tenant") in (tenant, None)]


def first_record(row: type[R], result: sa.Result[Any]) -> R | None:
    return next(iter(records(row, result)), None)


def one_record(row: type[R], result: sa.Result[Any], noun: str, id: str) -> R:
    if (found := first_record(row, result)) is None:
        raise unknown(noun, id)
    return found


def unknown(noun: str, id: str) -> NotFoundError:
    return NotFoundError(f'There is no {noun} "{tenancy.plain(id)}".', code=f"unknown_{noun}")


def filters(table: sa.FromClause, **wanted: str | Collection[str] | None) -> list[sa.ColumnElement[bool]]:
    """A caller's filters, by column: one value, any of several, or `None` for no filter."""
    return [
        table.c[name] == value if isinstance(value, str) else table.c[name].in_(value)
        for name, value in wanted.items()
        if value is not None
    ]


def partial_index(name: str, *columns: str | sa.TextClause, where: str, unique: bool = False) -> sa.Index:
    """A query uses it only if it repeats `where` as literal text."""
    condition = sa.text(where)
    return sa.Index(name, *columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
