"""What a tool, an action or a context provider knows of the job that calls it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from taskhand._core.jsonio import JsonObject

if TYPE_CHECKING:
    from taskhand._core.settings import Settings


class ContextProvider(Protocol):
    """Adds a titled section to the system prompt, read afresh for every model call.

    `get_info` may be sync or async, and may take a `Context`.
    """

    title: str

    @property
    def get_info(self) -> Callable[..., str | Awaitable[str]]:
        """Gives the section's text. If that is empty, the section is left out."""


class Context(ABC):
    """Annotate a parameter with this class to receive it.

    In an async function, await the methods that return an awaitable. In a sync function, just call
    them: they block until they are done and return the value itself.
    """

    job_id: str
    conversation_id: str
    agent: str
    idempotency_key: str
    """The same on every attempt at this call, and different for every other call."""
    metadata: JsonObject
    """Set by the holder of a key, and never by that of a conversation's token."""
    client_metadata: JsonObject
    """What a conversation's token sent as `metadata`. Never trust it."""
    user: str | None
    context: JsonObject
    memory_scope: str
    input_file: str | None
    safe_dir: Path | None
    """The only folder that file tools may touch; `None` denies all."""
    _settings: "Settings"

    @property
    @abstractmethod
    def state(self) -> Any:
        """A copy of the conversation's state, as last read: an instance of `state_schema`, else a dict."""

    @abstractmethod
    def update_state(self, change: Callable[[Any], Any] | None = None, /, **fields: Any) -> Awaitable[Any]:
        """Set fields, or apply a function of the current state; durable at once. Gives the new state.

        The function may be called again if another writer came between, so it must have no side effect.
        """

    @abstractmethod
    def emit(self, type: str, data: JsonObject | None = None) -> Awaitable[None]:
        """Add an event to the job's stream; durable at once."""

    @abstractmethod
    def call_agent(
        self, agent: str, input: Any = None, *, input_file: str | None = None, encoding: str | None = None
    ) -> Awaitable[Any]:
        """Run another agent as a child job and give its output; raises `ToolError` if it fails.

        The tool is stopped while the child runs and then run again from its start, so it must be
        declared idempotent.
        """

    @abstractmethod
    def register_context_provider(self, name: str, provider: ContextProvider | None = None) -> None:
        """Add a provider for the rest of the job: a known one by name, or a new one."""

    @abstractmethod
    def unregister_context_provider(self, name: str) -> None:
        """Leave a provider out for the rest of the job."""

    @abstractmethod
    def get_context_provider(self, name: str) -> ContextProvider:
        """The job's provider of that name; raises `KeyError` if there is none."""
