"""The conversation's state as a workflow sees it: as at its start, or as its own last change left it.

A replay must see the same, so the journal has the state at the start, and then how each change differed.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, Self

from taskhand._core import json_changes
from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.jobs import StepRow
from taskhand.errors import UnavailableError
from taskhand_workers.base import exceptions, user_code
from taskhand_workers.run.run import Run
from taskhand_workers.steps.calls import Call
from taskhand_workers.workflows import identity
from taskhand_workers.workflows.holdings import Holdings

_START = "state"


class StateView:
    def __init__(self, run: Run, start: JsonObject) -> None:
        self._run, self._seen = run, start
        notes = [
            step.output
            for key, step in run.journal.steps.items()
            if key.startswith("state:") and step_keys.is_call(key) and step.output
        ]
        self._unseen = deque(sorted(notes, key=lambda note: note["number"]))
        self._latest, self._recorded = start, len(notes)
        for note in self._unseen:
            self._latest = json_changes.apply(self._latest, note["changes"])

    @classmethod
    async def load(cls, run: Run) -> Self:
        journal, start = run.journal, run.state.value
        has_begun = _START in journal.steps or any(map(step_keys.is_call, journal.steps))
        if journal.state_version and not has_begun:
            await run.state.refresh()
            journal.note(_START, run.state.value)
        return cls(run, journal.steps[_START].output if _START in journal.steps else start)

    def copy(self) -> Any:
        return self._run.state.typed(self._seen)

    def update(self, change: Callable[[Any], Any] | None, fields: JsonObject) -> Call:
        async def perform(key: str) -> None:
            try:
                await self._run.state.update(f"{key}/made", change, fields)
            except UnavailableError:
                raise
            except Exception as error:
                failure = user_code.describe(error) | {"raised": exceptions.record(error)}
                self._run.journal.failed(key, "state", "update_state", None, failure)
                return
            now = self._run.state.value
            note = {"number": self._recorded, "changes": json_changes.between(self._latest, now)}
            self._latest, self._recorded = now, self._recorded + 1
            self._unseen.append(note)
            if key in self._run.journal.steps:  # it failed, and this is a retry
                self._run.journal.start(key, "state", "update_state", None)
                self._run.journal.finish(key, "succeeded", output=note)
            else:
                self._run.journal.note(key, note)

        def read(step: StepRow) -> Any:
            if step.error is not None:
                raise exceptions.rebuild(step.error["raised"])
            # With any before it that the workflow stopped waiting for.
            while self._unseen and self._unseen[0]["number"] <= step.output["number"]:
                self._seen = json_changes.apply(self._seen, self._unseen.popleft()["changes"])
            return self.copy()

        # Known by its fields alone: it has no effect that a second value could repeat.
        details = [{name: repr(value) for name, value in fields.items()}, self._what_it_does(change)]
        return Call("state", "update_state", sorted(fields), perform, read, details=details)

    def _what_it_does(self, change: Any) -> Any:
        """Which function it is, as for a step, and its code: lambdas have one name, and a line may move."""
        if change is None:
            return None
        assert self._run.agent.workflow is not None
        workflow, secrets = self._run.agent.workflow.function, self._run.secrets
        which = [identity.of(change, workflow, secrets), Holdings(secrets).of(change, workflow)]
        if (code := getattr(getattr(change, "func", change), "__code__", None)) is None:
            return which
        constants = [repr(value) for value in code.co_consts if isinstance(value, identity.FIXED)]
        return [which, code.co_code.hex(), code.co_names, constants]
