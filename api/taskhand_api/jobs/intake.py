"""Accepting a job, by whichever door it comes: check it, commit it, and nothing else."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import JobRequest
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import limits, reading, schedules, submission
from taskhand._store.jobs.requests import check_turn, checked_job
from taskhand._store.jobs.submission import NewJob
from taskhand._store.jobs.waiting import questions
from taskhand.errors import (
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    PaymentRequiredError,
    TaskhandError,
)
from taskhand_api.access import tokens
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import agent_choice, files
from taskhand_api.services import Services

_OPEN_TO_TOKENS = {"agent", "conversation_id", "input", "files", "attachments", "metadata", "if_busy"}
_Make = Callable[..., Awaitable[WholeJob]]
"""Takes the `idempotency_key` and `request_hash` that the job is to be stored with."""


async def accept(
    api: Services,
    caller: Caller,
    request: JobRequest,
    idempotency_key: str | None = None,
    *,
    identity: JsonObject | None = None,
    ticket: str | None = None,
    **more: Any,
) -> WholeJob:
    """Once this returns, the job survives any crash. A repeat under the same key gives the same job.

    `identity` is the body that a repeat must match, if not `request`; `more` are fields of `NewJob`,
    with `spec` if the caller has already chosen the version.
    A job with no key may hold a unique `ticket` in its place.
    """
    request = _within_grant(caller, request)
    if idempotency_key is None:
        return await _deliver(api, caller, request, idempotency_key=ticket, **more)
    body = identity or request.model_dump(mode="json", exclude_defaults=True)
    return await once(api, caller, idempotency_key, body, partial(_deliver, api, caller, request, **more))


async def accept_once(
    api: Services, caller: Caller, request: JobRequest, key: str, request_hash: str, **more: Any
) -> WholeJob:
    """`accept`, under a key as it is stored. Whoever can name that key gets its job."""
    make = partial(_deliver, api, caller, _within_grant(caller, request), **more)
    return await _once(api, key, request_hash, make)


async def once(api: Services, caller: Caller, idempotency_key: str, body: Any, make: _Make) -> WholeJob:
    """The job that this key has made of this body, or else the one that `make` makes now."""
    # Each key, and each token's conversation, has idempotency keys of its own.
    owner = [caller.identity, caller.grant and caller.grant.conversation_id]
    return await _once(api, jsonio.fingerprint([*owner, idempotency_key]), jsonio.fingerprint(body), make)


async def _once(api: Services, key: str, request_hash: str, make: _Make) -> WholeJob:
    async with api.repeats.in_turn(key) as is_repeat:
        earlier = await api.store.read(reading.by_idempotency_key, key) if is_repeat else None
        if earlier is None:
            try:
                return await make(idempotency_key=key, request_hash=request_hash)
            except (TaskhandError, sa.exc.IntegrityError):
                # Any other repeat is looked for only when the unique index, or anything else, refuses.
                if (earlier := await api.store.read(reading.by_idempotency_key, key)) is None:
                    raise
    if earlier.request_hash != request_hash:
        message = "This Idempotency-Key was used with another body. Use a new key for a new job."
        raise InvalidInputError(message, code="idempotency_conflict")
    return earlier


async def _deliver(api: Services, caller: Caller, request: JobRequest, **more: Any) -> WholeJob:
    """As the answer to its conversation's open question, or else as a job."""
    if "follows_turn" in more or request.if_busy == "interrupt" or request.run_at is not None:
        return await _accept(api, caller, request, None, **more)
    message = message_of(caller, request, more["idempotency_key"], more.get("request_hash"))
    try:
        return await _accept(api, caller, request, message, **more)
    except (InvalidInputError, NotFoundError, OverloadedError, PaymentRequiredError):
        # What could not be a job may still be an answer.
        if message is None or (asker := await answer(api, caller, message)) is None:
            raise
        return asker


def message_of(
    caller: Caller, request: JobRequest, key: str | None, request_hash: str | None
) -> questions.Message | None:
    has_files = bool(request.files or request.attachments or request.input_file)
    if request.conversation_id is None or (request.input in (None, "") and not has_files):
        return None
    return questions.Message(
        conversation_id=caller.qualified(request.conversation_id),
        agent=request.agent,
        content=request.input,
        has_files=has_files,
        idempotency_key=key,
        request_hash=request_hash,
    )


async def answer(api: Services, caller: Caller, message: questions.Message) -> WholeJob | None:
    """The job that asked, or `None` if the message answers nothing."""
    try:
        take = partial(_take, caller=caller, message=message)
        return await api.store.write(take, conversation_id=message.conversation_id)
    except NotFoundError:
        return None


def _take(tx: Transaction, caller: Caller, message: questions.Message) -> WholeJob | None:
    caller.require_access(tx.conversation(message.conversation_id).agent, message.conversation_id)
    if (asker := questions.take(tx, message)) is not None:
        caller.require_access(asker.agent, asker.conversation_id)
    return asker


async def _accept(
    api: Services, caller: Caller, request: JobRequest, message: questions.Message | None, **more: Any
) -> WholeJob:
    conversation_id = request.conversation_id and caller.qualified(request.conversation_id)
    caller.require_access(request.agent, conversation_id)
    agent, scores = request.agent, None
    if agent is None:
        best, scores = await agent_choice.choose(api, caller, request)
        agent = best.name
    spec = more.pop("spec", None) or await api.catalog.choose(agent, conversation_id)
    if request.required_capabilities:
        agent_choice.require_capabilities([spec], request)
    if not caller.is_operator:
        limits.check_job(spec, request)
    new = await checked_job(spec, request, api.settings, tenant=caller.tenant, key_name=caller.name, **more)
    new.options.scores, new.options.pin = scores, api.catalog.pin(agent)
    await files.require(api, caller, new.files)
    if new.history:
        new = replace(new, history_files=await files.in_history(api, caller, new.history))
    return await commit(api, caller, new, message)


async def commit(
    api: Services, caller: Caller, new: NewJob, message: questions.Message | None = None
) -> WholeJob:
    if new.kind == "agent":
        await api.caps.require_money(new.tenant, new.spec)
    await api.backlog.require_room(new.tenant)
    if caller.grant is not None:
        new = _as_granted(api, caller.grant, new)
    submit = partial(_submit, caller=caller, new=new, message=message)
    size = len(jsonio.dump_bytes([new.input, new.options.attachments, new.history]))
    with api.traced(new):
        return await api.store.write(submit, conversation_id=new.conversation_id, create=True, size=size)


def _submit(tx: Transaction, caller: Caller, new: NewJob, message: questions.Message | None) -> WholeJob:
    if message is not None and (asker := _take(tx, caller, message)) is not None:
        return asker
    if new.conversation_id is not None:
        conversation = tx.conversation(new.conversation_id)
        caller.require_access(conversation.agent, new.conversation_id)
        check_turn(new, conversation)
    if new.schedule is not None:
        return schedules.run_now(tx, new.schedule, new)
    return submission.submit(tx, new)


def _as_granted(api: Services, grant: tokens.Grant, new: NewJob) -> NewJob:
    """What tools may trust is fixed at minting. The metadata that the holder sent is kept apart."""
    options = replace(
        new.options, memory_scope=grant.memory_scope or "", user=grant.user, client_metadata=new.metadata
    )
    return replace(new, options=options, metadata=tokens.metadata_of(api.settings, grant))


def _within_grant(caller: Caller, request: JobRequest) -> JobRequest:
    grant = caller.grant
    if grant is None:
        return request
    if refused := sorted(request.model_dump(exclude_defaults=True).keys() - _OPEN_TO_TOKENS):
        raise ForbiddenError(f'A conversation token may not set "{refused[0]}".')
    fixed = {"agent": grant.agent_for(request.agent), "memory_scope": grant.memory_scope}
    return request.model_copy(
        update=fixed | {"conversation_id": request.conversation_id or grant.conversation_id}
    )
