"""A commit in one statement, on PostgreSQL.

Most writes need only their job's row and its conversation's, and those are as this writer left them. So they
are applied with no lock, and one statement takes the locks, checks that the rows are unchanged, and writes.
If they have changed, or a write needs more, nothing is written and the group goes the ordinary way.
"""

import select
import time
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.jobs.options import JobOptions
from taskhand._store.db.dialect import postgres
from taskhand._store.db.dialect.base import Change, Row
from taskhand._store.db.dialect.postgres import NOW, TERMS, WITH_TENANT, Postgres, of_jobs
from taskhand._store.db.tables.conversations import CONVERSATION
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.db.transaction import NeedsLocks, Request, Transaction

MAX_JOBS_KEPT = 50_000
RESTING_GROUPS = 4
"""After a failure this many go the ordinary way, so that little is done twice where failures are the rule."""

_REQUEST = """CASE WHEN %s AND j.status = 'queued' THEN json_build_array(
    j.input, j.meta, j.options, (SELECT stopped FROM agent WHERE name = j.agent), t.weight, t.max_running
) END"""
_VERSIONS = of_jobs(f", {_REQUEST} AS request, c.xmin AS conversation_version, j.xmin AS job_version")
_READ = f"SELECT {NOW}, found.* FROM (SELECT 1) always LEFT JOIN ({_VERSIONS}) found ON true"
# A row's xmin changes with every update, whoever makes it. The receipt keeps a statement that was given up
# for lost from taking effect later. The clock is checked too, since the writes were given an estimate of it.
_CHECK = f"""
    checked AS (SELECT
        {NOW} - %s BETWEEN -0.01 AND 0.25
        AND %s = (SELECT count(*) FROM (
            SELECT FROM json_to_recordset(%s::json)
                AS seen(id text, job xid, conversation xid, secrets_set_at float8)
            JOIN job j ON j.id = seen.id JOIN conversation c ON c.id = j.conversation_id {WITH_TENANT}
            WHERE j.xmin = seen.job AND c.xmin = seen.conversation
                AND ({TERMS}) IS NOT DISTINCT FROM (false, seen.secrets_set_at)
            ORDER BY c.id FOR UPDATE OF c, j) unchanged)
        AND (%s::text IS NULL OR EXISTS (SELECT FROM receipt WHERE worker_id = %s AND serial < %s FOR UPDATE))
    AS passed)"""
_VERDICT = f"SELECT passed, {NOW}, (txid_current() & 4294967295)::text FROM checked"


@lru_cache(maxsize=1000)
def _statement(shapes: tuple[Change, ...]) -> str:
    clauses = postgres.clauses(shapes, only_if="(SELECT passed FROM checked)")
    return f"WITH {', '.join([_CHECK, *clauses])} {_VERDICT}"


class _Seen(NamedTuple):
    """A job's row and its conversation's, each with its version."""

    conversation: Row
    job: Row
    conversation_version: str
    job_version: str


class Optimist:
    """For one connection of one writer."""

    def __init__(self, connection: sa.Connection, dialect: Postgres, worker_id: str | None) -> None:
        self._connection, self._dialect, self._worker_id = connection, dialect, worker_id
        self._kept: dict[str, _Seen] = {}
        """The jobs that this worker runs."""
        self._taken: dict[str, _Seen] = {}
        self._clock_offset: float | None = None
        self._resting = 0
        self._driver, self._cursor = connection.dialect.loaded_dbapi, connection.connection.cursor()
        self._socket = select.poll()
        self._socket.register(connection.connection.fileno(), select.POLLIN)

    def begin(self, job_ids: Collection[str], *, is_simple: bool) -> Transaction | None:
        """Call it for every group. `is_simple` if no write names a conversation."""
        self._taken = {id: self._kept.pop(id) for id in job_ids if id in self._kept}
        self._resting = max(0, self._resting - 1)
        if self._resting or not is_simple:
            return None
        unknown = [id for id in job_ids if id not in self._taken]
        tx = Transaction(self._connection, self._dialect)
        # A server that has hung up must be found out by a read. After a write, that would be in doubt.
        if unknown or self._clock_offset is None or self._socket.poll(0):
            tx.requests = self._read(unknown)
        if any(seen.conversation["is_capped"] for seen in self._taken.values()):
            self.rest()
            return None
        rows = self._taken.values()
        tx.assume(self._now(), [dict(seen.conversation) for seen in rows], [dict(seen.job) for seen in rows])
        return tx

    def rest(self) -> None:
        self._resting = RESTING_GROUPS + 1

    def commit(self, tx: Transaction, serial: int) -> None:
        """Raises `NeedsLocks` if nothing was written."""
        changes = tx.last_changes()
        shapes, values = postgres.parameters(changes)
        seen = [
            {"id": id, "job": job, "conversation": version, "secrets_set_at": conversation["secrets_set_at"]}
            for id, (conversation, _, version, job) in self._taken.items()
        ]
        checks = (self._now(), len(seen), jsonio.dumps(seen), self._worker_id, self._worker_id, serial)
        [(passed, now, version)] = self._ask(_statement(shapes), checks + values)
        self._clock_offset = now - time.monotonic()
        if not passed:
            raise NeedsLocks
        self._keep(tx, changes, version)

    def _ask(self, statement: str, parameters: tuple[object, ...]) -> Sequence[Any]:
        """Straight of the driver, since a job alone waits for eight of these in a row."""
        try:
            self._cursor.execute(statement, parameters)
            return self._cursor.fetchall()
        except self._driver.Error as error:
            is_dead = self._connection.connection.closed
            raise sa.exc.DBAPIError.instance(
                None, None, error, self._driver.Error, connection_invalidated=is_dead
            ) from error

    def _now(self) -> float:
        """By the database's clock, and a little behind it."""
        assert self._clock_offset is not None
        return time.monotonic() + self._clock_offset

    def _read(self, job_ids: list[str]) -> dict[str, Request]:
        """For a worker, it gives the requests of those that are queued, which it is about to claim."""
        found, requests = self._ask(_READ, (self._worker_id is not None, jsonio.dumps(job_ids))), {}
        self._clock_offset = found[-1][0] - time.monotonic()
        for _, conversation, job, request, *versions in found:
            if job is not None:
                seen = _Seen(postgres.as_conversation(conversation), postgres.as_job(job), *versions)
                self._taken[seen.job["id"]] = seen
            if request is not None:
                input, meta, options, *terms = request
                requests[seen.job["id"]] = Request(input, meta, JobOptions.read(options or {}), *terms)
        return requests

    def _keep(self, tx: Transaction, changes: dict[Change, list[Row]], version: str) -> None:
        if len(self._kept) > MAX_JOBS_KEPT:  # a job that others end is never taken out
            self._kept.clear()
        written = {
            table: {row["id"] for change, rows in changes.items() if change.table is table for row in rows}
            for table in (CONVERSATION, JOB)
        }
        for id, seen in self._taken.items():
            job = tx.job(id)
            shares_conversation = job.parent_id is not None or job.open_children
            if job.status == "running" and job.worker_id == self._worker_id and not shares_conversation:
                self._kept[id] = _Seen(
                    seen.conversation | vars(tx.conversation(job.conversation_id)),
                    vars(job),
                    version if job.conversation_id in written[CONVERSATION] else seen.conversation_version,
                    version if id in written[JOB] else seen.job_version,
                )
