"""/v1/agents/{name}/memory"""

from functools import partial
from typing import Annotated

from fastapi import Depends, Path, Query, Response
from pydantic import BaseModel, Field, StringConstraints

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.admin import MemoryEntry
from taskhand._core.schemas.jobs import Name, Page, Request
from taskhand._store.db.dialect import Row
from taskhand._store.jobs.submission import new_id
from taskhand._store.records.documents import document
from taskhand._store.records.memory import entries, scopes
from taskhand.errors import InvalidInputError, NotFoundError
from taskhand_api.access import routing
from taskhand_api.access.auth import AdminOrTenant, Caller, Reader, Submitter
from taskhand_api.access.names import Whose
from taskhand_api.http.parameters import DEFAULT_LIMIT, Limit
from taskhand_api.http.responses import Json
from taskhand_api.services import Api, Services

router = routing.router("/v1/agents/{name}/memory", "memory")

Scope = Annotated[Name, StringConstraints(max_length=scopes.MAX_CHARACTERS)]


class KnowledgeRequest(Request):
    content: entries.Content
    tags: entries.Tags = Field([])
    scope: Scope | None = Field(None, description="A `memory_scope`, `user:NAME` or `conversation:ID`.")


class ErasedEntries(BaseModel):
    erased: int


async def _selection(
    tenant: Whose,
    name: Annotated[Name, Path()],
    scope: Annotated[Scope | None, Query(description="Left out, the entries that have no scope.")] = None,
    all_scopes: Annotated[bool, Query(description="The entries of every scope.")] = False,
    kind: entries.Kind | None = None,
    tag: Annotated[
        list[entries.Tag] | None,
        Query(max_length=entries.MAX_TAGS, description="An entry must have every one."),
    ] = None,
) -> entries.Selection:
    if all_scopes and (scope or tag):
        raise InvalidInputError('"all_scopes" cannot go with "scope" or "tag".', code="invalid_request")
    scope = None if all_scopes else scope or ""
    return entries.Selection(name, scope, kind, tag or (), tenant=tenant)


Wanted = Annotated[entries.Selection, Depends(_selection)]


@router.get("", response_model=Page[MemoryEntry])
async def list_memory(
    api: Api,
    caller: Reader,
    wanted: Wanted,
    query: Annotated[
        str, Query(max_length=entries.MAX_CONTENT_CHARACTERS, description="Words to search for.")
    ] = "",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[
        int | None, Query(ge=0, lt=2**63, description="The `next_cursor` of the page before.")
    ] = None,
) -> Response:
    """Newest first. With `query`, one page of the best matches."""
    await _require_agent(api, caller, wanted)
    if not query.strip():
        rows, more = await api.store.read(entries.page, wanted, limit, cursor)
    elif wanted.scope is not None and cursor is None:
        rows, more = await api.store.read(entries.search, [wanted], query, limit), False
    else:
        message = 'A search gives one page from one scope: leave out "all_scopes" and "cursor".'
        raise InvalidInputError(message, code="invalid_request")
    next_cursor = str(rows[-1]["number"]) if more else None
    return Json({"data": [_document(row) for row in rows], "next_cursor": next_cursor})


@router.post("", status_code=201, response_model=MemoryEntry)
async def add_knowledge(api: Api, caller: Submitter, name: Name, request: KnowledgeRequest) -> Response:
    """Store a text that the agent's jobs can recall."""
    caller.require_agent(name)
    await api.catalog.find(name)
    entry = entries.new_entry(
        new_id(), name, request.scope or "", request.content, request.tags, tenant=caller.tenant
    )
    return Json(_document(await api.store.write(partial(entries.add, entry=entry))), 201)


@router.delete("", response_model=ErasedEntries)
async def erase_memory(api: Api, caller: AdminOrTenant, wanted: Wanted) -> Response:
    """Erase the entries that the same parameters would list."""
    await _require_agent(api, caller, wanted)
    total = 0
    while erased := await api.store.write(partial(entries.erase_some, wanted=wanted)):
        total += erased
    return Json({"erased": total})


@router.delete("/{entry_id}", response_model=ErasedEntries)
async def erase_memory_entry(api: Api, caller: AdminOrTenant, name: Name, entry_id: Name) -> Response:
    """Erase one entry, whatever its scope."""
    caller.require_access(name)
    tenant = None if caller.is_operator else caller.tenant
    if not await api.store.write(partial(entries.erase_entry, agent=name, entry_id=entry_id, tenant=tenant)):
        raise NotFoundError(f'"{name}" has no memory entry "{entry_id}".', code="unknown_memory_entry")
    return Json({"erased": 1})


async def _require_agent(api: Services, caller: Caller, wanted: entries.Selection) -> None:
    """What an agent remembered can still be read and erased after the agent is removed."""
    name = wanted.agent
    caller.require_agent(name)
    if name not in await api.catalog.listing():
        remembered, _ = await api.store.read(
            entries.page, entries.Selection(name, None, tenant=wanted.tenant), 1
        )
        if not remembered:
            await api.catalog.find(name)


def _document(row: Row) -> JsonObject:
    names = {name: tenancy.plain(row[name] or "") or None for name in ("scope", "conversation_id")}
    return document(MemoryEntry, row, **names)
