"""Finding and changing a job or a conversation, within the caller's rights, by whichever door."""

from collections.abc import Callable
from dataclasses import replace

from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store import Transaction
from taskhand._store.db.tables.conversations import WholeConversation
from taskhand._store.db.tables.jobs import JobRow, WholeJob
from taskhand._store.jobs import reading
from taskhand._store.records import conversations
from taskhand._store.records.agents import fleet
from taskhand._store.records.documents import job_document
from taskhand_api.access.auth import Caller
from taskhand_api.services import Services

_SILENT = "Its worker is silent. The next live one will resume it at its last recorded step."


async def find_job(api: Services, caller: Caller, job_id: str) -> WholeJob:
    job = await api.store.read(reading.get, job_id)
    await _require_job(api, caller, job)
    return job


def shown_to(caller: Caller, job: WholeJob) -> JsonObject:
    """A token reads back only the metadata that a token sent, and only the operator sees workers."""
    document = job_document(job)
    if not caller.is_operator:
        document["worker"] = None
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


async def _require_job(api: Services, caller: Caller, job: JobRow) -> None:
    """A child is seen by whoever may see its root."""
    while caller.agents is not None and job.parent_id is not None:
        job = await api.store.read(reading.get, job.parent_id)
    caller.require_access(job.agent, job.conversation_id)


async def change_job(
    api: Services, caller: Caller, job_id: str, change: Callable[[Transaction, JobRow], object]
) -> WholeJob:
    """Apply a change under the job's lock, and give the job as that left it."""
    job = await find_job(api, caller, job_id)

    def apply(tx: Transaction) -> JsonObject:
        change(tx, tx.job(job_id))
        return dict(vars(tx.job(job_id)))

    return replace(job, **await api.store.write(apply, job_id=job_id))


async def _spec_of(api: Services, agent: str, conversation: WholeConversation | None) -> AgentSpec:
    """Under a split, that of the conversation's side."""
    spec = await api.catalog.stored(agent)
    version = version_of((conversation and conversation.spec_hash) or "")
    return (
        await api.catalog.version(agent, version) if version in (api.catalog.traffic(agent) or ()) else spec
    )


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
    return conversation, await _spec_of(api, name, conversation)
