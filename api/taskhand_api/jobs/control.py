"""Finding and changing a job or a conversation, within the caller's rights, by whichever door."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from taskhand._core import validation
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Decision
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store import Transaction
from taskhand._store.db import scope
from taskhand._store.db.tables.conversations import ConversationRow, WholeConversation
from taskhand._store.db.tables.jobs import ApprovalRow, JobRow, WholeJob
from taskhand._store.jobs import reading
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records import conversations
from taskhand._store.records.agents import fleet
from taskhand._store.records.documents import job_document
from taskhand.errors import InvalidInputError
from taskhand_api.access.auth import Caller
from taskhand_api.services import Services

T = TypeVar("T")

_SILENT = "Its worker is silent. The next live one will resume it at its last recorded step."


async def find_job(api: Services, caller: Caller, job_id: str) -> WholeJob:
    job = await api.store.read(reading.get, job_id)
    root = job  # a child is seen by whoever may see its root
    while caller.agents is not None and root.parent_id is not None:
        root = await api.store.read(reading.get, root.parent_id)
    caller.require_access(root.agent, root.conversation_id)
    return job


def shown_to(caller: Caller, job: WholeJob) -> JsonObject:
    """A token reads back only the metadata that a token sent, and only the operator sees any server."""
    document = job_document(job)
    if not caller.is_operator:
        document["worker"] = None
        document["waiting_reason"] = scope.told(document["waiting_reason"], job.waiting_on)
        document["error"] = scope.told_error(document["error"])
    return document if caller.grant is None else document | {"metadata": job.options.client_metadata}


async def as_they_stand(api: Services, jobs: list[WholeJob]) -> list[WholeJob]:
    """Only a live worker moves a job off a dead one. Until then its row says that all is well."""
    holders = {job.worker_id for job in jobs if job.status == "running"}
    silent = holders and await api.store.read(fleet.silent, api.store.dialect, holders)
    return [
        replace(job, waiting_on="worker", waiting_reason=_SILENT)
        if job.status == "running" and job.worker_id in silent
        else job
        for job in jobs
    ]


async def change_job(
    api: Services, caller: Caller, job_id: str, change: Callable[[Transaction, JobRow], object]
) -> WholeJob:
    """Apply a change under the job's lock, and give the job as that left it."""
    job = await find_job(api, caller, job_id)

    def apply(tx: Transaction) -> JsonObject:
        change(tx, tx.job(job_id))
        return dict(vars(tx.job(job_id)))

    return replace(job, **await api.store.write(apply, job_id=job_id))


async def decide_approval(api: Services, caller: Caller, approval_id: str, decision: Decision) -> ApprovalRow:
    caller.require("approve")
    approval = await api.store.read(approvals.get, approval_id)
    job = await find_job(api, caller, approval.job_id)
    arguments = decision.arguments if decision.approve else None
    for tool in (await api.catalog.pinned(job.spec_hash)).tools if arguments is not None else ():
        if tool.name == approval.tool and (fault := validation.violation(tool.parameters, arguments)):
            raise InvalidInputError(f"Invalid arguments: {fault}", code="invalid_arguments")
    decide = partial(
        approvals.decide,
        approval_id=approval_id,
        status="approved" if decision.approve else "rejected",
        arguments=arguments,
        reason=decision.reason,
        decided_by=caller.name or "anonymous",
    )
    return await api.store.write(decide, job_id=approval.job_id)


async def find_conversation(
    api: Services, caller: Caller, conversation_id: str, agent: str | None = None
) -> tuple[WholeConversation | None, AgentSpec | None]:
    """The conversation, if it exists yet, and its agent: that of its latest job, else the one named."""
    conversation = await api.store.read(conversations.find, conversation_id)
    name = stored = conversation.agent if conversation else None
    if conversation is None or not conversation.turns:
        name = (caller.grant.agent if caller.grant else agent) or name
    caller.require_access(stored, conversation_id)
    caller.require_access(name, conversation_id)
    if name is None:
        return conversation, None
    if conversation and conversation.spec_hash and name == stored and name not in await api.catalog.agents():
        return conversation, await api.catalog.pinned(conversation.spec_hash)  # the agent has been removed
    spec = await api.catalog.stored(name)
    side = version_of((conversation and conversation.spec_hash) or "")
    if side in (api.catalog.traffic(name) or ()):  # under a split, the conversation keeps its side
        spec = await api.catalog.version(name, side)
    return conversation, spec


def state_of(conversation: WholeConversation | None, spec: AgentSpec | None) -> JsonObject:
    if conversation is not None and conversation.state is not None:
        return conversation.state
    return spec.initial_state if spec else {}


async def change_conversation(
    api: Services,
    conversation_id: str,
    spec: AgentSpec | None,
    change: Callable[[Transaction, ConversationRow], T],
) -> T:
    def apply(tx: Transaction) -> T:
        conversation = tx.conversation(conversation_id)
        if spec is not None and not conversation.turns:
            conversation.agent, conversation.spec_hash = spec.name, spec.hash
        return change(tx, conversation)

    return await api.store.write(apply, conversation_id=conversation_id, create=True)


async def update_state(
    api: Services, conversation_id: str, spec: AgentSpec | None, change: Callable[[JsonObject], JsonObject]
) -> JsonObject:
    def apply(tx: Transaction, conversation: ConversationRow) -> JsonObject:
        state = change(state_of(tx.read(conversations.get, conversation_id), spec))
        conversations.check_state(spec, state)
        conversations.set_state(tx, conversation, state, version=conversation.state_version)
        return state

    return await change_conversation(api, conversation_id, spec, apply)
