"""The conversation's state, as a run reads and changes it."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from taskhand._core import tenancy, validation, values
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.records import conversations, steps
from taskhand.errors import InvalidInputError
from taskhand_workers.run.host import Host
from taskhand_workers.run.journal import Journal


class State:
    """`owner` is the conversation's agent, whose schema and initial state hold for its children too."""

    def __init__(self, host: Host, journal: Journal, conversation_id: str, owner: AgentSpec) -> None:
        self._host = host
        self._journal = journal
        self._conversation_id = conversation_id
        # The functions that use the state are this worker's, so theirs is the schema that counts.
        self._loaded = host.project.agents.get(owner.name)
        self._spec = owner if self._loaded is None else self._loaded.spec
        self.value: JsonObject = owner.initial_state
        self._version = 0
        self._changing = asyncio.Lock()

    async def refresh(self) -> None:
        """Costs a query only if a commit has shown that someone else changed it."""
        if self._version < self._journal.state_version:
            row = await self._host.read(conversations.get, self._conversation_id)
            if row.state_version > self._version:
                self.value, self._version = row.state or {}, row.state_version

    def copy(self) -> Any:
        return self.typed(self.value)

    def typed(self, stored: JsonObject) -> Any:
        model = self._class()
        return copy.deepcopy(stored) if model is None else values.load(model, self._keyed(stored))

    async def update(
        self, key: str, change: Callable[[Any], Any] | None, fields: JsonObject, mark: Any = None
    ) -> Any:
        """Unless a note has this key. `mark` is kept in that note."""
        with _as_invalid_state():
            fields = values.store(Any, fields)  # once, or a second try would find an iterator empty
        async with self._changing:
            await self.refresh()
            while key not in self._journal.steps:
                await self._try_update(key, await self._changed(change, fields), mark)
                await self.refresh()
        return self.copy()

    async def _try_update(self, key: str, value: JsonObject, mark: Any) -> None:
        version = self._version

        def entry(tx: Transaction, job: JobRow) -> bool:
            applied = conversations.set_state(
                tx, tx.conversation(job.conversation_id), value, version=version, job=job
            )
            if applied:
                steps.note(tx, job, key=key, value=mark)
            return applied

        if await self._journal.commit(entry):
            self._journal.mirror(key, output=mark)
            if self._version <= version:
                self.value, self._version = value, version + 1

    async def _changed(self, change: Callable[[Any], Any] | None, fields: JsonObject) -> JsonObject:
        # With fields alone the old state is not validated, so they can mend one that the class refuses.
        current = self.value if change is None else self.copy()
        returned = None if change is None else change(current)  # it may change it in place
        if inspect.isawaitable(returned):  # the function is in a tool's own process
            returned = await returned
        with _as_invalid_state():
            value = self._merged(current if returned is None else returned, fields)
        value = dict(self._host.vault.of(tenancy.owner(self._conversation_id)).blank(value))
        conversations.check_state(self._spec, value)
        return value

    def _merged(self, state: Any, fields: JsonObject) -> JsonObject:
        value = values.store(Any, state)
        if not isinstance(value, dict):
            raise InvalidInputError("The state must be an object.", code="invalid_state")
        if (model := self._class()) is None:
            return value | fields
        keys = values.field_keys(model)
        is_open = not keys or model.model_config.get("extra") == "allow"
        if not is_open and (unknown := sorted(fields.keys() - keys.keys())):
            raise InvalidInputError(f'The state has no field "{unknown[0]}".', code="invalid_state")
        changes = {keys.get(name, name): item for name, item in fields.items()}
        return dict(values.store(model, values.load(model, self._keyed(value) | changes)))

    def _keyed(self, state: JsonObject) -> JsonObject:
        """A field that is there only under another of its names moves to its key."""
        keys = values.field_keys(self._class())
        moved = {name: key for name, key in keys.items() if key not in state and name not in keys.values()}
        return {moved.get(name, name): item for name, item in state.items()}

    def _class(self) -> Any:
        return None if self._loaded is None else self._loaded.class_of(self._spec.state_schema)


@contextmanager
def _as_invalid_state() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        fault = validation.describe(error) if isinstance(error, ValidationError) else error
        raise InvalidInputError(f"Invalid state: {fault}", code="invalid_state") from error
