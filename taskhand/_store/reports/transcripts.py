"""Reading a job's steps. A model step only refers to what it sent, so its request is rebuilt here."""

from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core.chat.transcript import public, shorten
from taskhand._core.jsonio import JsonObject, Message, timestamp
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.jobs import JobRow, StepRow
from taskhand._store.jobs import runs
from taskhand._store.records import history
from taskhand._store.records.steps import NOTE, whole_usage


@dataclass(frozen=True)
class Transcript:
    spec: AgentSpec
    steps: dict[str, StepRow]
    messages: dict[str, Message]
    history: list[Message]

    def visible(self) -> list[StepRow]:
        return sorted(
            (step for step in self.steps.values() if step.kind != NOTE), key=lambda step: step.position
        )

    def document(self, step: StepRow, *, whole_request: bool) -> JsonObject:
        """Unless `whole_request`, a model step's input has only the messages that are new in it."""
        input, output = step.input, step.output
        if step.kind == "model":
            input = self._request(step) if whole_request else self._news(step)
            output = public(self.messages[step.key]) if step.key in self.messages else None
        error = step.error or {}
        return {
            "key": step.key,
            "kind": step.kind,
            "name": step.name,
            "status": step.status,
            "input": input,
            "output": output,
            "error": {"code": error["code"], "message": error["message"]} if error else None,
            "traceback": error.get("traceback"),
            "usage": step.usage and whole_usage(step.usage),
            "started_at": timestamp(step.started_at),
            "finished_at": timestamp(step.finished_at),
        }

    def _news(self, step: StepRow) -> JsonObject:
        sent = step.input
        earlier = self.steps[sent["after"]].input["system"] if "after" in sent else None
        keys = [sent["system"]] if sent["system"] not in (None, earlier) else []
        keys += [key for key in sent["messages"] if key != sent.get("after")]
        return {"model": step.name, "messages": [public(self.messages[key]) for key in keys]}

    def _request(self, step: StepRow) -> JsonObject:
        sent = first = step.input
        additions = [sent["messages"]]
        while "after" in first:
            first = self.steps[first["after"]].input
            additions.append(first["messages"])
        messages = [self.messages[sent["system"]]] if sent["system"] else []
        messages += self.history if first["history"] else []
        messages += [self.messages[key] for keys in reversed(additions) for key in keys]
        pinned = {tool.name: tool.model_dump() for tool in self.spec.tools}
        tools = [pinned[tool] if isinstance(tool, str) else tool for tool in first["tools"]]
        return {
            "model": step.name,
            "messages": [public(message) for message in shorten(messages, sent["shortened"]) or messages],
            "tools": [{name: tool[name] for name in ("name", "description", "parameters")} for tool in tools],
            "output_schema": first["output_schema"],
            "parameters": self.spec.model_api_parameters,
        }


def load(connection: sa.Connection, job: JobRow, spec: AgentSpec, *, with_history: bool) -> Transcript:
    steps, messages = runs.load_journal(connection, job)
    seen = history.seen_by_job(connection, job, spec) if with_history and steps else []
    return Transcript(spec, steps, messages, seen)
