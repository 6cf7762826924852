"""The one file that knows how SQLite and PostgreSQL differ."""

import fcntl
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles

from taskhand._core import jsonio
from taskhand._core.settings import Settings
from taskhand._store.tables.conversations import CONVERSATION
from taskhand._store.tables.jobs import JOB
from taskhand.errors import ConfigError

Row = dict[str, Any]

CONNECTIONS = 7
"""The most that one process opens."""
_GATE_SECONDS = 0.25


class Change(NamedTuple):
    """The shape shared by rows that are written together."""

    table: sa.Table
    mode: Literal["insert", "upsert", "increment", "update"]
    columns: tuple[str, ...]


# Large, and read only on request.
JOB_BULK = ("input", "meta", "options")
JOB_COLUMNS = tuple(column.name for column in JOB.c if column.name not in JOB_BULK)
CONVERSATION_COLUMNS = tuple(column.name for column in CONVERSATION.c if column.name != "state")


class Dialect(ABC):
    engine: sa.Engine
    name: str

    @abstractmethod
    def begin(self, connection: sa.Connection) -> None:
        """Start a transaction that writes. Outside one, a connection commits each statement."""

    @abstractmethod
    def lock(
        self, connection: sa.Connection, conversation_ids: Collection[str], job_ids: Collection[str]
    ) -> tuple[float, list[Row], list[Row]]:
        """Lock these conversations and those of these jobs; give the time, and the rows of both."""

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

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether the same statement may work later."""

    @abstractmethod
    def now(self, connection: sa.Connection) -> float: ...

    def in_turn(self) -> AbstractContextManager[None]:
        """Put this around a write outside a transaction, so that busier writers cannot starve it."""
        return nullcontext()

    def prepare_writer(self, connection: sa.Connection) -> None:  # noqa: B027
        """Tune the connection that the writer keeps to itself."""


def open_dialect(settings: Settings) -> Dialect:
    if settings.database_url is None:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        return _Sqlite(sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "taskhand.db")))
    try:
        url = sa.make_url(settings.database_url)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return _Postgres(url.set(drivername="postgresql+psycopg"), settings.lease_seconds)
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return _Sqlite(url.set(drivername="sqlite"))
    raise ConfigError("TASKHAND_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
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


def _rows(result: sa.CursorResult[Any]) -> list[Row]:
    names = tuple(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result]


def _keys(table: sa.Table) -> list[str]:
    return [column.name for column in table.primary_key]


class _Postgres(Dialect):
    name = "postgresql"

    _NOW = "extract(epoch FROM clock_timestamp())::float8"
    _LOCK = f"""
        SELECT {_NOW}, locked.* FROM (SELECT 1) always LEFT JOIN (
            SELECT {", ".join(f"c.{name}" for name in CONVERSATION_COLUMNS)} FROM conversation c
            WHERE c.id = ANY(ARRAY(
                SELECT json_array_elements_text(%s::json) COLLATE "C"
                UNION ALL
                SELECT conversation_id FROM job
                WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))
            )) ORDER BY c.id FOR UPDATE
        ) locked ON true"""
    # The same in one round trip, for writes that name only jobs. Locking the job as well, after its
    # conversation, makes PostgreSQL read it afresh if there was a wait.
    _LOCK_JOBS = f"""
        SELECT {_NOW}, locked.* FROM (SELECT 1) always LEFT JOIN (
            SELECT {", ".join(f"c.{name}" for name in CONVERSATION_COLUMNS)},
                   {", ".join(f"j.{name}" for name in JOB_COLUMNS)}
            FROM conversation c JOIN job j ON j.conversation_id = c.id
            WHERE j.id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))
            ORDER BY c.id FOR UPDATE OF c, j
        ) locked ON true"""
    _JOBS = f"""
        SELECT {", ".join(JOB_COLUMNS)} FROM job
        WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))"""

    def __init__(self, url: sa.URL, lease_seconds: float) -> None:
        # A server that vanishes without closing its sockets must not hold a thread for long.
        network = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
        network |= {"keepalives_interval": 2, "keepalives_count": 3}
        self.engine = _engine(url, connect_args={k: v for k, v in network.items() if k not in url.query})

        @sa.event.listens_for(self.engine, "connect")
        def configure(connection: Any, _record: Any) -> None:
            # A process frozen inside a transaction loses its locks before it loses its lease.
            connection.execute(f"SET idle_in_transaction_session_timeout = {int(lease_seconds * 750)}")
            connection.execute("SET jit = off")
            connection.commit()

    def prepare_writer(self, connection: sa.Connection) -> None:
        # The writer only ever goes by key. A plan made while the tables were small would scan them.
        for method in ("seqscan", "bitmapscan", "hashjoin", "mergejoin"):
            connection.exec_driver_sql(f"SET enable_{method} = off")
        connection.exec_driver_sql("SET plan_cache_mode = force_generic_plan")

    def begin(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def lock(
        self, connection: sa.Connection, conversation_ids: Collection[str], job_ids: Collection[str]
    ) -> tuple[float, list[Row], list[Row]]:
        jobs = jsonio.dumps(list(job_ids))
        if job_ids and not conversation_ids:
            found = connection.exec_driver_sql(self._LOCK_JOBS, (jobs,)).all()
            rows, split = [row[1:] for row in found if row[1]], len(CONVERSATION_COLUMNS)
            return (
                found[-1][0],
                [dict(zip(CONVERSATION_COLUMNS, row[:split], strict=True)) for row in rows],
                [dict(zip(JOB_COLUMNS, row[split:], strict=True)) for row in rows],
            )
        found = connection.exec_driver_sql(self._LOCK, (jsonio.dumps(list(conversation_ids)), jobs)).all()
        conversations = [dict(zip(CONVERSATION_COLUMNS, row[1:], strict=True)) for row in found if row[1]]
        # A statement of its own: its snapshot must be taken after the locks.
        return (
            found[-1][0],
            conversations,
            _rows(connection.exec_driver_sql(self._JOBS, (jobs,))) if job_ids else [],
        )

    def lock_name(self, connection: sa.Connection, name: str) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext(%s))", (f"taskhand:{name}",))

    def write(self, connection: sa.Connection, changes: Mapping[Change, Sequence[Row]]) -> None:
        # One statement, with one JSON parameter per shape: the driver's cost no longer grows with the rows.
        shapes = tuple(sorted(changes, key=lambda change: (change.table.name, change.mode, change.columns)))
        connection.exec_driver_sql(self._statement(shapes), tuple(jsonio.dumps(changes[s]) for s in shapes))

    @staticmethod
    @lru_cache(maxsize=1000)
    def _statement(shapes: tuple[Change, ...]) -> str:
        parts = []
        for table, mode, columns in shapes:
            source = f'json_populate_recordset(NULL::"{table.name}", %s::json) AS given'
            keys = _keys(table)
            values = [column for column in columns if column not in keys]
            if mode == "update":
                assignments = ", ".join(f'"{name}" = given."{name}"' for name in values)
                match = " AND ".join(f'stored."{name}" = given."{name}"' for name in keys)
                parts.append(f'UPDATE "{table.name}" stored SET {assignments} FROM {source} WHERE {match}')
                continue
            names = ", ".join(f'"{name}"' for name in columns)
            statement = f'INSERT INTO "{table.name}" AS stored ({names}) SELECT {names} FROM {source}'
            if mode != "insert":
                value = 'excluded."{0}"' if mode == "upsert" else 'stored."{0}" + excluded."{0}"'
                assignments = ", ".join(f'"{name}" = {value.format(name)}' for name in values)
                statement += f" ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {assignments}"
            parts.append(statement)
        *others, last = parts
        steps = ", ".join(f"change{index} AS ({part})" for index, part in enumerate(others))
        return f"WITH {steps} {last}" if others else last

    def insert(self, table: sa.Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def json_text(self, column: sa.ColumnElement[Any], key: str) -> sa.ColumnElement[str]:
        return column.op("->>", return_type=sa.Text)(sa.cast(key, sa.Text))

    def is_outage(self, error: BaseException) -> bool:
        if not isinstance(error, sa.exc.DBAPIError):
            return isinstance(error, sa.exc.TimeoutError)
        state = getattr(error.orig, "sqlstate", None)
        if state is None:
            return isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        # Connection, read-only standby or idle time-out, deadlock, resources, shutdown, I/O.
        return error.connection_invalidated or state[:2] in ("08", "25", "40", "53", "57", "58")

    def now(self, connection: sa.Connection) -> float:
        return float(connection.exec_driver_sql(f"SELECT {self._NOW}").scalar_one())


@compiles(sa.JSON, "sqlite")
def _json_as_text(kind: sa.JSON, compiler: Any, **_: Any) -> str:
    # SQLite would store a document that is a bare number as a number, and round it.
    return "TEXT"


class _Sqlite(Dialect):
    name = "sqlite"

    _IDS = sa.bindparam("ids", type_=sa.Text(), expanding=True)
    _JOBS = sa.select(*JOB.c[JOB_COLUMNS]).where(JOB.c.id.in_(_IDS))
    _CONVERSATIONS = sa.select(*CONVERSATION.c[CONVERSATION_COLUMNS]).where(CONVERSATION.c.id.in_(_IDS))

    def __init__(self, url: sa.URL) -> None:
        self.engine = _engine(url, connect_args={"timeout": 10})

        @sa.event.listens_for(self.engine, "connect")
        def configure(connection: Any, _record: Any) -> None:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")

    def begin(self, connection: sa.Connection) -> None:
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
        jobs = _rows(connection.execute(self._JOBS, {"ids": list(job_ids)})) if job_ids else []
        ids = [*conversation_ids, *(job["conversation_id"] for job in jobs)]
        return time.time(), _rows(connection.execute(self._CONVERSATIONS, {"ids": ids})) if ids else [], jobs

    def lock_name(self, connection: sa.Connection, name: str) -> None:
        pass  # `begin` took the only lock that there is

    def write(self, connection: sa.Connection, changes: Mapping[Change, Sequence[Row]]) -> None:
        for change, rows in changes.items():
            if change.mode == "update":
                keys = _keys(change.table)
                rows = [{f"_{k}" if k in keys else k: value for k, value in row.items()} for row in rows]
            connection.execute(self._statement(change), rows)

    @staticmethod
    @lru_cache(maxsize=1000)
    def _statement(change: Change) -> sa.Executable:
        table, mode, columns = change
        keys = _keys(table)
        if mode == "update":
            return table.update().where(*(table.c[key] == sa.bindparam(f"_{key}") for key in keys))
        insert = sqlite.insert(table)
        if mode == "insert":
            return insert
        values = {name: insert.excluded[name] for name in columns if name not in keys}
        if mode == "increment":
            return insert.on_conflict_do_update(
                index_elements=keys, set_={name: table.c[name] + value for name, value in values.items()}
            )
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
        return time.time()
