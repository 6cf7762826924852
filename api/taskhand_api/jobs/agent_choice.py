"""Choosing the agent for a job that names none."""

import asyncio
import logging
import time
from collections.abc import Collection
from functools import partial

from taskhand._core import validation
from taskhand._core.schemas.jobs import JobRequest
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JOB, PRIORITIES
from taskhand._store.jobs import lifecycle, submission
from taskhand._store.records import conversations
from taskhand._store.records.agents.catalog import Unreadable, UnreadableSpecError
from taskhand.errors import InvalidInputError, UnavailableError
from taskhand_api.access.auth import Caller
from taskhand_api.live.fleet_view import Standing
from taskhand_api.services import Services

BASE_SCORE = 0.6
SPECIALIST_BONUS = 0.3
COMPLEXITY_SWING = 0.1
MAX_LOAD_PENALTY = 0.25
OVERRIDE_SECONDS = 3
"""For an agent's own function, the wait for a worker included."""

_UNSERVED = ("offline", "error")
_SEEN_BY_OVERRIDE = {"input", "input_file", "context", "metadata", "conversation_id", "memory_scope"}
_SEEN_BY_OVERRIDE |= {"user", "priority", "task_type", "required_capabilities", "complexity"}

log = logging.getLogger(__name__)


async def choose(api: Services, caller: Caller, request: JobRequest) -> tuple[AgentSpec, dict[str, float]]:
    """The best agent, and the scores of all that the caller may use, best first."""
    specs = await _allowed_agents(api, caller)
    require_capabilities(specs.values(), request)
    view = await api.fleet.get()
    standings = {name: view.standing(spec) for name, spec in specs.items()}
    scores = {name: score(spec, standings[name], request) for name, spec in specs.items()}
    asked = [
        name
        for name, spec in specs.items()
        if spec.custom_suitability and scores[name] and standings[name].status not in _UNSERVED
    ]
    answers = (_override(api, caller, specs[name], request, scores[name]) for name in asked)
    scores.update(zip(asked, await asyncio.gather(*answers), strict=True))
    reasons = {
        name: "is stopped" if name in view.stopped else "scored itself 0"
        for name, spec in specs.items()
        if not _lacks(spec, request) and not scores[name]
    }
    for name in await _by_preference(api, caller, request, scores):
        try:
            validation.coerce_input(specs[name].input_schema, request.input)
        except InvalidInputError as error:
            scores[name], reasons[name] = 0.0, f"cannot take this input ({error.message})"
        else:
            view.jobs[name, "queued"] += 1  # so that a burst spreads before the load is next read
            return specs[name], dict(sorted(scores.items(), key=lambda item: -item[1]))
    raise _none_fits("; ".join(f'"{name}" {reason}' for name, reason in list(reasons.items())[:10]))


def score(spec: AgentSpec, standing: Standing, request: JobRequest) -> float:
    if standing.status == "stopped" or _lacks(spec, request):
        return 0.0
    value = BASE_SCORE + SPECIALIST_BONUS * (request.task_type in spec.specializations)
    if request.complexity is not None:
        hardness = (request.complexity - 5.5) / 4.5  # from -1 to 1
        divides_work = spec.strategy == "plan" or spec.role_type != "worker"
        value += COMPLEXITY_SWING * (hardness if divides_work else -hardness)
    pressure = 1 if standing.status in _UNSERVED else standing.load / (1 + standing.load)
    return round(value - MAX_LOAD_PENALTY * pressure, 6)


def require_capabilities(specs: Collection[AgentSpec], request: JobRequest) -> None:
    """Raises `InvalidInputError` unless one of the agents has every required capability."""
    nearest = min(specs, key=lambda spec: len(_lacks(spec, request)))
    if not (missing := _lacks(nearest, request)):
        return
    known = {capability for spec in specs for capability in spec.capabilities}
    if request.agent is not None:
        message = f'"{nearest.name}" lacks the capability {_quoted(missing)}.'
    elif unknown := [capability for capability in missing if capability not in known]:
        message = f"No agent has the capability {_quoted(unknown)}.{did_you_mean(unknown[0], known)}"
    else:
        message = f'No agent has every capability; the nearest, "{nearest.name}", lacks {_quoted(missing)}.'
    raise InvalidInputError(message, code="missing_capability")


async def _allowed_agents(api: Services, caller: Caller) -> dict[str, AgentSpec]:
    agents = await api.catalog.listing()
    if not agents:
        message = "No worker has published an agent yet. Start one with `taskhand worker`."
        raise UnavailableError(message, code="no_agents")
    allowed = caller.among(agents)
    if not allowed:
        raise _none_fits("this key may use none of them")
    readable = {name: spec for name, spec in allowed.items() if isinstance(spec, AgentSpec)}
    return readable or {name: await api.catalog.current(name) for name in allowed}  # which says why not


async def _by_preference(
    api: Services, caller: Caller, request: JobRequest, scores: dict[str, float]
) -> list[str]:
    """A turn that asks for nothing in particular stays with its conversation's agent."""
    current = None
    if request.conversation_id and not (
        request.task_type or request.required_capabilities or request.complexity
    ):
        conversation = await api.store.read(conversations.find, caller.qualified(request.conversation_id))
        current = conversation and conversation.agent
        if isinstance(agent := (await api.catalog.listing()).get(current or ""), Unreadable):
            raise UnreadableSpecError(agent.problem)
    return sorted(filter(scores.get, scores), key=lambda name: (name != current, -scores[name], name))


async def _override(
    api: Services, caller: Caller, spec: AgentSpec, request: JobRequest, built_in: float
) -> float:
    """The agent's own score, from a worker; the built-in one if that fails or is late."""
    new = submission.NewJob(
        spec=spec,
        tenant=caller.tenant,
        kind="suitability",
        input={"job": request.model_dump(mode="json", include=_SEEN_BY_OVERRIDE), "score": built_in},
        priority=PRIORITIES["critical"],
        timeout_seconds=OVERRIDE_SECONDS,
        expires_at=time.time() + 60,  # should this process die first
        key_name=caller.name,
    )
    job = await api.store.write(lambda tx: submission.submit(tx, new))
    job = await api.wait_for_end(job, OVERRIDE_SECONDS)
    await api.store.write(partial(_dismiss, job_id=job.id), job_id=job.id)
    if job.status == "succeeded":
        return float(job.output)
    log.warning('"%s" keeps its built-in score: its own ended in %s.', spec.name, job.error_code or "timeout")
    return built_in


def _dismiss(tx: Transaction, job_id: str) -> None:
    lifecycle.cancel(tx, tx.job(job_id), "Routing went on without it.")
    # Erasing the routed job would not reach this copy of its request.
    tx.execute(JOB.update().where(JOB.c.id == job_id).values(input=None))


def _lacks(spec: AgentSpec, request: JobRequest) -> list[str]:
    return [
        wanted for wanted in dict.fromkeys(request.required_capabilities) if wanted not in spec.capabilities
    ]


def _quoted(names: list[str]) -> str:
    return " or ".join(f'"{name}"' for name in names)


def _none_fits(why: str) -> InvalidInputError:
    return InvalidInputError(f"No agent is suitable: {why}.", code="no_suitable_agent")
