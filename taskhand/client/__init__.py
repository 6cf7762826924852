"""The client of the HTTP API. Its logic is written once, as coroutines that `Client` runs in place."""

from taskhand.client._async import AsyncClient
from taskhand.client._blocking import Client, Conversation, Turn
from taskhand.client._conversation import AsyncConversation, AsyncTurn
from taskhand.client._types import JobOptions, Reply, TypedJob

__all__ = [
    "AsyncClient",
    "AsyncConversation",
    "AsyncTurn",
    "Client",
    "Conversation",
    "JobOptions",
    "Reply",
    "Turn",
    "TypedJob",
]
