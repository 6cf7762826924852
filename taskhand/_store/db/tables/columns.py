"""What every table is made of."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

# Compared byte by byte: faster than a locale, and time-ordered ids sort by time.
_IDENTIFIER = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class Record(SQLModel, registry=registry()):  # a registry of our own: users' tools may use SQLModel too
    pass


R = TypeVar("R", bound=Record)


def table_of(record: Any) -> sa.Table:
    return Record.metadata.tables[str(record.__tablename__)]


def as_record(record: type[R], columns: Mapping[Any, Any]) -> R:
    """A row with the attributes of its table's class, at a small fraction of the cost of an instance."""
    return cast(R, SimpleNamespace(**columns))


def records(record: type[R], result: sa.Result[*tuple[Any, ...]]) -> list[R]:
    return [as_record(record, row) for row in result.mappings()]


def first_record(record: type[R], result: sa.Result[*tuple[Any, ...]]) -> R | None:
    row = result.mappings().first()
    return None if row is None else as_record(record, row)


def defaults(record: type[Record]) -> dict[str, Any]:
    return {name: field.default for name, field in record.model_fields.items() if not field.is_required()}


def identifier(*default: None, primary_key: bool = False) -> Any:
    return _column(_IDENTIFIER, *default, primary_key=primary_key)


def text(*default: str | None) -> Any:
    return _column(sa.Text(), *default)


def count(*default: int | None, primary_key: bool = False) -> Any:
    return _column(sa.BigInteger(), *default, primary_key=primary_key)


def real(*default: float | None) -> Any:
    return _column(sa.Double(), *default)


def flag() -> Any:
    return _column(sa.Boolean(), False)


def document() -> Any:
    # JSON and not JSONB, which would reorder a schema's fields.
    return _column(sa.JSON(none_as_null=True), None)


def _column(kind: sa.types.TypeEngine[Any], *default: Any, primary_key: bool = False) -> Any:
    """A column may be null exactly when its default is `None`."""
    column = sa.Column(kind, primary_key=primary_key, nullable=default == (None,), autoincrement=False)
    return Field(*default, sa_column=column)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    """A query uses it only if it repeats `where` as literal text."""
    condition = sa.text(where)
    return sa.Index(name, *columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
