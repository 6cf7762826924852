"""The table of job kinds."""

from collections.abc import Awaitable, Callable
from functools import partial

from taskhand._core.jobs.kinds import Kind
from taskhand_workers.kinds import action, agent, chunked, score, suitability, workflow
from taskhand_workers.run.run import Run
from taskhand_workers.strategies import chain, code, plan, tools

PERFORM: dict[Kind, Callable[[Run], Awaitable[None]]] = {
    "tools": partial(agent.perform, tools.drafts),
    "chain": partial(agent.perform, chain.drafts),
    "code": partial(agent.perform, code.drafts),
    "plan": partial(agent.perform, plan.drafts),
    "workflow": workflow.perform,
    "chunked": partial(agent.perform, chunked.drafts),
    "action": action.perform,
    "suitability": suitability.perform,
    "score": score.perform,
}
"""Each takes a job to its success, or raises `TaskhandError` to fail it, or `Suspend`."""
