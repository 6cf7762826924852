"""Steps that wait for a time, a signal or an answer.

Whatever ends one does so under the conversation's lock, so a signal or an answer that races a timeout is
either taken by the step or not at all.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio, validation
from taskhand._core.jobs import a2a, answers
from taskhand._store.db.tables.columns import first_record, one_record, records
from taskhand._store.db.tables.jobs import JOB, SET_ASIDE, STEP, JobRow, StepRow
from taskhand._store.db.tables.waits import OPEN, OPEN_QUESTION, SIGNAL, UNREAD, WAIT, WaitRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle
from taskhand._store.records import messages, steps, webhooks
from taskhand._store.records.documents import question_document
from taskhand.errors import ConflictError, InvalidInputError, OverloadedError, TooLargeError

MAX_SIGNAL_BYTES = 256 * 1024
"""Of an answer too."""
MAX_UNREAD_SIGNALS = 1000
TIMEOUT = "wait_timeout"

_KEYS_AT_ONCE = 10_000  # a statement takes only so many values
_SIGNAL_NAME = re.compile(r"[\w.:-]{1,100}", re.ASCII)


def check_signal_name(name: str) -> None:
    if not (isinstance(name, str) and _SIGNAL_NAME.fullmatch(name)):
        raise InvalidInputError("A signal's name is 1 to 100 letters, digits and _.:-")


def _check_size(value: Any, what: str) -> None:
    if len(jsonio.dump_bytes(value)) > MAX_SIGNAL_BYTES:
        raise TooLargeError(f"{what} may have {MAX_SIGNAL_BYTES:,} bytes. Send a reference to the data.")


def begin(tx: Transaction, job: JobRow, wait: WaitRow) -> None:
    """Open a step's wait; the step has started in this commit."""
    if wait.kind == "signal" and _take_signal(tx, job, wait):
        return
    wait = replace(wait, tenant=job.tenant)
    tx.insert(WAIT, vars(wait))
    if wait.kind == "question":
        asked = {"id": wait.id, "job_id": job.id, "question": wait.question, "schema": wait.schema}
        root = lifecycle.tell_ancestors(tx, job, "question.asked", asked)
        webhooks.person_wanted(tx, root, "question.asked", question_document(wait))
        _push_question(tx, root, wait)
        tx.outbox.ended += {job.id, root.id}


def _push_question(tx: Transaction, root: JobRow, changed: WaitRow) -> None:
    """An A2A task shows its oldest open question, which is another once that has been asked or has ended."""
    if a2a.is_task(root.idempotency_key):
        asked = sa.select(WAIT).where(WAIT.c.conversation_id == root.conversation_id, sa.text(OPEN_QUESTION))
        first = first_record(WaitRow, tx.execute(asked.order_by(WAIT.c.id).limit(1)))
        if first is not None and first.id >= changed.id:
            message = a2a.question(first.id, first.question, first.schema)
            webhooks.push(tx, root, a2a.status(a2a.INPUT_REQUIRED, tx.now, message))


def look(tx: Transaction, job: JobRow, keys: Collection[str], *, are_all: bool) -> list[StepRow]:
    """End the waits whose time is up. Gives those of these steps that have ended, for whatever reason.

    If they `are_all` that the job may wait for, it has now had all its news.
    """
    job.woken = job.woken and not are_all
    for wait in _open_waits(tx, job, WAIT.c.expires_at <= tx.now):
        if wait.kind == "sleep":
            _end(tx, job, wait, None)
        else:
            what = f'signal "{wait.name}"' if wait.kind == "signal" else "answer"
            _end(tx, job, wait, None, error={"code": TIMEOUT, "message": f"No {what} came in time."})
        # A worker may look late, and what happened first must be heard first.
        steps.amend(tx, job, key=wait.step, finished_at=wait.expires_at)
    ended, listed = sa.select(STEP).where(STEP.c.job_id == job.id, STEP.c.status != "waiting"), list(keys)
    parts = (listed[start : start + _KEYS_AT_ONCE] for start in range(0, len(listed), _KEYS_AT_ONCE))
    found = (records(StepRow, tx.execute(ended.where(STEP.c.key.in_(part)))) for part in parts)
    return list(chain.from_iterable(found))


def withdraw(tx: Transaction, job: JobRow, key: str) -> None:
    """A workflow no longer wants this step's result: stop it and all that lies inside it."""
    children = (JOB.c.parent_id == job.id, steps.within(JOB.c.parent_key, key), JOB.c.finished_at.is_(None))
    for child in tx.jobs(*children) if job.open_children else ():
        lifecycle.cancel(tx, child, "Its parent no longer waits for it.")
    lifecycle.close_what_is_open(tx, job, key)
    own = (STEP.c.job_id == job.id, steps.within(STEP.c.key, key), STEP.c.kind == "signal")
    unheard = (STEP.c.status == "succeeded", sa.func.coalesce(STEP.c.heard_at, SET_ASIDE) == SET_ASIDE)
    for step in tx.execute(sa.select(*STEP.c["key", "name"]).where(*own, *unheard)).all():
        tx.execute(SIGNAL.update().filter_by(job_id=job.id, taken_by=step.key).values(taken_by=None))
        steps.finish(
            tx, job, key=step.key, kind="signal", name=step.name, status="failed", error=steps.WITHDRAWN
        )
        _offer_signals(tx, job, step.name)


def send_signal(
    tx: Transaction, job: JobRow, name: str, data: Any, idempotency_key: str | None = None
) -> None:
    check_signal_name(name)
    _check_size(data, "A signal")
    own = SIGNAL.c.job_id == job.id
    if idempotency_key is not None:
        same_key = sa.select(SIGNAL.c.name, SIGNAL.c.data).where(
            own, SIGNAL.c.idempotency_key == idempotency_key
        )
        if (earlier := tx.execute(same_key).first()) is not None:
            if tuple(earlier) != (name, data):
                message = "This Idempotency-Key was used with another signal. Use a new key for a new one."
                raise InvalidInputError(message, code="idempotency_conflict")
            return
    if job.finished_at is not None:
        raise ConflictError("The job has ended, so it takes no more signals.", code="job_ended")
    unread = tx.execute(sa.select(sa.func.count()).where(own, sa.text(UNREAD))).scalar_one()
    if unread >= MAX_UNREAD_SIGNALS and not _listening(tx, job, name):  # or it could never get past them
        message = f"The job has {MAX_UNREAD_SIGNALS:,} unread signals. Wait until it has taken some."
        raise OverloadedError(message, code="too_many_signals")
    tx.emit(job, "signal.received", {"name": name})
    signal = {"job_id": job.id, "number": job.events, "name": name, "data": data, "created_at": tx.now}
    tx.insert(SIGNAL, signal | {"idempotency_key": idempotency_key})
    _offer_signals(tx, job, name)


def _listening(tx: Transaction, job: JobRow, name: str) -> list[WaitRow]:
    in_time = WAIT.c.expires_at.is_(None) | (WAIT.c.expires_at > tx.now)
    return _open_waits(tx, job, WAIT.c.kind == "signal", WAIT.c.name == name, in_time)


def _offer_signals(tx: Transaction, job: JobRow, name: str) -> None:
    for wait in _listening(tx, job, name):
        if not _take_signal(tx, job, wait):
            return
        lifecycle.wake(tx, job)


def _take_signal(tx: Transaction, job: JobRow, wait: WaitRow) -> bool:
    unread = sa.select(SIGNAL.c.number, SIGNAL.c.data).filter_by(job_id=job.id, name=wait.name)
    signal = tx.execute(unread.where(sa.text(UNREAD)).order_by(SIGNAL.c.number).limit(1)).first()
    if signal is not None:
        tx.update(SIGNAL, {"job_id": job.id, "number": signal.number, "taken_by": wait.step})
        _end(tx, job, wait, signal.data)
    return signal is not None


def get_question(connection: sa.Connection, question_id: str) -> WaitRow:
    found = connection.execute(sa.select(WAIT).filter_by(id=question_id, kind="question"))
    return one_record(WaitRow, found, "question", question_id)


def answer(tx: Transaction, question_id: str, value: Any) -> None:
    """The write must lock the question's conversation."""
    wait = tx.read(get_question, question_id)
    if not wait.is_open(tx.now):
        status = "expired" if wait.status == "open" else wait.status
        raise ConflictError(f"The question is already {status}.", code="already_answered")
    _check_size(value, "An answer")
    if fault := validation.violation(wait.schema or {}, value):
        raise answers.misfit(fault, errors=validation.field_errors(wait.schema or {}, value, "answer"))
    job = tx.job(wait.job_id)
    lifecycle.tell_ancestors(tx, job, "question.answered", {"id": wait.id, "job_id": job.id, "answer": value})
    if job.turn is not None and "/" not in wait.step:  # a tool's question lies within its call and result
        for role, content in (("assistant", wait.question), ("user", jsonio.as_text(value))):
            body = {"role": role, "content": content}
            messages.add(tx, job, key=f"{wait.step}/{role}", body=body, in_history=True)
    _end(tx, job, wait, value)
    lifecycle.wake(tx, job)


def open_in(connection: sa.Connection, conversation_id: str) -> list[WaitRow]:
    query = sa.select(WAIT).where(WAIT.c.conversation_id == conversation_id, sa.text(OPEN))
    return records(WaitRow, connection.execute(query.order_by(WAIT.c.id)))


def end_early(tx: Transaction, wait: WaitRow, output: Any, error: str | None) -> None:
    """For a replay, in which a wait ends at once as it was recorded. An error is its timeout."""
    job = tx.job(wait.job_id)
    if _open_waits(tx, job, WAIT.c.id == wait.id):
        _end(tx, job, wait, output, None if error is None else {"code": TIMEOUT, "message": error})
        lifecycle.wake(tx, job)


def _open_waits(tx: Transaction, job: JobRow, *conditions: sa.ColumnElement[bool]) -> list[WaitRow]:
    query = sa.select(WAIT).where(WAIT.c.job_id == job.id, sa.text(OPEN), *conditions)
    return records(WaitRow, tx.execute(query.order_by(WAIT.c.id)))


def _end(
    tx: Transaction, job: JobRow, wait: WaitRow, output: Any, error: dict[str, str] | None = None
) -> None:
    if wait.kind == "question":
        tx.update(WAIT, {"id": wait.id, "status": "expired" if error else "answered"})
        _push_question(tx, tx.root(job), wait)
    else:
        tx.execute(WAIT.delete().filter_by(id=wait.id))
    status = "failed" if error else "succeeded"
    steps.finish(
        tx, job, key=wait.step, kind=wait.kind, name=wait.name, status=status, output=output, error=error
    )
