"""What the store needs of a database, and what the two dialects share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from taskhand._core import jsonio

Row = dict[str, Any]
Mode = Literal["insert", "upsert", "increment", "update"]

CONNECTIONS = 7
"""The most that one process opens."""


class Change(NamedTuple):
    """The shape shared by rows that are written together."""

    table: sa.Table
    mode: Mode
    columns: tuple[str, ...]


class Terms(NamedTuple):
    """Of a conversation's tenant. They come with its lock, so knowing that there are none costs nothing."""

    is_capped: bool
    secrets_set_at: float | None


class Dialect(ABC):
    engine: sa.Engine
    name: str
    schema: str | None = None

    @abstractmethod
    def begin(self, connection: sa.Connection, *, by_key: bool = False) -> None:
        """Start a transaction that writes; `by_key` if it needs no scan.

        Outside one, a connection commits each statement, and SQL written as text must name no table.
        """

    @abstractmethod
    def lock(
        self, connection: sa.Connection, conversation_ids: Collection[str], job_ids: Collection[str]
    ) -> tuple[float, list[Row], list[Row]]:
        """Lock these conversations and those of these jobs; give the time, and the rows of both.

        A conversation's row also has the fields of `Terms`.
        """

    @abstractmethod
    def lock_tenants(self, connection: sa.Connection, names: Collection[str]) -> None:
        """Take a lock for each, in one order, until the transaction ends."""

    @abstractmethod
    def lock_name(self, connection: sa.Connection, name: str) -> None:
        """Take a lock that stands for no row, until the transaction ends."""

    @abstractmethod
    def write(self, connection: sa.Connection, changes: Mapping[Change, Sequence[Row]]) -> None:
        """Apply the changes, in no particular order; no row may be in them twice."""

    @abstractmethod
    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that can be given an ON CONFLICT clause."""

    @abstractmethod
    def json_text(self, column: sa.ColumnElement[Any], key: str) -> sa.ColumnElement[str]:
        """A member of a JSON object: a string's content, or the JSON of any other value."""

    def json_has(self, column: sa.ColumnElement[Any], key: str, text: str) -> sa.ColumnElement[bool]:
        """Whether `json_text` gives this, in a form that an index can serve."""
        return self.json_text(column, key) == text

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether the same statement may work later."""

    @abstractmethod
    def now(self, connection: sa.Connection) -> float: ...

    def in_turn(self) -> AbstractContextManager[None]:
        """Put this around a write outside a transaction, so that busier writers cannot starve it."""
        return nullcontext()


def create_engine(url: sa.URL, **options: Any) -> sa.Engine:
    return sa.create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        skip_autocommit_rollback=True,
        pool_size=CONNECTIONS,
        max_overflow=0,
        json_serializer=jsonio.dumps,
        json_deserializer=jsonio.loads_exactly,
        hide_parameters=True,
        **options,
    )
