"""PostgreSQL: a lock for each conversation, and a group's changes in one statement."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from taskhand._core import jsonio
from taskhand._store.db.dialect.base import Change, Dialect, Row, Terms, as_rows, create_engine, key_names
from taskhand._store.db.tables.conversations import CONVERSATION_COLUMNS
from taskhand._store.db.tables.jobs import JOB_COLUMNS

_CONVERSATION = (*CONVERSATION_COLUMNS, *Terms._fields)


class Postgres(Dialect):
    name = "postgresql"

    _NOW = "extract(epoch FROM clock_timestamp())::float8"
    _OF_CONVERSATION = ", ".join(f"c.{name}" for name in CONVERSATION_COLUMNS)
    _OF_CONVERSATION += ", t.monthly_budget_usd IS NOT NULL, t.secrets_set_at"
    # As `tenancy.owner` has it.
    _TENANT = """LEFT JOIN tenant t ON t.name =
        CASE WHEN strpos(c.id, chr(31)) > 0 THEN split_part(c.id, chr(31), 1) ELSE 'default' END"""
    _LOCK = f"""
        SELECT {_NOW}, locked.* FROM (SELECT 1) always LEFT JOIN (
            SELECT {_OF_CONVERSATION} FROM conversation c {_TENANT}
            WHERE c.id = ANY(ARRAY(
                SELECT json_array_elements_text(%s::json) COLLATE "C"
                UNION ALL
                SELECT conversation_id FROM job
                WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))
            )) ORDER BY c.id FOR UPDATE OF c
        ) locked ON true"""
    # The same in one round trip, for writes that name only jobs. Locking the job as well, after its
    # conversation, makes PostgreSQL read it afresh if there was a wait.
    _LOCK_JOBS = f"""
        SELECT {_NOW}, locked.* FROM (SELECT 1) always LEFT JOIN (
            SELECT {_OF_CONVERSATION},
                   {", ".join(f"j.{name}" for name in JOB_COLUMNS)}
            FROM conversation c JOIN job j ON j.conversation_id = c.id {_TENANT}
            WHERE j.id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))
            ORDER BY c.id FOR UPDATE OF c, j
        ) locked ON true"""
    _LOCK_TENANTS = """
        SELECT pg_advisory_xact_lock(hashtext(%s), key)
        FROM (SELECT hashtext(json_array_elements_text(%s::json)) AS key ORDER BY key) sorted"""
    _JOBS = f"""
        SELECT {", ".join(JOB_COLUMNS)} FROM job
        WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))"""

    # A plan made while the tables were small would scan them.
    _BY_KEY = "; SET LOCAL plan_cache_mode = force_generic_plan" + "".join(
        f"; SET LOCAL enable_{method} = off" for method in ("seqscan", "bitmapscan", "hashjoin", "mergejoin")
    )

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
        self._begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {int(lease_seconds * 750)}"
        self._begin += "; SET LOCAL jit = off" + (f'; SET LOCAL search_path = "{schema}"' if schema else "")

        @sa.event.listens_for(self.engine, "connect")
        def configure(connection: Any, _record: Any) -> None:
            # A pooler makes up the process id that it reports. Behind one, the session is also other
            # clients', so nothing of ours may outlast a transaction: no setting, no prepared statement.
            if connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid:
                connection.execute("SET jit = off")
            else:
                connection.prepare_threshold = None
            connection.commit()

    def begin(self, connection: sa.Connection, *, by_key: bool = False) -> None:
        connection.exec_driver_sql(self._begin + self._BY_KEY if by_key else self._begin)

    def lock(
        self, connection: sa.Connection, conversation_ids: Collection[str], job_ids: Collection[str]
    ) -> tuple[float, list[Row], list[Row]]:
        jobs = jsonio.dumps(list(job_ids))
        if job_ids and not conversation_ids:
            found = connection.exec_driver_sql(self._LOCK_JOBS, (jobs,)).all()
            rows, split = [row[1:] for row in found if row[1]], len(_CONVERSATION)
            return (
                found[-1][0],
                [dict(zip(_CONVERSATION, row[:split], strict=True)) for row in rows],
                [dict(zip(JOB_COLUMNS, row[split:], strict=True)) for row in rows],
            )
        found = connection.exec_driver_sql(self._LOCK, (jsonio.dumps(list(conversation_ids)), jobs)).all()
        conversations = [dict(zip(_CONVERSATION, row[1:], strict=True)) for row in found if row[1]]
        # A statement of its own: its snapshot must be taken after the locks.
        return (
            found[-1][0],
            conversations,
            as_rows(connection.exec_driver_sql(self._JOBS, (jobs,))) if job_ids else [],
        )

    def lock_tenants(self, connection: sa.Connection, names: Collection[str]) -> None:
        connection.exec_driver_sql(self._LOCK_TENANTS, (self._lock_prefix, jsonio.dumps(list(names))))

    def lock_name(self, connection: sa.Connection, name: str) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext(%s))", (self._lock_prefix + name,))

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
            keys = key_names(table)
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
