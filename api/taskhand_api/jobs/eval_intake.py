"""Accepting an eval: pin its variants and its scoring, so that it can be loaded as a batch."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from taskhand import _datasets as datasets
from taskhand._core.evals import matching
from taskhand._core.evals.plan import MAX_EXPECTED_COLUMNS, MAX_REPEAT, MAX_VARIANTS, Pinned, Plan, Variant
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Name
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._store.db.tables.fleet import WorkerRow
from taskhand._store.jobs import limits
from taskhand._store.records import budgets
from taskhand._store.records.agents import fleet
from taskhand.errors import ConflictError, InvalidInputError, NotFoundError, UnavailableError
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import batch_intake
from taskhand_api.services import Services


class EvalOptions(batch_intake.UploadOptions):
    agent: Annotated[list[Name], Field(max_length=MAX_VARIANTS)] = Field(
        description="AGENT or AGENT@VERSION; repeatable."
    )
    model: Annotated[list[Name], Field(max_length=MAX_VARIANTS)] = Field(
        [], description="Run each agent on this model in place of its own; repeatable."
    )
    expect: Annotated[list[Name], Field(max_length=MAX_EXPECTED_COLUMNS)] = Field(
        [], description="COLUMN or COLUMN:FIELD; repeatable. No agent is given these columns."
    )
    scorer: Name | None = Field(None, description="A `@scorer`, in place of the exact match.")
    judge: Name | None = Field(None, description="An agent that scores, in place of the exact match.")
    repeat: int = Field(1, ge=1, le=MAX_REPEAT, description="Run each variant this often on each row.")


async def work_of(api: Services, caller: Caller, options: EvalOptions) -> batch_intake.Work:
    if not caller.is_operator:
        limits.check_models(options.model)
    exact = not (options.scorer or options.judge)
    if options.scorer and options.judge:
        raise InvalidInputError("Give a scorer or a judge, not both.")
    if exact and not options.expect:
        raise InvalidInputError("Name the column of right answers with the option `expect`.")
    for agent in (*options.agent, options.judge):
        caller.require_access(agent)
    agents = [await api.catalog.current(agent) for agent in options.agent]
    judge = await api.catalog.current(options.judge) if options.judge else None
    pairs = [(spec, model) for spec in agents for model in list[str | None](options.model) or [None]]
    plan = Plan(
        variants=[_variant(spec, model, options, exact=exact) for spec, model in pairs],
        repeat=options.repeat,
        scorer=options.scorer,
        judge=judge and _judge(judge, options),
    )
    _check_variants(plan)
    for one in plan.variants if options.model else ():
        one.model_is_entry = await api.store.read(fleet.has_model_entry, one.model or "")
    if options.budget_usd is not None:
        # Only a worker knows the price of a model that is named here.
        for spec in (*([] if options.model else agents), *([judge] if judge else [])):
            budgets.require_price(spec)
    live = await api.store.read(fleet.live_workers, api.store.dialect)
    code = _scorer_code(live, options.scorer)
    specs = [spec for spec, _ in pairs]
    marks = _model_marks(live, options.model, specs)
    return batch_intake.Work(
        options=options,
        spec=specs[0],
        identity=[plan.model_dump(), code, marks],
        open_file=partial(datasets.open_trials, plan=plan, specs=specs),
        pin="named",  # its scores are those of these versions, so no other code may stand in
        plan=plan,
    )


def _variant(spec: AgentSpec, model: str | None, options: EvalOptions, *, exact: bool) -> Variant:
    if model is not None and spec.strategy == "workflow":
        raise InvalidInputError(
            f'"{spec.name}" is a workflow, which names its own models. Leave `model` out.'
        )
    expect = [datasets.expectation(given, spec, options, exact=exact) for given in options.expect]
    if len({one.column for one in expect}) < len(expect):
        raise InvalidInputError("A column is expected twice. Name each once.")
    return Variant(agent=spec.name, spec_hash=spec.hash, model=model, expect=expect)


def _check_variants(plan: Plan) -> None:
    if len(plan.variants) > MAX_VARIANTS:
        raise InvalidInputError(
            f"Each agent on each model makes {len(plan.variants)} variants; an eval may have {MAX_VARIANTS}."
        )
    if len({(one.spec_hash, one.model) for one in plan.variants}) < len(plan.variants):
        raise InvalidInputError(
            "Two variants are the same. To see how an agent differs from itself, set the option `repeat`."
        )


def _judge(spec: AgentSpec, options: EvalOptions) -> Pinned:
    given = matching.JUDGE_INPUT if options.expect else matching.JUDGE_INPUT[:2]
    takes = spec.input_schema or {}
    if takes and ("output" not in takes.get("properties", ()) or set(takes.get("required", ())) - set(given)):
        raise InvalidInputError(
            f'A judge is given the fields {", ".join(given)}, which do not fit the input of "{spec.name}".'
        )
    gives = datasets.output_schema_of(spec)
    if gives and "score" not in gives.get("properties", ()) and gives.get("type") in ("object", "string"):
        raise InvalidInputError(f'The output of the judge "{spec.name}" needs a field "score", from 0 to 1.')
    return Pinned(agent=spec.name, spec_hash=spec.hash)


def _model_marks(
    workers: Sequence[WorkerRow], named: Sequence[str], specs: Sequence[AgentSpec]
) -> JsonObject:
    """Of the entries that no variant's version follows: those named, and any that a workflow may name."""
    any_entry = any(spec.strategy == "workflow" for spec in specs)
    if not (named or any_entry):
        return {}
    if not workers:
        message = "Only a live worker knows which models this eval would use. Start one first."
        raise UnavailableError(message, code="no_worker")
    marks = (max(workers, key=lambda worker: worker.started_at).code or {}).get("", {})
    return {
        part: mark
        for part, mark in sorted(marks.items())
        if part.startswith("model ") and (any_entry or part.removeprefix("model ") in named)
    }


def _scorer_code(workers: Sequence[WorkerRow], name: str | None) -> str | None:
    """Its fingerprint. Refuses a fleet that could not score alike."""
    if any(worker.scorers is None for worker in workers):
        message = "A worker is too old to run evals. Upgrade every worker first."
        raise ConflictError(message, code="old_workers")
    if name is None:
        return None
    offers = [worker.scorers or {} for worker in workers]
    codes = {offer[name] for offer in offers if name in offer}
    if not codes:
        hint = did_you_mean(name, {known for offer in offers for known in offer})
        advice = hint or " Put a function with @scorer in tools/*.py; `taskhand check` says if that loads."
        raise NotFoundError(f'No live worker has the scorer "{name}".{advice}', code="unknown_scorer")
    if len(codes) > 1:
        message = f'Live workers have different code for the scorer "{name}". Let the deploy finish first.'
        raise ConflictError(message, code="mixed_scorers")
    return codes.pop()
