"""Listing and answering questions, within the caller's rights, by whichever door."""

import time
from functools import partial
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store import Transaction
from taskhand._store.db import paging
from taskhand._store.db.tables.jobs import JobRow, WholeJob
from taskhand._store.db.tables.waits import WaitRow
from taskhand._store.jobs.waiting import questions, waits
from taskhand._store.records import inbox
from taskhand._store.records.documents import question_document
from taskhand.errors import ConflictError
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import control
from taskhand_api.services import Services


async def page(
    api: Services,
    caller: Caller,
    *,
    status: str = "open",
    job_id: str | None = None,
    conversation_id: str | None = None,
    after: str | None = None,
    limit: int,
) -> paging.Page[JsonObject]:
    if conversation_id is None:
        conversation_id = caller.conversation_id
    caller.require_access(None, conversation_id)
    found, more = await api.store.read(
        questions.page,
        status=status,
        job=None if job_id is None else await control.find_job(api, caller, job_id),
        conversation_id=conversation_id,
        agents=caller.agents,
        now=time.time(),
        after=after,
        limit=limit,
    )
    return paging.Page([question_document(question) for question in found], more)


async def find(api: Services, caller: Caller, question_id: str) -> WaitRow:
    question = await api.store.read(waits.get_question, question_id)
    await control.find_job(api, caller, question.job_id)
    return question


async def answer(api: Services, caller: Caller, question_id: str, value: Any) -> JsonObject:
    question = await find(api, caller, question_id)
    await api.store.write(partial(waits.answer, question_id=question_id, value=value), job_id=question.job_id)
    return question_document(question) | {"status": "answered"}


async def steer(
    api: Services, caller: Caller, job_id: str, content: str, idempotency_key: str | None = None
) -> WholeJob:
    """A message to a job answers its open question. If it has none, the message is for its model."""
    spec = await api.catalog.pinned((await control.find_job(api, caller, job_id)).spec_hash)
    key = idempotency_key and jsonio.fingerprint([caller.identity, idempotency_key])

    def once(tx: Transaction, job: JobRow) -> None:
        if not (key and inbox.is_repeat(tx, job, key, content)):
            deliver(tx, job, spec, content)

    return await control.change_job(api, caller, job_id, once)


def deliver(tx: Transaction, job: JobRow, spec: AgentSpec, content: Any) -> bool:
    """Whether the message was an answer."""
    if questions.answer_within(tx, job, content):
        return True
    if spec.strategy == "workflow":
        message = "A workflow takes a message only as the answer to its open question. Send it a signal."
        raise ConflictError(message, code="not_steerable")
    inbox.steer(tx, job, jsonio.as_text(content))
    return False
