"""A job as a pytest file. Whatever came from the job enters it as a Python literal, never as code."""

import keyword
import re
import textwrap
from collections.abc import Sequence
from pprint import pformat
from typing import Any

from taskhand._core import tenancy
from taskhand._core.jobs import step_keys
from taskhand._core.jobs.waiting import recorded_arguments
from taskhand._core.jsonio import JsonObject, Message, as_text, parse
from taskhand._core.schemas.jobs import FINAL_STATUSES, Job, Step
from taskhand.client import Client
from taskhand.client._session import MAX_PAGE, route
from taskhand.errors import ConflictError

_SCRIPT = '''\
"""A recorded job, replayed against today's definition of its agent. No model is called."""

from taskhand.testing import {reply_names}
from taskhand.testing.replay import {replay_names}


def test_{name}():
    job = replay(
{arguments}
        # Tools answer from the recording. One that is named here really runs, without approval.
        real_tools=[],
    )

    # What happened. For a regression test, change this to what should happen.
{assertions}


if __name__ == "__main__":
    test_{name}()
    print("The replay passed.")
'''
# The reply that brings each failure of a model call about again.
_FAILURES = {
    "model_bad_request": "http_error(400, {})",
    "model_auth": "http_error(401, {})",
    "insufficient_quota": "http_error(402, {})",
    "model_not_found": "http_error(404, {})",
    "refusal": "Reply(refusal={})",
    "content_filter": "say('', finish_reason='content_filter')",
    "output_truncated": "say('', finish_reason='length')",
}
# Other failures come from the clock, a budget or a crash, which a recording does not hold.
_REPLAYED_FAILURES = {*_FAILURES, "max_steps_exceeded", "invalid_output", "invalid_input"}
_WORKFLOW_FAILURES = {*_REPLAYED_FAILURES, "workflow_error", "tool_error"}
_END = 'http_error(400, "The recording ends here. Put the next reply in place of this one.")'


def replay_script(client: Client, job_id: str, config: str) -> str:
    job = client.get(job_id)
    if job.status not in FINAL_STATUSES:
        raise ConflictError(f"job {job.id} is still {job.status}. Wait for it to end, or cancel it.")
    if job.tenant != tenancy.DEFAULT and client.keys.current().tenant is None:
        # Its conversation's id would name another conversation.
        raise ConflictError(f"job {job.id} is a tenant's. Add --tenant {job.tenant}.")
    replies: list[str] = []
    calls: list[str] = []
    _record(client, job, replies, calls)
    is_workflow = any(step_keys.is_call(step.key) for step in client.steps(job.id))
    if is_workflow and job.status != "succeeded" and not (job.error and job.error.code in _WORKFLOW_FAILURES):
        raise ConflictError(
            f"job {job.id} was stopped from outside its workflow, which a replay cannot repeat."
        )
    if job.status == "succeeded":
        assertions = [
            'assert job.status == "succeeded", job.error',
            f"assert job.output == {_literal(job.output)}",
        ]
    elif job.error and job.error.code in _REPLAYED_FAILURES:
        assertions = ['assert job.status == "failed"', f"assert job.error.code == {job.error.code!r}"]
    elif job.error and is_workflow:
        assertions = ['assert job.status == "failed"', f"assert job.error.message == {job.error.message!r}"]
    else:
        replies.append(_END)
        assertions = [
            f"# It stopped with {job.error.code if job.error else job.status!r}, which is not replayed.",
            'assert "The recording ends here" in job.error.message',
        ]
    options = {
        "config": config,
        "context": job.context,
        "metadata": job.metadata,
        "output_schema": job.output_schema,
        "history": _earlier_messages(client, job) if is_workflow else _history(client, job),
        "state": _state(client, job),
    }
    arguments = [
        _literal(job.agent),
        _literal(job.input),
        *(f"{name}={_literal(value)}" for name, value in options.items() if value),
        f"replies={_list(replies)}",
        f"tool_calls={_list(calls)}",
    ]
    names = {name for reply in replies for name in re.findall(r"^(?:\+ )?(\w+)\(", reply, re.MULTILINE)}
    return _SCRIPT.format(
        reply_names=", ".join(sorted(names or {"say"})),
        replay_names="ToolCall, replay" if calls else "replay",
        name=re.sub(r"\W", "_", f"{job.agent}_{job.id[-8:]}", flags=re.ASCII),
        arguments=_indent("\n".join(f"{argument}," for argument in arguments), 2),
        assertions=_indent("\n".join(assertions), 1),
    )


def _record(client: Client, job: Job, replies: list[str], calls: list[str]) -> None:
    steps = client.steps(job.id)
    # A person may have edited a call, and the replayed model asks for what it asked for then.
    asked = {each.step: each.arguments for each in client.approvals(status="approved", job_id=job.id)}
    tool_keys = tuple(f"{step.key}/" for step in steps if step.kind == "tool")
    for step in steps:
        if step.kind == "tool":
            outcome = (
                f"error={_literal(step.error.message)}" if step.error else f"result={_literal(step.output)}"
            )
            calls.append(f"ToolCall({step.name!r}, {_literal(asked.get(step.key, step.input))}, {outcome})")
        elif step.kind in ("sleep", "signal", "question") and not step.key.startswith(tool_keys):
            calls.append(_wait(step))
        elif step.kind == "model" and step.output is not None:
            replies.append(_reply(step.output))
        elif step.kind == "model" and step.error and step.error.code in _FAILURES:
            replies.append(_FAILURES[step.error.code].format(_literal(step.error.message)))
        elif step.kind == "agent" and not step.key.startswith(tool_keys) and "job_id" in step.input:
            # A tool's child is part of that tool's result, but a handoff runs again.
            _record(client, client.get(step.input["job_id"]), replies, calls)


def _wait(step: Step) -> str:
    arguments = recorded_arguments(step.kind, step.name, step.input.get("question"))
    outcome = f"result={_literal(step.output)}"
    if step.error is not None:
        is_late = step.error.code == "wait_timeout"
        outcome = f"error={_literal(step.error.message)}" if is_late else "cancelled=True"
    return f"ToolCall({step.kind!r}, {_literal(arguments)}, {outcome})"


def _reply(message: Message) -> str:
    calls = [_call(each["function"]) for each in message.get("tool_calls") or ()]
    said = [f"say({_literal(message.get('content') or '')})"] if message.get("content") or not calls else []
    return "\n+ ".join(said + calls)


def _call(function: JsonObject) -> str:
    arguments = parse(function["arguments"])
    if all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in arguments):
        listed = [f"{name}={_literal(value)}" for name, value in arguments.items()]
    else:
        listed = [f"**{_literal(arguments)}"]
    return f"call({', '.join([repr(function['name']), *listed])})"


def _history(client: Client, job: Job) -> list[Message]:
    """What its first model call saw, less the system prompt and its own input."""
    first = next((step for step in client.steps(job.id) if step.kind == "model"), None)
    if first is None:
        return []
    seen = client.step(job.id, first.key).input["messages"]
    own = first.input["messages"]  # listed without the whole request, a step has only what is new in it
    prompts = sum(message["role"] == "system" for message in own[:1])
    # Input from a file is not on the job, so it stays here, as the history to answer.
    end = None if job.input is None else len(seen) - len(own) + prompts
    history: list[Message] = seen[prompts:end]
    return history


def _earlier_messages(client: Client, job: Job) -> list[Message]:
    """A workflow's `ctx.history`: the conversation up to the last message that is its input."""
    said = client.conversation(job.conversation_id).history() if (job.turn or 0) > 1 else []
    own = {"role": "user", "content": as_text(job.input)}
    return said[: max((n for n, message in enumerate(said) if message == own), default=0)]


def _state(client: Client, job: Job) -> JsonObject | None:
    """The conversation's state when the job started, if that was not the agent's initial one."""
    state, after = None, 0
    path = route("conversations", job.conversation_id, "events")
    while events := client.request("GET", path, params={"after": after, "limit": MAX_PAGE})["data"]:
        for event in events:
            if event["type"] == "state.changed":
                state = event["data"]["state"]
            elif event["type"] == "job.started" and event["job_id"] == job.id:
                return state
        after = events[-1]["id"]
    return state


def _literal(value: Any) -> str:
    return pformat(value, width=90, sort_dicts=False)


def _list(items: Sequence[str]) -> str:
    return "[\n" + _indent("".join(f"{item},\n" for item in items), 1) + "]" if items else "[]"


def _indent(code: str, levels: int) -> str:
    return textwrap.indent(code, "    " * levels)
