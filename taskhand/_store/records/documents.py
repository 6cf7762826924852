"""Rows as users see them: the shapes of `taskhand._core.schemas`, built without the cost of validation."""

from typing import Any

from pydantic import BaseModel

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._core.schemas.jobs import Approval, Question
from taskhand._core.spec import version_of
from taskhand._store.db.tables.jobs import PRIORITIES, ApprovalRow, WholeJob
from taskhand._store.db.tables.waits import WaitRow
from taskhand._store.records.steps import usage_of

_PRIORITY_NAMES = {number: name for name, number in PRIORITIES.items()}


def job_document(job: WholeJob) -> JsonObject:
    return {
        "id": job.id,
        "tenant": job.tenant,
        "agent": job.agent,
        "agent_version": version_of(job.spec_hash),
        "status": job.status,
        "waiting_on": job.waiting_on,
        "waiting_reason": job.waiting_reason or _usual_reason(job),
        "question": None,
        "unread_messages": [],
        "attempt": job.attempt,
        "input": job.input,
        "input_file": job.options.input_file,
        "encoding": job.options.encoding,
        "files": [file["id"] for file in job.options.files or ()],
        "context": job.options.context,
        "output_schema": job.options.output_schema,
        "output": job.output,
        "error": None if job.error_code is None else {"code": job.error_code, "message": job.error_message},
        "warnings": [{"code": code, "message": text} for code, text in (job.warnings or {}).items()],
        "conversation_id": tenancy.plain(job.conversation_id),
        "turn": job.turn,
        "parent_id": job.parent_id,
        "batch_id": job.batch_id,
        "schedule": job.schedule and tenancy.plain(job.schedule),
        "forked_from": job.options.forked_from,
        "user": job.options.user,
        "metadata": job.meta,
        "client_metadata": job.options.client_metadata,
        "usage": usage_of(job),
        "queue": job.queue,
        "priority": _PRIORITY_NAMES[job.priority],
        "worker": job.worker_id,
        "crashes": job.crashes,
        "key_name": job.key_name,
        "scores": job.options.scores,
        "created_at": timestamp(job.created_at),
        "started_at": timestamp(job.started_at),
        "retried_at": timestamp(job.retried_at),
        "finished_at": timestamp(job.finished_at),
    }


def _usual_reason(job: WholeJob) -> str | None:
    if job.waiting_on == "worker":
        return f'It needs a free worker on the queue "{job.queue}".'
    if job.waiting_on == "run_at":
        return f"It is scheduled for {timestamp(job.run_at)}."
    return None


def approval_document(approval: ApprovalRow) -> JsonObject:
    return document(Approval, approval, conversation_id=tenancy.plain(approval.conversation_id))


def question_document(question: WaitRow) -> JsonObject:
    return document(Question, question, conversation_id=tenancy.plain(question.conversation_id))


def document(shape: type[BaseModel], row: object, **others: Any) -> JsonObject:
    """The shape's fields, from `others` or else from the row's columns of the same names.

    An optional one that neither has is left out.
    """
    values = (row if isinstance(row, dict) else vars(row)) | others
    names = (name for name, field in shape.model_fields.items() if name in values or field.is_required())
    return {name: timestamp(values[name]) if name.endswith("_at") else values[name] for name in names}
