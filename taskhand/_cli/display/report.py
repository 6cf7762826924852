"""A job on one page of a terminal: its standing, its transcript and its timeline."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from taskhand._cli.display.terminal import (
    as_text,
    dollars,
    duration,
    echo,
    echo_list,
    echo_table,
    one_line,
    visible,
)
from taskhand._core import tenancy
from taskhand._core.schemas.jobs import FINAL_STATUSES, Approval, Job, Step, Usage

MAX_SHOWN_CHARS = 2000


def content_text(content: Any) -> str:
    """A message's content, with each attachment as its kind."""
    if not isinstance(content, list):
        return as_text(content or "")
    return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)


def print_jobs(jobs: Sequence[Job], as_json: bool = False) -> None:
    header = ["ID", "AGENT", "STATUS", "CREATED", "TIME", "COST", "INPUT"]
    echo_list(jobs, as_json, header, _job_row, "No job matches.")


def print_report(
    job: Job, steps: Sequence[Step], children: Sequence[Job], approvals: Sequence[Approval], *, full: bool
) -> None:
    for label, value in _facts(job, approvals):
        if value:
            echo(f"{label:<13}{one_line(value)}")
    echo("\nTranscript", bold=True)
    for title, body in _transcript(job, steps):
        _print_entry(title, body, full)
    if steps:
        echo("\nTimeline", bold=True)
        header = ["AT", "STEP", "KIND", "NAME", "STATUS", "TIME", "TOKENS", "COST"]
        echo_table(header, [_timeline_row(job, step) for step in steps])
    if children:
        echo("\nChildren", bold=True)
        print_jobs(children)


def print_step(step: Step) -> None:
    """All of one step, with nothing cut."""
    echo(one_line(f"{step.key}  {step.kind} {step.name}  {step.status}"), bold=True)
    error = step.error and f"{step.error.code}: {step.error.message}"
    parts = {"input": step.input, "output": step.output, "error": error, "traceback": step.traceback}
    for title, value in parts.items():
        if value is not None:
            _print_entry(title, as_text(value, indent=2), full=True)


def _print_entry(title: str, body: str, full: bool) -> None:
    echo(one_line(title), fg="cyan")
    if not full and len(body) > MAX_SHOWN_CHARS:
        half = MAX_SHOWN_CHARS // 2
        body = f"{body[:half]}\n[{len(body) - 2 * half} more characters: use --full]\n{body[-half:]}"
    # Indented, so that no text can pass for a heading.
    echo(textwrap.indent(visible(body.rstrip()), "    "))


def _facts(job: Job, approvals: Sequence[Approval]) -> Iterator[tuple[str, str | None]]:
    yield "job", job.id
    yield "agent", job.agent
    yield "version", job.agent_version
    yield "status", _status(job)
    yield "why", job.waiting_reason
    for approval in approvals:
        yield "approval", f"{approval.tool} {as_text(approval.arguments)}"
        yield "", f"taskhand approvals approve {approval.id}"
    if job.question is not None:
        yield "question", job.question.question
        yield "", f"taskhand questions answer {job.question.id} TEXT"
    yield "error", job.error.message if job.error else None
    yield from (("warning", warning.message) for warning in job.warnings)
    yield "created", _local(job.created_at)
    if job.started_at and job.retried_at:
        yield "time", f"{_took(job)} in its last attempt"
    elif job.started_at:
        queued = duration((job.started_at - job.created_at).total_seconds())
        yield "time", f"{_took(job)}, after {queued} in the queue"
    if job.usage.input_tokens:
        yield "tokens", _tokens(job.usage)
        yield "cost", dollars(job.usage.cost_usd) or "unknown: the model has no price"
    if job.usage.unconfirmed_usd:
        yield (
            "unconfirmed",
            f"lost or cancelled calls may have cost up to {dollars(job.usage.unconfirmed_usd)} more",
        )
    yield "attempt", str(job.attempt) if job.attempt > 1 else None
    yield "crashes", str(job.crashes) if job.crashes else None
    yield "worker", job.worker
    yield "tenant", None if job.tenant == tenancy.DEFAULT else job.tenant
    yield "conversation", job.conversation_id
    yield "parent", job.parent_id
    yield "batch", job.batch_id
    yield "schedule", job.schedule
    yield "forked from", job.forked_from
    yield "user", job.user
    yield "metadata", as_text(job.metadata) if job.metadata else None
    yield "client metadata", as_text(job.client_metadata) if job.client_metadata else None


def _transcript(job: Job, steps: Sequence[Step]) -> Iterator[tuple[str, str]]:
    if job.input is not None:
        yield "input", as_text(job.input)
    if job.context:
        yield "context", as_text(job.context)
    last_said = None
    for step in steps:
        lines = []
        if step.kind == "model":
            message = step.output if isinstance(step.output, dict) else {}
            last_said = content_text(message.get("content"))
            calls = [call["function"] for call in message.get("tool_calls") or ()]
            lines += [last_said, *(f"calls {call['name']} {call['arguments']}" for call in calls)]
        elif step.kind == "approval":
            decision = step.output or {}
            decided_by = decision.get("decided_by") and f"by {decision['decided_by']}"
            lines += [", ".join(filter(None, (decision.get("status"), decided_by, decision.get("reason"))))]
        elif step.kind in ("sleep", "signal", "question"):
            lines += [step.input.get("question"), step.input["until"] and f"until {step.input['until']}"]
            lines += [f"-> {as_text(step.output)}"] if step.output is not None else []
        else:
            lines += [as_text(step.input)] if step.input is not None else []
            lines += [f"-> {as_text(step.output)}"] if step.output is not None else []
        if step.status != "succeeded":
            lines.append(f"{step.status}: {step.error.message}" if step.error else f"({step.status})")
        if body := "\n".join(filter(None, [*lines, step.traceback])):
            yield f"{step.kind} {step.name}  ({step.key})", body
    if job.status == "succeeded" and job.output != last_said:
        yield "output", as_text(job.output, indent=2)


def _job_row(job: Job) -> list[str]:
    cost = dollars(job.usage.cost_usd)
    return [job.id, job.agent, _status(job), _local(job.created_at), _took(job), cost, _gist(job)]


def _timeline_row(job: Job, step: Step) -> list[str]:
    offset = (step.started_at - job.created_at).total_seconds()
    at = f"+{duration(offset)}" if offset >= 0 else "reused"
    usage = step.usage
    cost = dollars(usage.cost_usd) if usage else ""
    took = _took(step) if step.finished_at or job.status not in FINAL_STATUSES else ""
    return [at, step.key, step.kind, step.name, step.status, took, _tokens(usage), cost]


def _status(job: Job) -> str:
    detail = job.error.code if job.error and job.status == "failed" else job.waiting_on
    return f"{job.status} ({detail})" if detail else job.status


def _took(work: Job | Step) -> str:
    if work.started_at is None:
        return ""
    began = (
        max(work.started_at, work.retried_at or work.started_at) if isinstance(work, Job) else work.started_at
    )
    return duration(max(0, ((work.finished_at or datetime.now(UTC)) - began).total_seconds()))


def _tokens(usage: Usage | None) -> str:
    return f"{usage.input_tokens} in, {usage.output_tokens} out" if usage and usage.input_tokens else ""


def _local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def _gist(job: Job) -> str:
    return "" if job.input is None else one_line(job.input, 40)
