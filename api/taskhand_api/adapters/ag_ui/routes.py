"""/ag-ui"""

from typing import Annotated

from ag_ui import core as ag
from fastapi import Path, Response
from pydantic import ValidationError

from taskhand._core import validation
from taskhand._core.schemas.jobs import ConversationId, Name
from taskhand.errors import InvalidInputError
from taskhand_api.access import routing
from taskhand_api.access.auth import ChatSubmitter
from taskhand_api.adapters.ag_ui import interrupts, stream, turns
from taskhand_api.adapters.ag_ui.page import warning
from taskhand_api.adapters.ag_ui.thread import Thread
from taskhand_api.http.responses import EventStream
from taskhand_api.services import Api

router = routing.router("/ag-ui", "ag-ui")


class RunInput(ag.RunAgentInput):
    thread_id: ConversationId


@router.post("/{agent}")
async def run_agent(
    api: Api, caller: ChatSubmitter, agent: Annotated[Name, Path()], run: RunInput
) -> Response:
    """Begin a turn, attach to one, or answer its interrupts; then stream it."""
    caller.require("read", token=True)
    thread = await Thread.open(api, caller, agent, run)
    try:
        unstored = await thread.take_state()
        resumed, after, warnings = await interrupts.resume(thread)
        turn = await turns.turn_of(thread, unstored, resumed)
    except ValidationError as error:
        raise InvalidInputError(validation.describe(error)) from None
    if unstored:
        why = "A token cannot edit the state." if caller.grant else "The page's copy was out of date."
        warnings.append(warning("state_not_stored", f"{why} Not stored: {', '.join(unstored)[:1000]}."))
    events = stream.Run(thread, {resumed.id: after} if resumed else {})
    return EventStream(events.events([resumed, turn] if resumed else [turn], warnings), stream.frame)
