"""Parameters that hold a name of the caller's tenant. A route gets each as it is stored."""

from typing import Annotated

from fastapi import Depends, Path, Query
from starlette.requests import HTTPConnection

from taskhand._core import tenancy
from taskhand._core.schemas import jobs as schemas
from taskhand._core.schemas.tenants import TenantName
from taskhand._store.db import scope
from taskhand_api.access.auth import identify
from taskhand_api.http.parameters import Filter


async def _conversation_id(
    connection: HTTPConnection,
    conversation_id: Annotated[schemas.ConversationId, Path(description="Chosen by the client.")],
) -> str:
    return (await identify(connection)).qualified(conversation_id)


async def _schedule_name(
    connection: HTTPConnection,
    name: Annotated[str, Path(max_length=200, pattern=r"^\w[\w.:@-]*$", description="Chosen by you.")],
) -> str:
    return (await identify(connection)).qualified(name)


async def _whose(
    connection: HTTPConnection,
    tenant: Annotated[TenantName | None, Query(description="For the operator: only this tenant's.")] = None,
) -> str:
    caller = await identify(connection)
    if tenant is None:
        return caller.tenant
    if tenant != caller.tenant:
        caller.require_operator()
    scope.TENANT.set(tenant)
    return tenant


Whose = Annotated[str, Depends(_whose)]
"""The tenant whose names a list's filters are."""


async def _conversation_filter(whose: Whose, conversation_id: Filter = None) -> str | None:
    return conversation_id and tenancy.qualified(whose, conversation_id)


async def _schedule_filter(whose: Whose, schedule: Filter = None) -> str | None:
    return schedule and tenancy.qualified(whose, schedule)


ConversationFilter = Annotated[str | None, Depends(_conversation_filter)]
ScheduleFilter = Annotated[str | None, Depends(_schedule_filter)]
ConversationId = Annotated[str, Depends(_conversation_id)]
ScheduleName = Annotated[str, Depends(_schedule_name)]
