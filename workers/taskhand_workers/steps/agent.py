"""A call of another agent, as a child job. The parent holds no slot while it waits."""

from functools import partial
from typing import Any

from taskhand import validation
from taskhand.errors import TaskhandError
from taskhand.jsonio import JsonObject
from taskhand.spec import AgentSpec
from taskhand.store.submission import NewJob, spawn
from taskhand_workers.interruptions import Suspend
from taskhand_workers.run import Run

MAX_DEPTH = 8
MAX_CHILDREN = 1000

_INHERITED_OPTIONS = ("context", "memory_scope")


async def call_agent(run: Run, key: str, agent: str | AgentSpec, input: Any, options: JsonObject) -> Any:
    """Give the child's output. Raises `Suspend` until it has ended, and `TaskhandError` if it failed."""
    step = run.journal.steps.get(key)
    if step is None:
        spec = await _callee(run, agent) if isinstance(agent, str) else agent
        _spawn(run, key, spec, input, options)
    elif step.status == "succeeded":
        return step.output
    elif step.status == "failed":
        raise TaskhandError(
            f'The agent "{step.name}" failed: {step.error["message"]}', code=step.error["code"]
        )
    raise Suspend("children", "It is waiting for the agents that it called.")


async def _callee(run: Run, name: str) -> AgentSpec:
    allowed = run.spec.allowed_agents
    if allowed is not None and name not in allowed:
        message = f'"{run.spec.name}" may not call "{name}". Its allowed_agents are: {", ".join(allowed) or "none"}.'
        raise TaskhandError(message, code="agent_not_allowed")
    return await run.engine.find_agent(name)


def _spawn(run: Run, key: str, spec: AgentSpec, input: Any, options: JsonObject) -> None:
    job = run.job
    if job.depth >= MAX_DEPTH:
        message = f'Calling "{spec.name}" would nest agents more than {MAX_DEPTH} deep. Look for a cycle.'
        raise TaskhandError(message, code="too_deep")
    if job.children >= MAX_CHILDREN:
        raise TaskhandError(f"A job may call at most {MAX_CHILDREN} agents.", code="too_many_children")
    inherited = {name: job.options[name] for name in _INHERITED_OPTIONS if name in job.options}
    child = NewJob(
        spec=spec,
        input=validation.coerce_input(spec.input_schema, input),
        metadata=job.meta,
        options=inherited | options,
        queue=run.engine.private_queue,
        timeout_seconds=min(spec.timeout_seconds, run.seconds_left),
    )
    job.children += 1
    run.journal.add(partial(spawn, key=key, new=child))
    run.journal.remember(key, kind="agent", name=spec.name, status="waiting")
