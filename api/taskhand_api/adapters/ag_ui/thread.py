"""The conversation that a run is for, as it stood when the run came."""

from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa
from ag_ui import core as ag

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.conversations import WholeConversation
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import reading
from taskhand._store.records import events, states
from taskhand.errors import InvalidInputError
from taskhand_api.access.auth import Caller
from taskhand_api.adapters.ag_ui import ids
from taskhand_api.jobs import control
from taskhand_api.services import Services


@dataclass(frozen=True)
class Thread:
    api: Services
    caller: Caller
    run: ag.RunAgentInput
    agent: str
    spec: AgentSpec
    id: str
    """As stored."""
    conversation: WholeConversation | None
    last_turn: WholeJob | None

    @classmethod
    async def open(cls, api: Services, caller: Caller, agent: str, run: ag.RunAgentInput) -> Self:
        id = caller.qualified(run.thread_id)
        caller.require_access(agent, id)
        if caller.grant is not None:
            agent = caller.grant.agent_for(agent)
        spec = await api.catalog.choose(agent, id)
        conversation, _ = await control.find_conversation(api, caller, id)
        last_turn = await api.store.read(reading.turn, id, conversation.turns) if conversation else None
        return cls(api, caller, run, agent, spec, id, conversation, last_turn)

    async def take_state(self) -> JsonObject:
        """Store the fields that the page has changed. Gives those that differ, but are not stored.

        A page sends its whole state with every run, however old that is. So it counts only from a page that
        has seen the last turn through, and only where it differs from what that turn left.
        """
        sent, last = self.run.state or {}, self.last_turn
        if not isinstance(sent, dict):
            raise InvalidInputError("The state must be an object.", code="invalid_state")
        stored = control.state_of(self.conversation, self.spec)
        if not (edits := _unlike(sent, stored)):
            return {}
        if last is not None:
            left = await self.api.store.read(_state_left_by, last)
            edits = _unlike(edits, self.spec.initial_state if left is None else left)
        if not edits or self.caller.grant is not None or (last is not None and not self._has_seen(last)):
            return edits
        await control.update_state(self.api, self.id, self.spec, lambda state: state | edits)
        return {}

    def _has_seen(self, turn: WholeJob) -> bool:
        if turn.finished_at is None:
            return any(entry.interrupt_id.endswith(f":{turn.events}") for entry in self.run.resume or ())
        said = (one for one in self.run.messages if isinstance(one, ag.AssistantMessage))
        return turn.status == "succeeded" and any(
            ids.job_in(one.id) == turn.id
            and (one.content == jsonio.as_text(turn.output) or ids.is_client_call(one.id))
            for one in said
        )


def _state_left_by(connection: sa.Connection, turn: WholeJob) -> JsonObject | None:
    """As of its latest event, or `None` if the state had never been changed."""
    return states.before(
        connection, turn.conversation_id, events.seq_of(connection, turn.id, turn.events) + 1
    )


def _unlike(state: JsonObject, other: JsonObject) -> JsonObject:
    return {name: value for name, value in state.items() if name not in other or other[name] != value}
