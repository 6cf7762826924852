"""SQLite: one lock for all, which its writers take in turn."""

import fcntl
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles

from taskhand._store.db.dialect.base import Change, Dialect, Row, create_engine
from taskhand._store.db.tables.columns import as_rows
from taskhand._store.db.tables.conversations import CONVERSATION, CONVERSATION_COLUMNS
from taskhand._store.db.tables.jobs import JOB, JOB_COLUMNS
from taskhand._store.db.tables.tenants import TENANT
from taskhand.errors import ConfigError

_GATE_SECONDS = 0.25
_LOCK_SECONDS = 10


@compiles(sa.JSON, "sqlite")
def _json_as_text(kind: sa.JSON, compiler: Any, **_: Any) -> str:
    # SQLite would store a document that is a bare number as a number, and round it.
    return "TEXT"


def _turn_on_wal(connection: sqlite3.Connection) -> None:
    """Of two that switch a new database at once, SQLite refuses one without waiting for the lock."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class Sqlite(Dialect):
    name = "sqlite"
    _skipped_seconds = 0.0

    _IDS = sa.bindparam("ids", type_=sa.Text(), expanding=True)
    _JOBS = sa.select(*JOB.c[JOB_COLUMNS]).where(JOB.c.id.in_(_IDS))
    # As `tenancy.owner` has it.
    _OWNER = "coalesce(nullif(substr(conversation.id, 0, instr(conversation.id, char(31))), ''), 'default')"
    _CONVERSATIONS = (
        sa.select(*CONVERSATION.c[CONVERSATION_COLUMNS], TENANT.c.secrets_set_at)
        .add_columns(TENANT.c.monthly_budget_usd.is_not(None).label("is_capped"))
        .outerjoin_from(CONVERSATION, TENANT, TENANT.c.name == sa.literal_column(_OWNER))
        .where(CONVERSATION.c.id.in_(_IDS))
    )

    def __init__(self, url: sa.URL) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # the first with RETURNING
            raise ConfigError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and taskhand needs 3.35 or later. "
                "Use a newer Python (`uv python install`), or set TASKHAND_DATABASE_URL to a PostgreSQL."
            )
        self.engine = create_engine(url, connect_args={"timeout": _LOCK_SECONDS})

        @sa.event.listens_for(self.engine, "connect")
        def configure(connection: Any, _record: Any) -> None:
            _turn_on_wal(connection)
            connection.execute("PRAGMA synchronous = FULL")

    def begin(self, connection: sa.Connection, *, by_key: bool = False) -> None:
        # SQLite has one lock for all; taking it first is what serialises the writers.
        with self.in_turn():
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        # SQLite's waiters only poll, so a busy writer would take the lock back every time. A waiter holds
        # this gate, and the others stop at it; only briefly, since its holder may be frozen.
        with open(f"{self.engine.url.database}-gate", "ab") as gate:
            deadline = time.monotonic() + _GATE_SECONDS
            while time.monotonic() < deadline:
                try:
                    fcntl.flock(gate, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.002)
            yield

    def lock(
        self, connection: sa.Connection, conversation_ids: Collection[str], job_ids: Collection[str]
    ) -> tuple[float, list[Row], list[Row]]:
        jobs = as_rows(connection.execute(self._JOBS, {"ids": list(job_ids)})) if job_ids else []
        ids = [*conversation_ids, *(job["conversation_id"] for job in jobs)]
        return (
            self.now(connection),
            as_rows(connection.execute(self._CONVERSATIONS, {"ids": ids})) if ids else [],
            jobs,
        )

    def lock_tenants(self, connection: sa.Connection, names: Collection[str]) -> None:
        pass

    def lock_name(self, connection: sa.Connection, name: str) -> None:
        pass  # `begin` took the only lock that there is

    def write(self, connection: sa.Connection, changes: Mapping[Change, Sequence[Row]]) -> None:
        for change, rows in changes.items():
            if change.mode == "update":
                keys = change.table.primary_key.columns.keys()
                rows = [{f"_{k}" if k in keys else k: value for k, value in row.items()} for row in rows]
            connection.execute(self._statement(change), rows)

    @staticmethod
    @lru_cache(maxsize=1000)
    def _statement(change: Change) -> sa.Executable:
        table, mode, columns = change
        keys = table.primary_key.columns.keys()
        if mode == "update":
            return table.update().where(*(table.c[key] == sa.bindparam(f"_{key}") for key in keys))
        insert = sqlite.insert(table)
        if mode == "insert":
            return insert
        values: dict[str, Any] = {name: insert.excluded[name] for name in columns if name not in keys}
        if mode == "increment":
            values = {name: table.c[name] + value for name, value in values.items()}
        return insert.on_conflict_do_update(index_elements=keys, set_=values)

    def insert(self, table: sa.Table) -> sqlite.Insert:
        return sqlite.insert(table)

    def json_text(self, column: sa.ColumnElement[Any], key: str) -> sa.ColumnElement[str]:
        members = sa.func.json_each(column).table_valued("key", "value", "type")
        literal = members.c.type.in_(("true", "false"))
        value = sa.case((literal, members.c.type), else_=sa.cast(members.c.value, sa.Text))
        return sa.select(value).where(members.c.key == key).scalar_subquery()

    def is_outage(self, error: BaseException) -> bool:
        code = getattr(getattr(error, "orig", None), "sqlite_errorcode", 0) & 0xFF
        passing = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        return code in passing or isinstance(error, sa.exc.TimeoutError)

    def now(self, connection: sa.Connection) -> float:
        return time.time() + self._skipped_seconds

    def skip_to(self, moment: float) -> None:
        """Put this process's clock forward, for a test that must not wait. The database must be its own."""
        self._skipped_seconds = max(self._skipped_seconds, moment + 0.001 - time.time())
