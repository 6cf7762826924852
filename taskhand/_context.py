"""What a workflow, a tool, an action or a context provider knows of its job, and may ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload
from uuid import UUID

from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.files import File
from taskhand.errors import ToolError

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

    from taskhand._core.settings import Settings


T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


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
    tenant: str
    """The customer whose job this is. The server sets it, from the key."""
    secrets: Mapping[str, str]
    """The tenant's, as they were when the step began. Their values are blanked out of all that is stored."""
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
    files: list[File]
    """Those that the job was given."""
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
    def read_file(self, file: File | str) -> Awaitable[bytes]:
        """The bytes of a file that a job of this conversation was given or has saved."""

    @abstractmethod
    def save_file(
        self, name: str, data: bytes | str | Path, *, media_type: str | None = None
    ) -> Awaitable[File]:
        """Add a file to those that the job has made; durable at once. If a tool runs again, the first stands.

        The model sees a picture whose `File` a tool returns.
        """

    @abstractmethod
    def call_agent(
        self,
        agent: str,
        input: Any = None,
        *,
        input_file: str | None = None,
        encoding: str | None = None,
        files: Sequence[File | str] | None = None,
    ) -> Awaitable[Any]:
        """Run another agent as a child job and give its output; raises `ToolError` if it fails.

        A tool is stopped while this or one of the next three waits, and then run again from its start, so it
        must be declared idempotent. The child is given `files`, or else this job's.
        """

    @abstractmethod
    def sleep(self, duration: float | timedelta) -> Awaitable[None]:
        """Wait for this many seconds. A long wait holds no worker, and survives restarts."""

    @abstractmethod
    def wait_for(self, name: str, timeout: float | timedelta | None = None) -> Awaitable[Any]:
        """The data of the job's next signal of that name, even one that came early. Raises `TimeoutError`."""

    @abstractmethod
    def ask(
        self, question: str, schema: Any = str, timeout: float | timedelta | None = None
    ) -> Awaitable[Any]:
        """A person's answer, which fits `schema`: a type or a JSON Schema. Raises `TimeoutError`."""

    @abstractmethod
    def now(self) -> Awaitable[datetime]:
        """The time in UTC, and the same on every replay."""

    @abstractmethod
    def uuid(self) -> Awaitable[UUID]:
        """A random id, and the same on every replay."""

    @overload
    def step(
        self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def step(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, T]: ...
    def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """In a workflow, call a function once; a replay gives its recorded result or raises its error.

        If a crash cuts it off, it runs again only if it is `@tool(idempotent=True)`, and otherwise raises
        `ToolError` with the code `outcome_unknown`.
        """
        raise _not_in_a_workflow("step")

    def durable(self, function: F) -> F:
        """In a workflow, the function with each call a step: a tool to hand to another framework."""
        raise _not_in_a_workflow("durable")

    @overload
    def openai(self, *, sync: Literal[False] = False) -> "AsyncOpenAI": ...
    @overload
    def openai(self, *, sync: Literal[True]) -> "OpenAI": ...
    def openai(self, *, sync: bool = False) -> Any:
        """In a workflow, a stock OpenAI client. Each chat, Responses or embeddings call is a model step.

        Its `model` names an entry of taskhand.toml, or a model on the default server.
        """
        raise _not_in_a_workflow("openai")

    def patched(self, name: str) -> Awaitable[bool]:
        """In a workflow, false for a job that passed this place before the line was there, and else true."""
        raise _not_in_a_workflow("patched")

    @property
    def history(self) -> list[Message]:
        """In a workflow, the conversation's messages before this turn."""
        raise _not_in_a_workflow("history")

    @abstractmethod
    def register_context_provider(self, name: str, provider: ContextProvider | None = None) -> None:
        """Add a provider for the rest of the job: a known one by name, or a new one."""

    @abstractmethod
    def unregister_context_provider(self, name: str) -> None:
        """Leave a provider out for the rest of the job."""

    @abstractmethod
    def get_context_provider(self, name: str) -> ContextProvider:
        """The job's provider of that name; raises `KeyError` if there is none."""


def _not_in_a_workflow(name: str) -> ToolError:
    return ToolError(f"ctx.{name} works only on the Context that a @workflow is given.")
