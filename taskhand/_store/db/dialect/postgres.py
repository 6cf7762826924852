"""PostgreSQL: a lock for each conversation, and a group's changes in one statement."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from taskhand._core import jsonio
from taskhand._store.db.dialect.base import Change, Dialect, Row, Terms, create_engine
from taskhand._store.db.tables.conversations import CONVERSATION_COLUMNS
from taskhand._store.db.tables.jobs import JOB_COLUMNS

NOW = "extract(epoch FROM clock_timestamp())::float8"
TERMS = "t.monthly_budget_usd IS NOT NULL, t.secrets_set_at"
# As `tenancy.owner` has it.
WITH_TENANT = """LEFT JOIN tenant t ON t.name =
    CASE WHEN strpos(c.id, chr(31)) > 0 THEN split_part(c.id, chr(31), 1) ELSE 'default' END"""

_CONVERSATION = (*CONVERSATION_COLUMNS, *Terms._fields)
# Each row comes as one value: the driver spends more on describing seventy columns than on reading them.
_AS_CONVERSATION = f"json_build_array({', '.join(f'c.{name}' for name in CONVERSATION_COLUMNS)}, {TERMS})"
_AS_JOB = f"json_build_array({', '.join(f'j.{name}' for name in JOB_COLUMNS)})"
_AMONG = "= ANY(ARRAY(SELECT json_array_elements_text(%s::json)))"
# A plan made while the tables were small would scan them.
_BY_KEY = (
    "plan_cache_mode = force_generic_plan",
    *(f"enable_{method} = off" for method in ("seqscan", "bitmapscan", "hashjoin", "mergejoin")),
)


def of_jobs(more_columns: str = "") -> str:
    """The query for some jobs, each after its conversation."""
    return f"""
        SELECT {_AS_CONVERSATION} AS conversation, {_AS_JOB} AS job {more_columns}
        FROM conversation c JOIN job j ON j.conversation_id = c.id {WITH_TENANT} WHERE j.id {_AMONG}"""


def as_conversation(values: Sequence[Any]) -> Row:
    return dict(zip(_CONVERSATION, values, strict=True))


def as_job(values: Sequence[Any]) -> Row:
    return dict(zip(JOB_COLUMNS, values, strict=True))


def parameters(changes: Mapping[Change, Sequence[Row]]) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    """The shapes, and one JSON value for each: the driver's cost then does not grow with the rows."""
    shapes = tuple(sorted(changes, key=lambda change: (change.table.name, change.mode, change.columns)))
    return shapes, tuple(jsonio.dumps(changes[shape]) for shape in shapes)


def clauses(shapes: Sequence[Change], only_if: str = "true") -> list[str]:
    """Of a WITH that writes rows of these shapes."""
    parts = []
    for table, mode, columns in shapes:
        source = f'json_populate_recordset(NULL::"{table.name}", %s::json) g WHERE {only_if}'
        keys = table.primary_key.columns.keys()
        values = [column for column in columns if column not in keys]
        if mode == "update":
            assignments = ",".join(f'"{name}"=g."{name}"' for name in values)
            match = " AND ".join(f's."{name}"=g."{name}"' for name in keys)
            parts.append(f'UPDATE "{table.name}" s SET {assignments} FROM {source} AND {match}')
            continue
        names = ",".join(f'"{name}"' for name in columns)
        statement = f'INSERT INTO "{table.name}" AS s ({names}) SELECT {names} FROM {source}'
        if mode != "insert":
            value = 'excluded."{0}"' if mode == "upsert" else 's."{0}"+excluded."{0}"'
            assignments = ",".join(f'"{name}"={value.format(name)}' for name in values)
            statement += f" ON CONFLICT ({','.join(keys)}) DO UPDATE SET {assignments}"
        parts.append(statement)
    return [f"change{index} AS ({part})" for index, part in enumerate(parts)]


@lru_cache(maxsize=1000)
def _statement(shapes: tuple[Change, ...]) -> str:
    return f"WITH {', '.join(clauses(shapes))} SELECT"


class Postgres(Dialect):
    name = "postgresql"

    _LOCK = f"""
        SELECT {NOW}, locked.* FROM (SELECT 1) always LEFT JOIN (
            SELECT {_AS_CONVERSATION} FROM conversation c {WITH_TENANT}
            WHERE c.id = ANY(ARRAY(
                SELECT json_array_elements_text(%s::json) COLLATE "C"
                UNION ALL
                SELECT conversation_id FROM job WHERE id {_AMONG}
            )) ORDER BY c.id FOR UPDATE OF c
        ) locked ON true"""
    # The same in one round trip, for writes that name only jobs. Locking the job as well, after its
    # conversation, makes PostgreSQL read it afresh if there was a wait.
    _LOCK_JOBS = f"""
        SELECT {NOW}, locked.* FROM (SELECT 1) always LEFT JOIN (
            {of_jobs()} ORDER BY c.id FOR UPDATE OF c, j
        ) locked ON true"""
    _LOCK_TENANTS = """
        SELECT pg_advisory_xact_lock(hashtext(%s), key)
        FROM (SELECT hashtext(json_array_elements_text(%s::json)) AS key ORDER BY key) sorted"""
    _JOBS = f"SELECT {_AS_JOB} FROM job j WHERE id {_AMONG}"

    def __init__(self, url: sa.URL, schema: str | None, lease_seconds: float) -> None:
        # A server that vanishes without closing its sockets must not hold a thread for long.
        network = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
        network |= {"keepalives_interval": 2, "keepalives_count": 3}
        self.engine = create_engine(
            url,
            connect_args={k: v for k, v in network.items() if k not in url.query},
            execution_options={"schema_translate_map": {None: schema}} if schema else {},
        )
        self.schema = schema
        self._lock_prefix = f"taskhand:{schema}:" if schema else "taskhand:"
        # A process frozen inside a transaction loses its locks before it loses its lease.
        self._settings = [f"idle_in_transaction_session_timeout = {int(lease_seconds * 750)}", "jit = off"]
        self._settings += [f'search_path = "{schema}"'] if schema else []

        @sa.event.listens_for(self.engine, "connect")
        def configure(connection: Any, _record: Any) -> None:
            # A pooler makes up the process id that it reports. Behind one, the session is also other
            # clients', so nothing of ours may outlast a transaction: no setting, no prepared statement.
            if connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid:
                connection.execute("SET jit = off")
            else:
                connection.prepare_threshold = None
            connection.commit()

    def dedicate(self, connection: sa.Connection) -> bool:
        """Give a writer's connection its settings for good, unless a pooler is in the way."""
        if connection.connection.prepare_threshold is None:
            return False
        connection.exec_driver_sql("; ".join(f"SET {each}" for each in (*self._settings, *_BY_KEY)))
        connection.info["is_dedicated"] = True
        return True

    def begin(self, connection: sa.Connection, *, by_key: bool = False) -> None:
        needed = () if "is_dedicated" in connection.info else (*self._settings, *(_BY_KEY if by_key else ()))
        connection.exec_driver_sql("; SET LOCAL ".join(["BEGIN", *needed]))

    def lock(
        self, connection: sa.Connection, conversation_ids: Collection[str], job_ids: Collection[str]
    ) -> tuple[float, list[Row], list[Row]]:
        ids = jsonio.dumps(list(job_ids))
        if job_ids and not conversation_ids:
            found = connection.exec_driver_sql(self._LOCK_JOBS, (ids,)).all()
            jobs = [job for _, _, job in found if job]
        else:
            found = connection.exec_driver_sql(self._LOCK, (jsonio.dumps(list(conversation_ids)), ids)).all()
            # A statement of its own: its snapshot must be taken after the locks.
            jobs = list(connection.exec_driver_sql(self._JOBS, (ids,)).scalars()) if job_ids else []
        return found[-1][0], [as_conversation(row[1]) for row in found if row[1]], list(map(as_job, jobs))

    def lock_tenants(self, connection: sa.Connection, names: Collection[str]) -> None:
        connection.exec_driver_sql(self._LOCK_TENANTS, (self._lock_prefix, jsonio.dumps(list(names))))

    def lock_name(self, connection: sa.Connection, name: str) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext(%s))", (self._lock_prefix + name,))

    def write(self, connection: sa.Connection, changes: Mapping[Change, Sequence[Row]]) -> None:
        shapes, values = parameters(changes)
        connection.exec_driver_sql(_statement(shapes), values)

    def insert(self, table: sa.Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def json_text(self, column: sa.ColumnElement[Any], key: str) -> sa.ColumnElement[str]:
        return column.op("->>", return_type=sa.Text)(sa.cast(key, sa.Text))

    def json_has(self, column: sa.ColumnElement[Any], key: str, text: str) -> sa.ColumnElement[bool]:
        same_text = super().json_has(column, key, text)
        if text.startswith(("{", "[")):
            return same_text
        document = sa.cast(column, postgresql.JSONB)
        has = document.contains({key: text})
        with suppress(ValueError):
            if isinstance(value := jsonio.loads_exactly(text), bool | int | float):
                has |= document.contains({key: value}) & same_text
        return has & (sa.cast(column, sa.Text) != sa.literal_column("'{}'"))  # as `job_metadata` has it

    def is_outage(self, error: BaseException) -> bool:
        if not isinstance(error, sa.exc.DBAPIError):
            return isinstance(error, sa.exc.TimeoutError)
        state = getattr(error.orig, "sqlstate", None)
        if state is None:
            return isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        # Connection, read-only standby or idle time-out, deadlock, resources, shutdown, I/O.
        return error.connection_invalidated or state[:2] in ("08", "25", "40", "53", "57", "58")

    def now(self, connection: sa.Connection) -> float:
        return float(connection.exec_driver_sql(f"SELECT {NOW}").scalar_one())
