"""Reading a job's steps. A model step only refers to what it sent, so its request is rebuilt here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core.chat.transcript import as_sent, public
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.jobs import Step
from taskhand._core.spec import AgentSpec
from taskhand._store.db import paging, scope
from taskhand._store.db.tables.columns import records
from taskhand._store.db.tables.jobs import STEP, JobRow, StepRow
from taskhand._store.records import history
from taskhand._store.records.documents import document
from taskhand._store.records.messages import read_whole, sent_keys, system_key
from taskhand._store.records.steps import NOTE, whole_usage
from taskhand.errors import InvalidInputError, NotFoundError

_STEPS_AT_ONCE = 10


@dataclass(frozen=True)
class Transcript:
    """Only as much of a journal as the steps that are being read refer to."""

    spec: AgentSpec
    steps: dict[str, StepRow]
    messages: dict[str, Message]
    history: list[Message]

    def document(self, step: StepRow, *, whole_request: bool) -> JsonObject:
        """Unless `whole_request`, a model step's input has only the messages that are new in it."""
        input, output, partial_text = step.input, step.output, None
        if step.kind == "model":
            partial_text = (output or {}).get("partial_text") if step.status == "failed" else None
            input = self._request(step) if whole_request else self._news(step)
            output = public(self.messages[step.key]) if step.key in self.messages else None
        error = step.error or {}
        return document(
            Step,
            step,
            input=input,
            output=output,
            error=scope.told_error(error),
            traceback=error.get("traceback") if scope.TENANT.get() is None else None,  # it quotes code
            partial_text=partial_text,
            usage=step.usage and whole_usage(step.usage),
        )

    def _news(self, step: StepRow) -> JsonObject:
        sent = step.input
        earlier = system_key(self.steps[sent["after"]].input) if "after" in sent else None
        keys = [system] if (system := system_key(sent)) and system != earlier else []
        keys += [key for key in sent["messages"] if key != sent.get("after")]
        return {"model": step.name, "messages": [public(self.messages[key]) for key in keys]}

    def _request(self, step: StepRow) -> JsonObject:
        sent = first = step.input
        if "offer" in sent:  # made by another framework, which may offer other tools in each call
            first = self.messages[sent["offer"]] | {"history": False}
        while "after" in first:
            first = self.steps[first["after"]].input
        messages = [self.messages[system]] if (system := system_key(sent)) else []
        messages += self.history if first["history"] else []
        messages += [self.messages[key] for key in sent_keys(self.steps, sent)]
        pinned = {tool.name: tool.model_dump() for tool in self.spec.tools}
        tools = [pinned[tool] if isinstance(tool, str) else tool for tool in first["tools"]]
        return {
            "model": step.name,
            "messages": [public(one) for one in as_sent(messages, sent["shortened"], sent.get("note"))],
            "tools": [{name: tool[name] for name in ("name", "description", "parameters")} for tool in tools],
            "output_schema": first["output_schema"],
            "parameters": sent.get("parameters", self.spec.model_api_parameters),
        }


def page(
    connection: sa.Connection,
    job: JobRow,
    spec: AgentSpec,
    after: str | None,
    limit: int,
    *,
    whole_requests: bool,
) -> paging.Page[JsonObject]:
    """In the order in which they began."""
    query = sa.select(STEP).where(*_visible(job)).order_by(STEP.c.position, STEP.c.key)
    if after is not None:
        position = connection.scalar(sa.select(STEP.c.position).where(*_visible(job), STEP.c.key == after))
        if position is None:
            raise InvalidInputError("cursor: the job has no such step.", code="invalid_cursor")
        query = query.where(sa.tuple_(STEP.c.position, STEP.c.key) > (position, after))
    found, more = paging.read(connection, StepRow, query, limit, *STEP.c["input", "output", "error"])
    return paging.take(_documents(connection, job, spec, found, whole_requests), limit, more=more)


def get(connection: sa.Connection, job: JobRow, spec: AgentSpec, key: str) -> JsonObject:
    found = records(StepRow, connection.execute(sa.select(STEP).where(*_visible(job), STEP.c.key == key)))
    if not found:
        raise NotFoundError(f'The job has no step "{key}".', code="unknown_step")
    return next(_documents(connection, job, spec, found, whole_requests=True))


def _visible(job: JobRow) -> tuple[sa.ColumnElement[bool], ...]:
    return STEP.c.job_id == job.id, STEP.c.kind != NOTE


def _documents(
    connection: sa.Connection, job: JobRow, spec: AgentSpec, steps: Sequence[StepRow], whole_requests: bool
) -> Iterator[JsonObject]:
    """Messages are loaded as the documents are asked for, since they may fill the page early."""
    calls = {step.key: step for step in steps if step.kind == "model"}
    earlier = sa.select(STEP).where(STEP.c.job_id == job.id, STEP.c.kind == "model")
    if missing := {step.input["after"] for step in calls.values() if "after" in step.input} - calls.keys():
        wanted = STEP.c.position < steps[-1].position if whole_requests else STEP.c.key.in_(missing)
        calls = {
            step.key: step for step in records(StepRow, connection.execute(earlier.where(wanted)))
        } | calls
    seen = history.seen_by_job(connection, job, spec) if whole_requests and calls else []
    transcript = Transcript(spec, calls, {}, seen)
    at_once = 1 if whole_requests else _STEPS_AT_ONCE
    for start in range(0, len(steps), at_once):
        some = steps[start : start + at_once]
        keys = {key for step in some for key in _message_keys(step, calls, whole_requests)}
        transcript.messages.update(read_whole(connection, job, keys, transcript.messages))
        yield from (transcript.document(step, whole_request=whole_requests) for step in some)


def _message_keys(step: StepRow, calls: Mapping[str, StepRow], whole_request: bool) -> Iterator[str]:
    if step.kind == "model":
        sent = step.input
        yield from filter(None, [step.key, system_key(sent), sent.get("offer"), *sent["messages"]])
        while whole_request and "after" in sent:
            sent = calls[sent["after"]].input
            yield from sent["messages"]
