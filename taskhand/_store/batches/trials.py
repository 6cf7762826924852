"""The rows of an eval. Each is answered by its variant's job, and then scored: here, or by a second job.

The row's `trial` holds what a report needs, and is small: `job_id`, `cost_usd`, `seconds`, `answered`,
`output`, `expected`, `score`, and of the second job `reason`, `judge_cost_usd` and `faults`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from taskhand._core import jsonio
from taskhand._core.evals import matching
from taskhand._core.evals.plan import Plan, Variant
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.batches import BatchRow
from taskhand._store.jobs.submission import NewJob

SHOWN_CHARACTERS = 200


def plan_of(batch: BatchRow) -> Plan | None:
    return Plan.model_validate(batch.plan) if batch.plan else None


def spec_hashes(batch: BatchRow) -> set[str]:
    """Of all that the batch runs, be it an eval or not."""
    plan = plan_of(batch)
    return {one.spec_hash for one in plan.pinned} if plan else {batch.spec_hash}


def on_own_models(batch: BatchRow) -> set[str]:
    """The specs that say whether a budget can be kept. Only a worker knows the price of another model."""
    plan = plan_of(batch)
    return spec_hashes(batch) - {one.spec_hash for one in (plan.variants if plan else ()) if one.model}


def job_for(plan: Plan, row: Any, specs: Mapping[str, AgentSpec], new: NewJob) -> NewJob:
    """`new` is the job that a plain batch would make of the row."""
    variant = _variant(plan, row)
    options = replace(new.options, in_eval=True)
    if not (row.trial or {}).get("answered"):
        if variant.model is not None:
            entry = {"model_entry": variant.model} if variant.model_is_entry else {}
            options.overrides = {"model_override": variant.model, **entry}
        return replace(new, spec=specs[variant.spec_hash], options=options)
    has_field = len(variant.expect) == 1 and variant.expect[0].field is not None
    output = matching.compared(row.output, variant.expect) if has_field else row.output
    if plan.judge is None:
        cells = jsonio.clean(jsonio.loads_exactly(row.cells))
        asked = {"scorer": plan.scorer, "output": output, "expected": row.expected, "row": cells}
        return replace(new, spec=specs[variant.spec_hash], kind="score", input=asked, options=options)
    judge = specs[plan.judge.spec_hash]
    if judge.output_schema is None and judge.strategy != "workflow":
        options.output_schema = matching.VERDICT_SCHEMA
    case = {"input": new.input, "output": output} | ({"expected": row.expected} if variant.expect else {})
    if fields := (judge.input_schema or {}).get("properties"):
        case = {
            name: jsonio.as_text(value) if _takes_text(fields[name]) else value
            for name, value in case.items()
            if name in fields
        }
    return replace(new, spec=judge, input=case, options=options)


def _takes_text(field: Any) -> bool:
    kinds = [one.get("type") for one in field.get("anyOf", [field])] if isinstance(field, dict) else []
    return [kind for kind in kinds if kind != "null"] == ["string"]


def outcome(plan: Plan, row: Any, result: JsonObject) -> tuple[str, JsonObject]:
    """The row's next state and columns, now that its job has ended with this `result`."""
    trial = dict(row.trial or {})
    if trial.get("answered"):
        return _scored(plan, row, trial, result)
    _charge(trial, "cost_usd", row, result["usage"])
    trial |= {"job_id": row.job_id, "expected": shown(row.expected)}
    if row.status != "succeeded":
        return row.status, result | {"trial": trial}
    got = matching.compared(row.output, _variant(plan, row).expect)
    # Running time leaves out the queues that an eval itself causes, but also the work of sub-agents.
    seconds = row.finished_at - max(row.started_at, row.retried_at or 0) if row.children else row.run_seconds
    trial |= {"answered": True, "output": shown(got), "seconds": seconds}
    if plan.matches_exactly:
        return "succeeded", result | {"trial": trial | {"score": float(matching.matches(got, row.expected))}}
    return "next", result | {"trial": trial, "job_id": None}


def _scored(plan: Plan, row: Any, trial: JsonObject, result: JsonObject) -> tuple[str, JsonObject]:
    result = {name: value for name, value in result.items() if name != "output"} | {"trial": trial}
    _charge(trial, "judge_cost_usd", row, result["usage"])
    if row.status == "succeeded" and (score := matching.score_in(row.output)) is not None:
        reason = row.output.get("reason") if isinstance(row.output, dict) else None
        trial |= {"score": score, "reason": shown(reason)}
        return "succeeded", result
    if row.status == "cancelled":
        return "cancelled", result
    if row.status == "succeeded":
        message = f"The judge must give a score from 0 to 1, and gave: {shown(row.output)}"
        result["error"] = {"code": "invalid_score", "message": message}
    if row.status == "succeeded" or plan.scorer:
        # A new job takes the place of such a one. It counts as a later attempt, or none would be the last.
        result["attempt"] = trial["faults"] = max(trial.get("faults", 0) + 1, row.attempt)
    return "failed", result


def _charge(trial: JsonObject, name: str, row: Any, usage: JsonObject) -> None:
    """Add what the job has spent since it was last counted. A cost that is not known stays so."""
    if usage["cost_usd"] is None and usage["input_tokens"]:
        trial[name] = None
    elif (so_far := trial.get(name, 0.0)) is not None:
        trial[name] = so_far + (usage["cost_usd"] or 0) - ((row.usage or {}).get("cost_usd") or 0)


def score_of(state: str, trial: JsonObject) -> float | None:
    """A failed job scores 0. An answer that could not be scored has none."""
    return 0.0 if state == "failed" and not trial.get("answered") else trial.get("score")


def in_results(plan: Plan, row: Any) -> JsonObject:
    _, repeat, variant = plan.place(row.position)
    trial = row.trial or {}
    return {
        "variant": variant,
        "label": plan.labels[variant],
        "repeat": repeat + 1,
        "score": score_of(row.state, trial),
        "reason": trial.get("reason"),
        "judge_cost_usd": (cost := plan.judge and trial.get("judge_cost_usd")) and round(cost, 12),
    }


def shown(value: Any, characters: int = SHOWN_CHARACTERS) -> str | None:
    text = jsonio.as_text(value).strip()
    return None if value is None else text if len(text) <= characters else f"{text[:characters]}..."


def _variant(plan: Plan, row: Any) -> Variant:
    return plan.variants[plan.place(row.position)[2]]
