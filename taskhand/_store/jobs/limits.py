"""What a tenant may ask for: it can lower a limit that the operator has set, and never raise one."""

from collections.abc import Sequence

from taskhand._core.schemas.jobs import JobRequest, RetryRequest
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.jobs import JobRow
from taskhand.errors import ForbiddenError


def check_job(spec: AgentSpec, request: JobRequest) -> None:
    for name in ("timeout_seconds", "budget_usd"):
        _require_within(name, getattr(request, name), getattr(spec, name))


def check_retry(spec: AgentSpec, job: JobRow, request: RetryRequest) -> None:
    for name in ("max_steps", "timeout_seconds", "budget_usd"):
        most = getattr(spec, name)
        _require_within(name, getattr(request, name), most and max(most, getattr(job, name) or 0))
    if job.children and (request.max_steps or request.timeout_seconds):
        raise _refused("A retry's max_steps and timeout_seconds would raise its sub-agents'. Leave them out.")


def check_models(named: str | Sequence[str] | None) -> None:
    """Of a fork or an eval."""
    if named:
        raise _refused('Only the operator chooses models. Leave "model" out.')


def _require_within(name: str, asked: float | None, most: float | None) -> None:
    if asked is not None and most is not None and asked > most:
        raise _refused(f"{name}: the operator allows this agent at most {most:g}.")


def _refused(message: str) -> ForbiddenError:
    return ForbiddenError(message, code="set_by_operator")
