"""The `Context` that tools, actions and context providers are given."""

import asyncio
import copy
import itertools
import re
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import UUID, uuid4

from taskhand._context import Context, ContextProvider
from taskhand._core import jsonio, tenancy, values
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.files import File
from taskhand._core.spec import ToolSpec
from taskhand.errors import InvalidInputError, TaskhandError, TooLargeError, ToolError
from taskhand_workers.base import threads
from taskhand_workers.run.run import Run
from taskhand_workers.steps import calls, writes
from taskhand_workers.steps.files import access
from taskhand_workers.steps.tool_calls import ToolCalls

T = TypeVar("T")

MAX_EVENT_BYTES = 256 * 1024
MAX_WRITES_PER_CALL = 10_000
RESERVED_EVENT_PREFIXES = ("job.", "step.", "approval.", "state.", "history.", "text.", "output.")
RESERVED_EVENTS = (
    "a2a.message",
    "file.saved",
    "question.asked",
    "question.answered",
    "signal.received",
    "tenant.budget_warning",
)

_EVENT_TYPE = re.compile(r"[\w.:-]{1,100}", re.ASCII)


class ToolContext(Context):
    """Each write has a key under its step's, so a tool that runs again repeats none of them.

    A context provider's has no step, and can only read.
    """

    def __init__(
        self,
        run: Run,
        key: str | None = None,
        tool: ToolSpec | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        job = run.job
        self.job_id, self.tenant, self.agent = job.id, job.tenant, job.agent
        self.secrets = run.secrets
        self.conversation_id = tenancy.plain(job.conversation_id)
        self.idempotency_key = idempotency_key or f"{job.id}/{key}"
        self.metadata, self.context = copy.deepcopy((job.meta, run.context))
        self.client_metadata = copy.deepcopy(job.options.client_metadata)
        self.user, self.memory_scope = job.options.user, job.options.memory_scope
        self.input_file = job.options.input_file
        self.files = [File(**file) for file in job.options.files or ()]
        self._file_keys: access.Keys | None = None
        self.safe_dir, self._settings = run.safe_dir, run.host.settings
        self.provider_changes: dict[str, ContextProvider | None] = {}
        self.run = run
        self._key, self._tool = key, tool
        self._loop = asyncio.get_running_loop()
        self._counters: dict[str, itertools.count[int]] = {}
        self._writes: dict[str, writes.Writes] = {}
        self._calls: ToolCalls | None = None

    def close(self) -> None:
        """A thread that outlives its step must write nothing more."""
        self._key = None

    def _step_key(self) -> str:
        if self._key is None:
            raise TaskhandError("Only a tool or an action that is still running may do this.", code="no_step")
        return self._key

    def next_key(self, kind: str) -> str:
        number = next(self._counters.setdefault(kind, itertools.count()))
        if number >= MAX_WRITES_PER_CALL:
            raise TooLargeError(f"One call may {kind} at most {MAX_WRITES_PER_CALL:,} times.")
        return f"{self._step_key()}/{kind}:{number}"

    @property
    def state(self) -> Any:
        return self.run.state.copy()

    def update_state(self, change: Callable[[Any], Any] | None = None, /, **fields: Any) -> Awaitable[Any]:
        return self.change_state(change, *writes.of_change(change, fields), fields)

    def change_state(self, change: Any, later: Any, mark: list[str], fields: JsonObject) -> Awaitable[Any]:
        """`later` stands in for `change` if it is made after this call has returned."""
        self.next_key("update")
        now = True

        def make(key: str, mark: list[str]) -> Awaitable[Any]:
            return self.run.state.update(key, change if now else later, fields, mark)

        async def update() -> Any:
            nonlocal now
            await self._write("update", mark, make)
            now = False
            await self.run.state.refresh()
            return self.state

        return threads.on_loop(self._loop, update())

    def emit(self, type: str, data: JsonObject | None = None) -> Awaitable[None]:
        payload = self._event_data(type, data)
        self.next_key("emit")

        async def make(key: str, mark: list[str]) -> None:
            self.run.journal.emit(key, type, payload, mark)
            await self.run.journal.flush()

        return threads.on_loop(self._loop, self._write("emit", writes.mark(type, payload), make))

    async def _write(
        self, kind: str, mark: list[str], make: Callable[[str, list[str]], Awaitable[Any]]
    ) -> None:
        prefix = f"{self._step_key()}/{kind}"
        if kind not in self._writes:
            self._writes[kind] = writes.Writes(self.run.journal, prefix)
        await self._writes[kind].make(writes.Write(mark, make))

    def _event_data(self, type: str, data: JsonObject | None) -> JsonObject:
        if type in RESERVED_EVENTS:
            raise InvalidInputError(f'"{type}" is an event of taskhand itself. Choose another type.')
        if not _EVENT_TYPE.fullmatch(type) or type.startswith(RESERVED_EVENT_PREFIXES):
            raise InvalidInputError(
                "An event's type is 1 to 100 letters, digits and _.:- and may not start with "
                f"{', '.join(RESERVED_EVENT_PREFIXES)}"
            )
        payload = self.run.secrets.blank(values.to_json({} if data is None else data))
        if not isinstance(payload, dict) or len(jsonio.dump_bytes(payload)) > MAX_EVENT_BYTES:
            raise InvalidInputError(
                f"An event's data must be an object of at most {MAX_EVENT_BYTES:,} bytes."
            )
        return payload

    def read_file(self, file: File | str) -> Awaitable[bytes]:
        return threads.on_loop(self._loop, access.read(self.run, access.id_of(file)))

    def save_file(self, name: str, data: access.Data, *, media_type: str | None = None) -> Awaitable[File]:
        data = access.checked(name, data)
        self.next_key("save")
        self._file_keys = self._file_keys or access.Keys()
        key = self._file_keys.next(self._step_key(), name)
        return threads.on_loop(self._loop, access.save(self.run, key, name, data, media_type))

    def call_agent(
        self,
        agent: str,
        input: Any = None,
        *,
        input_file: str | None = None,
        encoding: str | None = None,
        files: Sequence[File | str] | None = None,
    ) -> Awaitable[Any]:
        options = JobOptions(input_file=input_file, encoding=input_file and encoding)
        options.files = None if files is None else [{"id": access.id_of(file)} for file in files]
        return self.make(calls.agent(self.run, agent, values.store(Any, input, strict=False), options))

    def sleep(self, duration: calls.Duration) -> Awaitable[None]:
        return self.make(calls.sleep(self.run, duration))

    def wait_for(self, name: str, timeout: calls.Duration | None = None) -> Awaitable[Any]:
        return self.make(calls.signal(self.run, name, timeout))

    def ask(self, question: str, schema: Any = str, timeout: calls.Duration | None = None) -> Awaitable[Any]:
        async def until_accepted() -> Any:
            answer = await self.make(first)
            while isinstance(answer, calls.Refusal):
                answer = await self.make(calls.question(self.run, question, schema, timeout, answer))
            return answer

        first = calls.question(self.run, question, schema, timeout)
        return self._on_own_loop(until_accepted())

    def now(self) -> Awaitable[datetime]:
        now = self.run.journal.now
        return self.make(calls.value(self.run, "now", now, lambda at: datetime.fromtimestamp(at, UTC)))

    def uuid(self) -> Awaitable[UUID]:
        return self.make(calls.value(self.run, "uuid", lambda: str(uuid4()), UUID))

    def make(self, call: calls.Call) -> Awaitable[Any]:
        if call.kind != "value" and not (self._tool and self._tool.idempotent):
            what = "calls an agent" if call.kind == "agent" else "waits"
            raise ToolError(f"A tool that {what} runs again afterwards, so it must be idempotent=True.")
        self.next_key("call")
        return self._on_own_loop(self._make(call))

    def _on_own_loop(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Where its calls are made."""
        return threads.on_loop(self._loop, work)

    async def _make(self, call: calls.Call) -> Any:
        self._calls = self._calls or ToolCalls(self.run, self._step_key())
        return await self._calls.make(call)

    def register_context_provider(self, name: str, provider: ContextProvider | None = None) -> None:
        self.provider_changes[name] = provider or self.run.agent.context_providers[name]

    def unregister_context_provider(self, name: str) -> None:
        self.get_context_provider(name)
        self.provider_changes[name] = None

    def get_context_provider(self, name: str) -> ContextProvider:
        if name in self.provider_changes:
            provider = self.provider_changes[name]
        else:
            provider = self.run.providers[name] or self.run.agent.context_providers[name]
        if provider is None:
            raise KeyError(name)
        return provider
