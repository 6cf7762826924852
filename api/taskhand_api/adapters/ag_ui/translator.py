"""What each of a job's events changes on the page."""

import re

from ag_ui import core as ag

from taskhand._core import jsonio
from taskhand._core.jobs import kinds
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.records import steps
from taskhand_api.adapters.ag_ui import ids
from taskhand_api.adapters.ag_ui.page import Events, Page
from taskhand_api.adapters.ag_ui.thread import Thread

_OF_A_ROUND = re.compile(r"(round:\d+)/tool:\d+")
_NEVER_CUSTOM = ("job.", "step.", "text.", "output.", "state.")


class Translator:
    def __init__(self, thread: Thread, page: Page, job: WholeJob, spec: AgentSpec) -> None:
        self._thread, self._page, self._job = thread, page, job
        self._is_aloud = kinds.answers_aloud(job.kind, spec, job.options)
        self._rounds_are_history = kinds.kind_of(job.kind, spec, job.options) == "tools"

    async def take(self, event: JsonObject) -> list[ag.BaseEvent]:
        type, data = event["type"], event["data"]
        if type.startswith("step.") and data["kind"] == "tool" and self._may_see(data["step"]):
            return await self._call(data["step"], has_ended=type == "step.finished")
        if type == "state.changed" and event["id"] <= self._job.events:
            return []  # the run's first snapshot is newer
        return list(self._events(type, data))

    def _events(self, type: str, data: JsonObject) -> Events:
        page, job_id = self._page, self._job.id
        if type == "text.delta" and self._is_aloud:
            yield from page.say(ids.of_step(job_id, data["step"]), data["offset"], data["text"])
        elif type == "step.finished" and data["kind"] == "model" and self._is_aloud:
            yield from page.settle(ids.of_step(job_id, data["step"]), data.get("text", ""))
        elif type == "job.succeeded" and not self._is_aloud and data["output"] is not None:
            yield from page.settle(ids.of_step(job_id, "answer"), jsonio.as_text(data["output"]))
        elif type == "step.started" and data["kind"] in ("tool", "agent") and data["tries"] == 1:
            yield from page.begin_step(data["name"])
        elif type == "step.finished" and data["kind"] in ("tool", "agent"):
            yield from page.end_step(data["name"])
        elif type == "state.changed":
            yield from page.state(data["state"])
        elif type == "approval.requested" and data["job_id"] == job_id and self._may_see(data["step"]):
            yield from page.call(*self._ids(data["step"]), data["tool"], jsonio.dumps(data["arguments"]))
        if not type.startswith(_NEVER_CUSTOM):
            yield ag.CustomEvent(name=type, value=data)

    def _may_see(self, step: str) -> bool:
        """A token reads the calls that are in the history, and no other step."""
        is_history = self._rounds_are_history and _OF_A_ROUND.fullmatch(step) is not None
        return is_history or self._thread.caller.grant is None

    async def _call(self, key: str, *, has_ended: bool) -> list[ag.BaseEvent]:
        id, parent_id = self._ids(key)
        if self._page.has_call(id) and not has_ended:
            return []
        if (step := await self._thread.api.store.read(steps.find, self._job.id, key)) is None:
            return []  # the conversation has just been erased
        made = list(self._page.call(id, parent_id, step.name, jsonio.dumps(step.input)))
        if has_ended and step.finished_at is not None:
            made += self._page.result(id, steps.outcome_text(step))
        return made

    def _ids(self, step: str) -> tuple[str, str]:
        """Of a call, and of the message that holds it."""
        parent = f"{match[1]}/model" if (match := _OF_A_ROUND.fullmatch(step)) else f"{step}/message"
        return ids.of_step(self._job.id, step), ids.of_step(self._job.id, parent)
