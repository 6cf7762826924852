"""DELETE /v1/conversations/{id}"""

from taskhand._core.notices import Outbox
from taskhand._core.schemas import ConversationId
from taskhand._store import retention
from taskhand_api import bodies
from taskhand_api.auth import Submitter
from taskhand_api.services import Api

router = bodies.router("/v1/conversations", "conversations")


@router.delete("/{conversation_id}", status_code=204)
async def erase_conversation(api: Api, caller: Submitter, conversation_id: ConversationId) -> None:
    """Erase its history, state, events, jobs and memories. It is refused while one of its jobs is live."""
    await api.store.read(retention.erase, api.store.dialect, conversation_id, caller.agents)
    api.broker.send(Outbox(conversations={conversation_id}))
