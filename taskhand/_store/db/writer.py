"""Group commit: one thread takes whatever writes are waiting and commits them together."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sqlalchemy as sa

from taskhand._core.messaging.notices import Outbox
from taskhand._store.db import outages
from taskhand._store.db.backlog import Backlog
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.dialect.postgres import Postgres
from taskhand._store.db.optimistic import Optimist
from taskhand._store.db.tables.fleet import RECEIPT
from taskhand._store.db.transaction import NeedsLocks, Transaction
from taskhand.errors import UnavailableError

_PAUSE_SECONDS = 0.25

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Write:
    apply: Callable[[Transaction], Any]
    conversation_id: str | None
    job_id: str | None
    create: bool
    size: int
    future: "asyncio.Future[Any]"
    sent_at: float = field(default_factory=time.monotonic)
    result: Any = None
    error: BaseException | None = None


class _WriteFailed(Exception):
    """One write raised, and its group was rolled back."""


class Writer:
    """With a `worker_id`, writes wait out an outage and are applied exactly once. Without, they fail."""

    def __init__(self, dialect: Dialect, announce: Callable[[Outbox], None], worker_id: str | None) -> None:
        self._dialect = dialect
        self._announce = announce
        self._worker_id = worker_id
        self._loop = asyncio.get_running_loop()
        self._waiting: Backlog[Write] = Backlog()
        self._connection: sa.Connection | None = None
        self._optimist: Optimist | None = None
        self._gathered: list[Write] = []
        self._serving: Write | None = None
        self._serial = 0
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="taskhand-writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write) -> None:
        if not self._gathered:
            self._loop.call_soon(self._hand_over)
        self._gathered.append(write)

    def _hand_over(self) -> None:
        """Once the loop has run all that was ready, so that their writes share a commit."""
        gathered, self._gathered = self._gathered, []
        for write in gathered:
            self._waiting.put(write)

    @property
    def lag_seconds(self) -> float:
        """How long the first write of the group under way has waited."""
        first = self._serving
        return time.monotonic() - first.sent_at if first else 0

    def close(self) -> None:
        """Commit what is waiting, unless the database is away, and stop."""
        self._closing = True
        self._waiting.put(None)
        self._thread.join(timeout=10)

    def _serve(self) -> None:
        while group := self._waiting.next_group():
            self._serving = group[0]
            self._settle(group)
            self._serving = None
        self._disconnect()

    def _settle(self, group: list[Write]) -> None:
        """Commit the group, or find the writes that keep it from committing and fail those alone."""
        failures = 0
        while group:
            try:
                self._deliver(group, self._commit(group))
                return None
            except _WriteFailed:
                # Those before it commit by themselves, or each further failure would run them once more.
                at = next(at for at, write in enumerate(group) if write.error)
                self._settle(group[:at])
                self._deliver([group[at]], None)
                group = group[at + 1 :]
            except UnavailableError as error:  # in doubt, so it must not run again
                return self._fail(group, error)
            except Exception as error:
                if not self._dialect.is_outage(error):
                    return self._isolate(group, error)
                self._disconnect()
                failures += 1
                # The first failure may only mean that the connection was stale.
                if failures > 1 and not self._wait_for_database(error, first=failures == 2):
                    return self._fail(group, outages.reported(error))
        return None

    def _isolate(self, group: list[Write], error: Exception) -> None:
        if len(group) == 1:
            return self._fail(group, error)
        half = len(group) // 2
        self._settle(group[:half])
        return self._settle(group[half:])

    def _wait_for_database(self, error: Exception, *, first: bool) -> bool:
        if self._worker_id is None or self._closing:
            return False
        if first:
            log.warning("%s Writes are kept until it is back.", outages.unavailable(outages.reason(error)))
        time.sleep(_PAUSE_SECONDS)
        return True

    def _commit(self, group: list[Write]) -> Outbox:
        connection = self._connect()
        if self._optimist is not None and (outbox := self._commit_at_once(self._optimist, group)):
            return outbox
        try:
            self._dialect.begin(connection, by_key=True)
            tx = self._apply(connection, group)
        except BaseException:
            self._roll_back(connection)
            raise
        self._conclude(partial(connection.exec_driver_sql, "COMMIT"))
        return tx.outbox

    def _commit_at_once(self, optimist: Optimist, group: list[Write]) -> Outbox | None:
        job_ids = {write.job_id for write in group if write.job_id}
        tx = optimist.begin(job_ids, is_simple=not any(write.conversation_id for write in group))
        if tx is None:
            return None
        try:
            self._run(tx, group)
            self._conclude(partial(optimist.commit, tx, self._serial))
        except (NeedsLocks, _WriteFailed):  # a write may have failed only since its rows were out of date
            for write in group:
                write.error = None
            optimist.rest()
            return None
        return tx.outbox

    def _apply(self, connection: sa.Connection, group: list[Write]) -> Transaction:
        tx = Transaction(connection, self._dialect)
        tx.lock(
            {write.conversation_id for write in group if write.conversation_id},
            {write.job_id for write in group if write.job_id},
            {write.conversation_id for write in group if write.conversation_id and write.create},
        )
        self._run(tx, group)
        tx.finish()
        return tx

    def _run(self, tx: Transaction, group: list[Write]) -> None:
        for write in group:
            try:
                write.result = write.apply(tx)
            except sa.exc.DBAPIError:
                raise  # it may be about an earlier write's rows
            except Exception as error:
                write.error = error
                raise _WriteFailed from None
        if self._worker_id is not None:
            self._serial += 1
            tx.upsert(RECEIPT, {"worker_id": self._worker_id, "serial": self._serial})

    def _conclude(self, commit: Callable[[], object]) -> None:
        try:
            commit()
        except Exception as error:
            self._disconnect()
            if not self._dialect.is_outage(error):
                raise
            if self._worker_id is None:
                # It may have committed, so it must not run again: the caller has to look.
                raise outages.reported(error) from error
            if not self._did_commit():
                raise

    def _did_commit(self) -> bool:
        # Writing the row waits for the transaction in doubt, should the server still be running it. And one
        # that has not come as far as the row will find a later serial there, and write nothing.
        doubted, self._serial = self._serial, self._serial + 1
        insert = self._dialect.insert(RECEIPT).values(worker_id=self._worker_id, serial=self._serial)
        serial = sa.case((RECEIPT.c.serial == doubted, doubted), else_=self._serial)
        ask = insert.on_conflict_do_update(index_elements=["worker_id"], set_={"serial": serial})
        while True:
            try:
                return bool(self._connect().execute(ask.returning(RECEIPT.c.serial)).scalar() == doubted)
            except sa.exc.DBAPIError as error:
                self._disconnect()
                if not self._wait_for_database(error, first=False):
                    raise outages.reported(error) from error

    def _connect(self) -> sa.Connection:
        if self._connection is None:
            self._connection = self._dialect.engine.connect()
            if isinstance(self._dialect, Postgres) and self._dialect.dedicate(self._connection):
                self._optimist = Optimist(self._connection, self._dialect, self._worker_id)
        return self._connection

    def _roll_back(self, connection: sa.Connection) -> None:
        try:
            connection.exec_driver_sql("ROLLBACK")
        except sa.exc.SQLAlchemyError:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                self._connection.invalidate()  # it may be inside a transaction
                self._connection.close()
            self._connection = self._optimist = None

    def _fail(self, group: list[Write], error: BaseException) -> None:
        for write in group:
            write.error = error
        self._deliver(group, None)

    def _deliver(self, group: list[Write], outbox: Outbox | None) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._resolve, group, outbox)

    def _resolve(self, group: list[Write], outbox: Outbox | None) -> None:
        if outbox is not None:
            self._announce(outbox)
        for write in group:
            if write.future.done():
                continue
            if write.error is None:
                write.future.set_result(write.result)
            else:
                write.future.set_exception(write.error)
