"""Forks: a new job that starts with a copy of another's journal, up to a step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.chat.transcript import close_open_calls
from taskhand._core.jobs import step_keys
from taskhand._core.jobs.kinds import kind_of
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.jobs import ForkRequest
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._store.db.tables.columns import records
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.jobs import JOB, SET_ASIDE, STEP, JobRow, StepRow, WholeJob
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import runs, submission
from taskhand._store.jobs.submission import NewJob
from taskhand._store.records import conversations, events, history, inbox, messages, states, steps
from taskhand._store.records.agents import catalog, fleet
from taskhand._store.records.files import uses
from taskhand.errors import InvalidInputError


@dataclass(frozen=True)
class Plan:
    job: NewJob
    state: JsonObject | None
    steps: list[JsonObject]
    messages: list[tuple[str, Message, bool]]
    """Each with its key, and whether it is part of the history."""
    steering: list[str]
    """For the chunks that run again."""
    earlier_calls: dict[str, list[str]]
    files: dict[str, bool]
    """The ids of those that it may read, and whether a step that it keeps made each."""


def plan(connection: sa.Connection, source: WholeJob, spec: AgentSpec, request: ForkRequest) -> Plan:
    """Reads only: the source and its conversation are not touched."""
    journal, _ = runs.load_journal(connection, source)
    visible = {key: step for key, step in journal.items() if step.kind != steps.NOTE}
    if source.kind != "agent" or request.from_step not in visible:
        hint = did_you_mean(request.from_step, visible)
        raise InvalidInputError(f'The job has no step "{request.from_step}".{hint}', code="unknown_step")
    if spec.strategy == "workflow" and request.instructions is not None:
        raise InvalidInputError("A workflow's prompts are in its code, so its fork takes no instructions.")
    cut = visible[request.from_step]
    inherited = journal.pop(step_keys.EARLIER_CALLS, None)
    kept = {key: step for key, step in journal.items() if _is_kept(step, cut, visible)}
    overrides = _overrides(connection, source, request)
    own = JobOptions(forked_from=source.id, in_fork=True, overrides=overrides)
    job = NewJob(
        spec=spec,
        tenant=source.tenant,
        input=source.input,
        metadata=source.meta,
        options=source.options.passed_to("fork", own),
        history=history.seen_by_job(connection, source, spec),
        timeout_seconds=None if source.parent_id else source.timeout_seconds,
        budget_usd=source.budget_usd,
    )
    # They cost nothing, and come before any step of the fork's own.
    end = max((step.position for step in kept.values()), default=0)
    dropped = {key: step for key, step in journal.items() if key not in kept}
    gap = min((step.heard_at or 0 for step in dropped.values() if _was_heard(step)), default=math.inf)
    copies = [
        vars(step) | {"usage": None, "position": step.position - end, "heard_at": _heard_at(step, gap)}
        for step in kept.values()
    ]
    stored = connection.execute(
        sa.select(MESSAGE).where(messages.of_job(source)).order_by(MESSAGE.c.seq)
    ).all()
    needed = _needed_messages({row.key: row.body for row in stored}, kept, cut)
    said = [(row.key, row.body, row.seq is not None) for row in stored if row.key in needed]
    steering = []
    if kind_of(source.kind, spec, source.options) == "chunked" and step_keys.draft_number(cut.key) is None:
        first = (
            row for row in stored if step_keys.draft_number(row.key) == 0 or step_keys.is_of_attempt(row.key)
        )
        steering = [row.body["content"] for row in first]
    calls = _dropped_calls(connection, source, dropped)
    spent = [step.output for key, step in kept.items() if key.endswith(step_keys.idempotency(""))]
    for call, keys in (inherited.output if inherited else {}).items():
        calls[call] = [key for key in dict.fromkeys([*calls.get(call, ()), *keys]) if key not in spent]
    cut_seq = events.seq_of(connection, source.id, max(cut.position, 1))
    state = states.before(connection, source.conversation_id, cut_seq)
    files = uses.mentioned(
        connection, source, [job.input, job.options.stored(), job.history, state, copies, said]
    )
    return Plan(job, state, copies, said, steering, calls, files)


def _overrides(connection: sa.Connection, source: WholeJob, request: ForkRequest) -> JsonObject:
    overrides = dict(source.options.overrides)
    if request.instructions is not None:
        overrides["system_prompt"] = request.instructions
    if request.model is not None:
        overrides["model_override"] = request.model
        overrides.pop("model_entry", None)
        if fleet.has_model_entry(connection, request.model):
            overrides["model_entry"] = request.model
    return overrides


def _dropped_calls(
    connection: sa.Connection, job: JobRow, dropped: Mapping[str, StepRow]
) -> dict[str, list[str]]:
    """The idempotency keys of the tool calls among these steps, and of those in their children's trees."""
    calls: dict[str, list[str]] = {}
    spec = catalog.get_spec(connection, job.spec_hash)
    for step in sorted(dropped.values(), key=lambda step: step.position):
        if step.kind == "tool":
            note = dropped.get(step_keys.idempotency(step.key))
            key = (note and note.output) or f"{job.id}/{step.key}"
            calls.setdefault(spec.call_id(step.name, step.input), []).append(key)
        elif step.kind == "agent":
            children = sa.select(JOB).filter_by(id=step.input.get("job_id"))
            for child in records(WholeJob, connection.execute(children)):
                journal, _ = runs.load_journal(connection, child)
                for call, keys in _dropped_calls(connection, child, journal).items():
                    calls.setdefault(call, []).extend(keys)
    return calls


def earlier_calls(connection: sa.Connection, conversation_id: str) -> dict[str, list[str]]:
    """For any job of a fork's tree, whose root has the conversation's id."""
    note = sa.select(STEP.c.output).filter_by(
        job_id=tenancy.plain(conversation_id), key=step_keys.EARLIER_CALLS
    )
    return connection.scalar(note) or {}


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
    if step.kind == "approval" or step_keys.is_of_attempt(step.key) or cut.key.startswith(f"{step.key}/"):
        return False
    finished = step.kind == steps.NOTE or step.finished_at is not None
    interrupted = (step.error or {}).get("code") == steps.INTERRUPTED
    return step.position < cut.position and finished and not interrupted


def _was_heard(step: StepRow) -> bool:
    return bool(step.heard_at) and step_keys.is_call(step.key)


def _heard_at(step: StepRow, gap: float) -> float | None:
    """What a workflow heard after a step that is dropped, it may ask for only once it has that again."""
    if not _was_heard(step) or (step.heard_at or 0) < gap:
        return step.heard_at
    return None if step.error is not None and step.tries == 1 else SET_ASIDE


def _needed_messages(stored: Mapping[str, JsonObject], kept: Mapping[str, StepRow], cut: StepRow) -> set[str]:
    """Any other is written afresh when the fork runs."""
    needed = {key for step in kept.values() if step.kind == "model" for key in step.input["messages"]}
    sent = [step.input for step in kept.values() if step.kind == "model"]
    needed |= stored.keys() & {one.get(part) for one in sent for part in ("system", "offer")}
    needed |= {key for key in stored if key in kept or key == step_keys.INPUT or _enclosing(key, kept)}
    # Steering cannot be written afresh: keep what the cut step saw, and what made earlier drafts stale.
    if cut.kind == "model":
        needed |= {key for key in cut.input["messages"] if step_keys.is_steering(key)}
    elif draft := step_keys.draft_number(cut.key):
        needed |= {key for key in stored if step_keys.draft_number(key) in range(draft)}
    for key in list(needed):
        while (base := messages.base_key(stored[key])) is not None and base not in needed:
            needed.add(key := base)
    return needed


def create(tx: Transaction, plan: Plan, key_name: str | None) -> WholeJob:
    conversation = tx.add_conversation(tenancy.qualified(plan.job.tenant, plan.job.id))
    if plan.state is not None:
        conversations.set_state(tx, conversation, plan.state, version=0)
    submitted = submission.submit(tx, replace(plan.job, conversation_id=conversation.id, key_name=key_name))
    job = tx.job(submitted.id)
    job.history = history.span(conversation)  # now, or it would take in the messages that follow
    uses.keep(tx, job.tenant, conversation.id, plan.files)
    uses.keep(tx, job.tenant, conversation.id, [id for id, is_made in plan.files.items() if is_made], job.id)
    for step in plan.steps:
        tx.insert(STEP, step | {"job_id": job.id})
    for key, body, in_history in plan.messages:
        messages.add(tx, job, key=key, body=body, in_history=in_history)
    if plan.earlier_calls:
        steps.note(tx, job, key=step_keys.EARLIER_CALLS, value=plan.earlier_calls)
    for content in plan.steering:
        inbox.steer(tx, job, content)
    return submitted


def history_through(connection: sa.Connection, job: JobRow, spec: AgentSpec) -> list[Message]:
    """The history as this turn left it, for a new conversation that branches off there."""
    seen = history.seen_by_job(connection, job, spec) if job.history else []
    own = (messages.of_job(job), MESSAGE.c.seq > 0)
    said = connection.scalars(sa.select(MESSAGE.c.body).where(*own).order_by(MESSAGE.c.seq))
    return close_open_calls([*seen, *said])
