"""Approvals and questions as interrupts, and a run's `resume` as their decisions and answers."""

import re
import time
from functools import partial

from ag_ui import core as ag
from pydantic import BaseModel, ConfigDict, Field

from taskhand._core.jobs import answers
from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._core.schemas.jobs import Decision
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import ApprovalRow, WholeJob
from taskhand._store.db.tables.waits import WaitRow
from taskhand._store.jobs import lifecycle
from taskhand._store.jobs.waiting import approvals, waits
from taskhand._store.jobs.waiting import questions as stored_questions
from taskhand._store.records import steps
from taskhand.errors import ConflictError, InvalidInputError
from taskhand_api.adapters.ag_ui import ids
from taskhand_api.adapters.ag_ui.page import warning
from taskhand_api.adapters.ag_ui.thread import Thread
from taskhand_api.jobs import control, questions

AT_ONCE = 100
"""Of each kind. The run that answers these gets the next."""

_ID = re.compile(r"(approval|question):([0-9a-f-]{36}):(\d{1,9})")
"""It ends with the last event that the page has had, which is where the next run goes on."""


class _Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, title="Approval")

    approved: bool
    edited_arguments: JsonObject | None = Field(None, alias="editedArgs")
    reason: str | None = None


async def holding_up(thread: Thread, job: WholeJob, after: int) -> list[ag.Interrupt]:
    """What the caller can answer. An approval that is another's to give is waited for."""
    read = thread.api.store.read
    first: JsonObject = {"conversation_id": thread.id, "agents": None, "after": None, "limit": AT_ONCE}
    asked, _ = await read(stored_questions.page, status="open", job=job, now=time.time(), **first)
    found = [_of_question(question, after) for question in asked]
    if thread.caller.may("approve"):
        pending, _ = await read(approvals.page, status="pending", job_id=None, **first)
        found += [_of_approval(approval, job, after) for approval in pending]
    return found


def _of_question(question: WaitRow, after: int) -> ag.Interrupt:
    return ag.Interrupt(
        id=f"question:{question.id}:{after}",
        reason="input_required",
        message=question.question,
        response_schema=question.schema,
        expires_at=timestamp(question.expires_at),
    )


def _of_approval(approval: ApprovalRow, job: WholeJob, after: int) -> ag.Interrupt:
    is_shown = approval.job_id == job.id  # a sub-agent's calls are not
    return ag.Interrupt(
        id=f"approval:{approval.id}:{after}",
        reason="tool_call" if is_shown else "confirmation",
        message=" ".join(filter(None, [f'Approve the call of "{approval.tool}"?', approval.why])),
        tool_call_id=ids.of_step(job.id, approval.step) if is_shown else None,
        response_schema=_Verdict.model_json_schema(),
        expires_at=timestamp(approval.expires_at),
        metadata={"tool": approval.tool, "arguments": approval.arguments},
    )


async def resume(thread: Thread) -> tuple[WholeJob | None, int, list[ag.BaseEvent]]:
    """Gives the turn that was interrupted, the event to go on from, and a warning for each late answer."""
    turn, after, warnings = None, 0, list[ag.BaseEvent]()
    if len(thread.run.resume or ()) > 2 * AT_ONCE:
        raise InvalidInputError(f"resume: there may be at most {2 * AT_ONCE} entries.")
    for entry in thread.run.resume or ():
        if (match := _ID.fullmatch(entry.interrupt_id)) is None:
            raise InvalidInputError("resume: an interruptId must be that of an interrupt.")
        read = approvals.get if match[1] == "approval" else waits.get_question
        asked: ApprovalRow | WaitRow = await thread.api.store.read(read, match[2])
        turn = await control.find_job(thread.api, thread.caller, asked.job_id)
        if asked.conversation_id != thread.id:
            raise InvalidInputError("resume: that interrupt is of another thread.")
        while turn.parent_id is not None:
            turn = await control.find_job(thread.api, thread.caller, turn.parent_id)
        try:
            if isinstance(asked, ApprovalRow):
                await _decide(thread, asked, entry)
            else:
                await _answer(thread, asked, entry, turn)
        except ConflictError as error:  # refusing the run would leave the page with no way on
            warnings.append(warning(error.code, f"{error.message} This answer did not count."))
        after = min(int(match[3]), turn.events)
    return turn, after, warnings


async def _decide(thread: Thread, approval: ApprovalRow, entry: ag.ResumeEntry) -> None:
    payload = False if entry.status == "cancelled" else entry.payload
    verdict = _Verdict.model_validate(payload if isinstance(payload, dict) else {"approved": payload})
    decision = Decision(approve=verdict.approved, arguments=verdict.edited_arguments, reason=verdict.reason)
    try:
        await control.decide_approval(thread.api, thread.caller, approval.id, decision)
    except ConflictError:
        made = await thread.api.store.read(approvals.get, approval.id)
        is_approved = made.status == "approved"
        if is_approved != decision.approve or (is_approved and made.edited_arguments != decision.arguments):
            raise


async def _answer(thread: Thread, question: WaitRow, entry: ag.ResumeEntry, turn: WholeJob) -> None:
    api = thread.api
    if entry.status == "cancelled":
        await api.store.write(partial(_abandon, question_id=question.id, turn_id=turn.id), job_id=turn.id)
        return
    value = answers.read(question.schema or {}, entry.payload)
    try:
        await questions.answer(api, thread.caller, question.id, value)
    except ConflictError:
        step = await api.store.read(steps.find, question.job_id, question.step)
        if step is None or (step.status, step.output) != ("succeeded", value):
            raise


def _abandon(tx: Transaction, question_id: str, turn_id: str) -> None:
    """A turn cannot go on without its answer, unless the time for that is up."""
    if tx.read(waits.get_question, question_id).is_open(tx.now):
        lifecycle.cancel(tx, tx.job(turn_id), "The user declined to answer its question.")
