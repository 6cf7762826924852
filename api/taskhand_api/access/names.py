"""Parameters that hold a name of the caller's tenant. A route gets each as it is stored."""

from typing import Annotated

from fastapi import Depends, Path
from starlette.requests import HTTPConnection

from taskhand._core.schemas import jobs as schemas
from taskhand_api.access.auth import identify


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


ConversationId = Annotated[str, Depends(_conversation_id)]
ScheduleName = Annotated[str, Depends(_schedule_name)]
