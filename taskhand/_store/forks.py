"""Forks: a new job that starts with a copy of another's journal, up to a step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas import ForkRequest
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._core.transcript import close_open_calls
from taskhand._store import conversations, history, runs, steps, submission
from taskhand._store.submission import NewJob
from taskhand._store.tables.conversations import EVENT, MESSAGE
from taskhand._store.tables.jobs import STEP, JobRow, StepRow
from taskhand._store.transaction import Transaction
from taskhand.errors import InvalidInputError

_NOT_INHERITED = ("traceparent", "scores", "response")


@dataclass(frozen=True)
class Plan:
    job: NewJob
    state: JsonObject | None
    steps: list[JsonObject]
    messages: list[tuple[str, Message, bool]]
    """Each with its key, and whether it is part of the history."""


def plan(connection: sa.Connection, source: JobRow, spec: AgentSpec, request: ForkRequest) -> Plan:
    """Reads only: the source and its conversation are not touched."""
    journal, _ = runs.load_journal(connection, source)
    visible = {key: step for key, step in journal.items() if step.kind != steps.NOTE}
    if source.kind != "agent" or request.from_step not in visible:
        hint = did_you_mean(request.from_step, visible)
        raise InvalidInputError(f'The job has no step "{request.from_step}".{hint}', code="unknown_step")
    cut = visible[request.from_step]
    kept = {key: step for key, step in journal.items() if _is_kept(step, cut, visible)}
    changes = {"system_prompt": request.instructions, "model_override": request.model}
    overrides = source.options.get("overrides", {}) | {k: v for k, v in changes.items() if v is not None}
    options = {name: value for name, value in source.options.items() if name not in _NOT_INHERITED}
    job = NewJob(
        spec=spec,
        input=source.input,
        metadata=source.meta,
        options=options | {"forked_from": source.id, "in_fork": True, "overrides": overrides},
        history=history.seen_by_job(connection, source.conversation_id, source.history, spec),
        timeout_seconds=None if source.parent_id else source.timeout_seconds,
        budget_usd=source.budget_usd,
    )
    # They cost nothing, and come before any step of the fork's own.
    end = max((step.position for step in kept.values()), default=0)
    copies = [vars(step) | {"usage": None, "position": step.position - end} for step in kept.values()]
    messages = list(_kept_messages(connection, source, kept, cut))
    return Plan(job, _state_before(connection, source, cut), copies, messages)


def _enclosing(key: str, among: Mapping[str, StepRow]) -> StepRow | None:
    while key := key.rpartition("/")[0]:
        if key in among:
            return among[key]
    return None


def _is_kept(step: StepRow, cut: StepRow, visible: Mapping[str, StepRow]) -> bool:
    """What finished, and began before the cut. What lies inside a step goes with that step."""
    outer = _enclosing(step.key, visible)
    if outer is not None and not cut.key.startswith(f"{outer.key}/"):
        return _is_kept(outer, cut, visible)
    # An approval was for one call; a fork that makes the call again asks again.
    if step.kind == "approval" or step.key.startswith("attempt:") or cut.key.startswith(f"{step.key}/"):
        return False
    finished = step.kind == steps.NOTE or step.finished_at is not None
    interrupted = (step.error or {}).get("code") == steps.INTERRUPTED
    return step.position < cut.position and finished and not interrupted


def _kept_messages(
    connection: sa.Connection, source: JobRow, kept: Mapping[str, StepRow], cut: StepRow
) -> Iterator[tuple[str, Message, bool]]:
    """Any other is written afresh when the fork runs."""
    sent = {key for step in kept.values() if step.kind == "model" for key in step.input["messages"]}
    if cut.kind == "model":
        sent |= {key for key in cut.input["messages"] if "/steer:" in key}
    own = (MESSAGE.c.conversation_id == source.conversation_id, MESSAGE.c.job_id == source.id)
    for row in connection.execute(sa.select(MESSAGE).where(*own).order_by(MESSAGE.c.seq)):
        of_kept_step = row.key in kept or _enclosing(row.key, kept) is not None
        if of_kept_step or row.key in sent:
            yield row.key, row.body, row.seq is not None


def _state_before(connection: sa.Connection, source: JobRow, cut: StepRow) -> JsonObject | None:
    began = sa.select(EVENT.c.seq).where(EVENT.c.job_id == source.id, EVENT.c.job_seq == max(cut.position, 1))
    changes = sa.select(EVENT.c.data).where(
        EVENT.c.conversation_id == source.conversation_id,
        EVENT.c.seq < began.scalar_subquery(),
        EVENT.c.type == "state.changed",
    )
    latest: Any = connection.scalar(changes.order_by(EVENT.c.seq.desc()).limit(1))
    return None if latest is None else dict(latest["state"])


def create(tx: Transaction, plan: Plan, key_name: str | None) -> JobRow:
    conversation = tx.add_conversation(plan.job.id)
    if plan.state is not None:
        conversations.set_state(tx, conversation, plan.state, version=0)
    job = submission.submit(tx, replace(plan.job, conversation_id=conversation.id, key_name=key_name))
    job.history = history.span(conversation)  # now, or it would take in the messages that follow
    for step in plan.steps:
        tx.insert(STEP, step | {"job_id": job.id})
    for key, body, in_history in plan.messages:
        steps.add_message(tx, job, key=key, body=body, in_history=in_history)
    return submission.snapshot(job)


def history_through(connection: sa.Connection, job: JobRow, spec: AgentSpec) -> list[Message]:
    """The history as this turn left it, for a new conversation that branches off there."""
    seen = history.seen_by_job(connection, job.conversation_id, job.history, spec) if job.history else []
    own = (MESSAGE.c.conversation_id == job.conversation_id, MESSAGE.c.job_id == job.id, MESSAGE.c.seq > 0)
    said = connection.scalars(sa.select(MESSAGE.c.body).where(*own).order_by(MESSAGE.c.seq))
    return close_open_calls([*seen, *said])
