"""One transaction: the rows that it has locked, held in memory, and the changes that it will write."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from operator import itemgetter
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand._core.messaging.notices import Doorbell, Outbox
from taskhand._store.db import trails
from taskhand._store.db.dialect.base import Change, Dialect, Mode, Row, Terms
from taskhand._store.db.tables.columns import as_rows, unknown
from taskhand._store.db.tables.conversations import (
    CONVERSATION,
    CONVERSATION_COLUMNS,
    EVENT,
    NO_JOB,
    ConversationRow,
)
from taskhand._store.db.tables.jobs import JOB, JOB_COLUMNS, JobRow, WholeJob

T = TypeVar("T")
P = ParamSpec("P")

# All that most steps change of their job.
_PROGRESS = (
    *("id", "events", "run_seconds", "strikes", "reserved", "cost_usd", "unconfirmed_usd"),
    *("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"),
)
_MUTABLE = {
    JOB: tuple(dict.fromkeys([*_PROGRESS, *JOB_COLUMNS[JOB_COLUMNS.index("status") :]])),
    CONVERSATION: ("id", *CONVERSATION_COLUMNS[CONVERSATION_COLUMNS.index("agent") :]),
}
_MUTABLE_VALUES = {table: itemgetter(*names) for table, names in _MUTABLE.items()}
_KEY_OF = {table: itemgetter(*table.primary_key.columns.keys()) for table in JOB.metadata.tables.values()}
_SELECT_JOBS = sa.select(*JOB.c[JOB_COLUMNS])


def _as_record(kind: type[T], row: Row) -> T:
    """The row becomes its attributes: passing sixty keywords would be much of a write's cost."""
    record = object.__new__(kind)
    record.__dict__ = row
    return record


class Request(NamedTuple):
    """What a claim needs besides the job's row. No lock guards it."""

    input: Any
    meta: JsonObject
    options: JobOptions
    is_stopped: bool | None
    weight: float | None
    max_running: int | None


class NeedsLocks(BaseException):
    """A transaction that only assumes its rows cannot go on. No write may catch it."""


class Transaction:
    """Shared by a group of writes, which run one after another and then commit together.

    A write changes a job or a conversation by setting its attributes (replace a JSON value, never
    mutate it), and other tables through `insert`, `upsert` and `update`. Nothing reaches the database
    until the commit or the next `execute`. A write may be run again, so it must have no other effect.
    """

    def __init__(self, connection: sa.Connection, dialect: Dialect) -> None:
        self._connection = connection
        self._assumes = False
        self.dialect = dialect
        self.now = 0.0
        self.outbox = Outbox()
        self.terms: dict[str, Terms] = {}
        """By tenant, for those of the locked conversations."""
        self.requests: dict[str, Request] = {}
        """Of queued jobs, as far as they have been read."""
        self._jobs: dict[str, JobRow] = {}
        self._conversations: dict[str, ConversationRow] = {}
        self._stored: dict[tuple[sa.Table, str], tuple[Any, ...]] = {}
        self._pending: dict[tuple[sa.Table, Any], tuple[Mode, Row]] = {}
        self._shared: dict[Hashable, Any] = {}
        self._increments: dict[tuple[sa.Table, Any], Row] = {}

    @property
    def connection(self) -> sa.Connection:
        if self._assumes:
            raise NeedsLocks
        return self._connection

    def assume(self, now: float, conversations: list[Row], jobs: list[Row]) -> None:
        """In place of `lock`, for a writer that will check these rows as it writes `last_changes`."""
        self.now, self._assumes = now, True
        self._take(conversations, jobs)

    def lock(
        self, conversation_ids: Collection[str], job_ids: Collection[str], create: Collection[str]
    ) -> None:
        """Called once, before any write: there is one lock per conversation, taken in one order.

        Then come those of their tenants that have a monthly budget, in one order too, and before any other.
        """
        if create:
            rows = [vars(ConversationRow(id=id, created_at=0.0)) for id in sorted(create)]
            self.connection.execute(self.dialect.insert(CONVERSATION).on_conflict_do_nothing(), rows)
        self.now, conversations, jobs = self.dialect.lock(self.connection, conversation_ids, job_ids)
        if not {row["id"] for row in conversations}.issuperset(create):
            return self.lock(conversation_ids, job_ids, create)  # it was erased while we waited for it
        self._take(conversations, jobs)
        if capped := [tenant for tenant, terms in self.terms.items() if terms.is_capped]:
            self.dialect.lock_tenants(self.connection, capped)
        if new := [row["id"] for row in conversations if not row["created_at"]]:
            self.execute(CONVERSATION.update().where(CONVERSATION.c.id.in_(new)).values(created_at=self.now))
        return None

    def lock_shared(self) -> None:
        """One lock serves all that conversations share, since two could deadlock."""
        self.dialect.lock_name(self.connection, "shared")

    def _take(self, conversations: list[Row], jobs: list[Row]) -> None:
        for row in conversations:
            self.terms[tenancy.owner(row["id"])] = Terms(row.pop("is_capped"), row.pop("secrets_set_at"))
            self._conversations[row["id"]] = _as_record(ConversationRow, row)
            self._stored[CONVERSATION, row["id"]] = _MUTABLE_VALUES[CONVERSATION](row)
        for row in jobs:
            self._adopt(row)

    def conversation(self, conversation_id: str) -> ConversationRow:
        if conversation_id not in self._conversations:
            raise unknown("conversation", conversation_id)
        return self._conversations[conversation_id]

    def job(self, job_id: str) -> JobRow:
        """A job of a locked conversation."""
        if job_id not in self._jobs and not self.jobs(JOB.c.id == job_id):
            raise unknown("job", job_id)
        return self._jobs[job_id]

    def root(self, job: JobRow) -> JobRow:
        return job if job.parent_id is None else self.root(self.job(job.parent_id))

    def has_job(self, job_id: str) -> bool:
        return job_id in self._jobs

    def locked_jobs(self) -> Collection[JobRow]:
        return self._jobs.values()

    def jobs(
        self, *conditions: sa.ColumnElement[bool] | sa.TextClause, limit: int | None = None
    ) -> list[JobRow]:
        """The matching jobs of a locked conversation, in the order of their turns."""
        found = self.execute(_SELECT_JOBS.where(*conditions).order_by(JOB.c.turn, JOB.c.id).limit(limit))
        return [self._jobs.get(row["id"]) or self._adopt(row) for row in as_rows(found)]

    def _adopt(self, row: Row) -> JobRow:
        self._stored[JOB, row["id"]] = _MUTABLE_VALUES[JOB](row)
        job = self._jobs[row["id"]] = _as_record(JobRow, row)
        return job

    def add_conversation(self, conversation_id: str) -> ConversationRow:
        """With an id that nobody else knows yet, so it needs no lock."""
        self._conversations[conversation_id] = ConversationRow(id=conversation_id, created_at=self.now)
        return self._conversations[conversation_id]

    def add_job(self, job: WholeJob) -> None:
        self._jobs[job.id] = job

    def insert(self, table: sa.Table, row: Row) -> None:
        self._pending[table, _KEY_OF[table](row)] = ("insert", row)

    def upsert(self, table: sa.Table, row: Row) -> None:
        self._pending[table, _KEY_OF[table](row)] = ("upsert", row)

    def increment(self, table: sa.Table, key: Row, amounts: Mapping[str, float]) -> None:
        """Add to the counters of the row that has this key, as the last thing before the commit."""
        place = (table, _KEY_OF[table](key))
        if place not in self._increments:
            self._increments[place] = dict.fromkeys(table.c.keys(), 0) | key
        for name, amount in amounts.items():
            self._increments[place][name] += amount

    def update(self, table: sa.Table, row: Row) -> None:
        """`row` holds the primary key and the columns to set."""
        key = (table, _KEY_OF[table](row))
        mode, earlier = self._pending.get(key, ("update", {}))
        self._pending[key] = (mode, earlier | row)

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[Any]:
        """Run a statement that sees all changes so far. It costs round trips: keep it off the common path."""
        self.flush()
        return self.connection.execute(statement, parameters)

    def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`execute`, for a function that takes a connection."""
        self.flush()
        return query(self.connection, *args, **kwargs)

    def peek(self, query: sa.Executable, parameters: Any) -> sa.CursorResult[Any]:
        """Read what no lock guards and this transaction does not change."""
        return self._connection.execute(query, parameters)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """A value that is made once for the whole group."""
        if key not in self._shared:
            self._shared[key] = make()
        value: T = self._shared[key]
        return value

    def finish(self) -> None:
        self._write(self.last_changes())

    def flush(self) -> None:
        self._write(self._changes())

    def _write(self, changes: dict[Change, list[Row]]) -> None:
        if changes:
            self.dialect.write(self.connection, changes)

    def last_changes(self) -> dict[Change, list[Row]]:
        # Last and in order, so that two processes that add to the same rows cannot deadlock.
        for place in sorted(self._increments, key=lambda place: (place[0].name, place[1])):
            self._pending[place] = ("increment", self._increments[place])
        return self._changes()

    def _changes(self) -> dict[Change, list[Row]]:
        changes: dict[Change, list[Row]] = defaultdict(list)
        for table, records in ((CONVERSATION, self._conversations), (JOB, self._jobs)):
            for record_id, record in records.items():
                row = vars(record)
                values = _MUTABLE_VALUES[table](row)
                stored = self._stored.get((table, record_id))
                if stored is None:
                    if isinstance(record, WholeJob):
                        row = row | {"options": record.options.stored()}
                    changes[Change(table, "insert", tuple(row))].append(row)
                elif stored != values:
                    is_progress = table is JOB and stored[len(_PROGRESS) :] == values[len(_PROGRESS) :]
                    names = _PROGRESS if is_progress else _MUTABLE[table]
                    changes[Change(table, "update", names)].append(dict(zip(names, values)))  # noqa: B905
                self._stored[table, record_id] = values
        for (table, _), (mode, row) in self._pending.items():
            changes[Change(table, mode, tuple(row))].append(row)
        self._pending = {}
        return changes

    def emit(self, source: JobRow | ConversationRow, type: str, data: JsonObject) -> None:
        """Add an event. Its ids come from counters under the lock, so no reader ever sees a gap."""
        conversation = self._conversations[
            source.conversation_id if isinstance(source, JobRow) else source.id
        ]
        conversation.events += 1
        self.outbox.conversations.add(conversation.id)
        if source is conversation:
            return self._add_event(conversation, NO_JOB, None, type, data)
        source.events += 1
        if not trails.is_routine(type, data):
            return self._add_event(conversation, source.id, source.events, type, data)
        trail = conversation.trail
        if trail is not None and not trails.can_take(trail, source.id, conversation.events, source.events):
            self.insert(EVENT, vars(trails.as_row(conversation.id, trail)))
            trail = None
        place = {"job_id": source.id, "seq": conversation.events, "job_seq": source.events}
        conversation.trail = trails.extended(trail, place, type, data, self.now)
        return None

    def repeat_event(self, ancestor: JobRow, origin: JobRow, type: str, data: JsonObject) -> None:
        """Copy the event that a descendant has just added into this job's stream."""
        ancestor.events += 1
        conversation = self._conversations[ancestor.conversation_id]
        self._add_event(conversation, ancestor.id, ancestor.events, type, data, origin.id)

    def _add_event(
        self,
        conversation: ConversationRow,
        job_id: str,
        job_seq: int | None,
        type: str,
        data: JsonObject,
        origin_id: str | None = None,
    ) -> None:
        place = {"conversation_id": conversation.id, "seq": conversation.events, "job_id": job_id}
        event = {"job_seq": job_seq, "origin_id": origin_id, "type": type, "step": None, "data": data}
        self.insert(EVENT, place | event | {"created_at": self.now})

    def ring(self, job: JobRow) -> None:
        """Send the job's id to its queue once this commits. If the message is lost, the reaper sees it."""
        job.sent_at = self.now
        self.outbox.doorbells.append(Doorbell(job.id, job.agent, job.queue, job.priority, self.now))
