"""An eval's report, worked out from its trials as they stand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean, median
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.evals import matching, statistics, wording
from taskhand._core.evals.plan import Plan
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.batches import Batch
from taskhand._core.schemas.evals import Comparison, Confusion, Disagreement, Eval, Trial, Variant
from taskhand._core.spec import AgentSpec, ModelSpec, version_of
from taskhand._store.batches import trials
from taskhand._store.db import scope
from taskhand._store.db.database import Store
from taskhand._store.db.tables.batches import BATCH_ROW

MAX_DISAGREEMENTS = 50
MAX_CONFUSIONS = 10
MAX_EXAMPLES = 3
INPUT_CHARACTERS = 1000

_PAGE_ROWS = 2000


@dataclass
class _Tally:
    """Of one variant."""

    scores: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By row, those of its repeats."""
    seconds: list[float] = field(default_factory=list)
    costs: list[float | None] = field(default_factory=list)
    judge_costs: list[float | None] = field(default_factory=list)
    faults: dict[str, list[int]] = field(default_factory=lambda: {"failed": [], "unscored": []})
    """Positions."""
    confusions: dict[object, Confusion] = field(default_factory=dict)
    _last_row: dict[object, int] = field(default_factory=dict)

    def add(self, row: int, position: int, state: str, trial: JsonObject) -> None:
        self.costs.append(trial.get("cost_usd", 0.0))
        self.judge_costs.append(trial.get("judge_cost_usd", 0.0))
        if trial.get("answered"):
            self.seconds.append(trial["seconds"])
        if state == "failed":
            self.faults["unscored" if trial.get("answered") else "failed"].append(position)
        if (score := trials.score_of(state, trial)) is not None:
            self.scores[row].append(score)
            if score < 1 and trial.get("answered") and trial["expected"] is not None:
                self._confuse(row, trial["expected"], trial["output"] or "", trial["job_id"])

    def _confuse(self, row: int, expected: str, output: str, job_id: str) -> None:
        key = (matching.normal(expected), matching.normal(output))
        if key[0] == key[1]:  # a judge or a scorer found some other fault with it
            return
        if key not in self.confusions:
            self.confusions[key] = Confusion(expected=expected, output=output, count=0, job_ids=[])
        if self._last_row.get(key) != row:  # repeats of a row count once
            self._last_row[key], found = row, self.confusions[key]
            found.count += 1
            found.job_ids = [*found.job_ids, job_id][:MAX_EXAMPLES]


def report(store: Store, batch: Batch, plan: Plan, specs: Sequence[AgentSpec]) -> Eval:
    """It reads every trial, so keep it off an event loop. `specs` are the variants'."""
    tallies = [_Tally() for _ in plan.variants]
    for start in range(0, batch.total, _PAGE_ROWS):
        for position, state, trial in store.read_now(_begun, batch.id, start):
            row, _, variant = plan.place(position)
            tallies[variant].add(row, position, state, trial)
    means = [
        {row: fmean(scores) for row, scores in tally.scores.items() if len(scores) == plan.repeat}
        for tally in tallies
    ]
    disputed = _disputed(means)
    faults = [at for tally in tallies for kind in tally.faults.values() for at in kind[:MAX_EXAMPLES]]
    found = Eval(
        id=batch.id,
        status=batch.status,
        total=batch.total // plan.trials_per_row,
        skipped=batch.counts.skipped // plan.trials_per_row,
        repeat=plan.repeat,
        scoring="judge" if plan.judge else "scorer" if plan.scorer else "match",
        scorer=plan.scorer,
        judge=plan.judge and f"{plan.judge.agent}@{version_of(plan.judge.spec_hash)}",
        judge_cost_usd=plan.judge and _sum([cost for tally in tallies for cost in tally.judge_costs]),
        variants=list(map(_variant, plan.labels, (v.model for v in plan.variants), specs, tallies, means)),
        comparisons=_comparisons(means),
        summary=[],
        disagreeing_rows=len(disputed),
        disagreements=list(_disagreements(store, batch.id, plan, disputed[:MAX_DISAGREEMENTS], means)),
        failures=[
            _trial(plan, row, score=trials.score_of(row.state, row.trial), job_id=row.job_id)
            for row in store.read_now(_at, batch.id, faults)
        ],
        batch=batch,
    )
    found.summary = list(wording.summary(found))
    return found


def _begun(connection: sa.Connection, batch_id: str, start: int) -> Sequence[Any]:
    query = sa.select(*BATCH_ROW.c["position", "state", "trial"]).filter_by(batch_id=batch_id)
    wanted = (BATCH_ROW.c.position.between(start, start + _PAGE_ROWS - 1), BATCH_ROW.c.trial.is_not(None))
    return connection.execute(query.where(*wanted).order_by(BATCH_ROW.c.position)).all()


def _at(connection: sa.Connection, batch_id: str, positions: Sequence[int]) -> Sequence[Any]:
    start = sa.func.substr(BATCH_ROW.c.input, 1, 2 * INPUT_CHARACTERS).label("input")
    query = sa.select(*BATCH_ROW.c["position", "number", "state", "trial", "error", "job_id"], start)
    wanted = (BATCH_ROW.c.batch_id == batch_id, BATCH_ROW.c.position.in_(positions))
    return connection.execute(query.where(*wanted).order_by(BATCH_ROW.c.position)).all()


def _sum(costs: list[Any]) -> float | None:
    return None if None in costs else round(sum(costs, 0.0), 12)


def _variant(
    label: str, model: str | None, spec: AgentSpec, tally: _Tally, means: dict[int, float]
) -> Variant:
    scores = list(means.values())
    return Variant(
        label=label,
        agent=spec.name,
        agent_version=spec.version,
        model=model or (spec.model.model_name if isinstance(spec.model, ModelSpec) else spec.model),
        score=fmean(scores) if scores else None,
        interval=statistics.interval(scores) if scores else None,
        rows=len(scores),
        failed=len(tally.faults["failed"]),
        unscored=len(tally.faults["unscored"]),
        unsteady=sum(len(set(tally.scores[row])) > 1 for row in means),
        cost_usd=_sum(tally.costs),
        median_seconds=median(tally.seconds) if tally.seconds else None,
        confusions=sorted(tally.confusions.values(), key=lambda one: -one.count)[:MAX_CONFUSIONS],
    )


def _comparisons(means: Sequence[dict[int, float]]) -> list[Comparison]:
    found = []
    for (a, of_a), (b, of_b) in combinations(enumerate(means), 2):
        rows = [row for row in of_a if row in of_b]
        first, second = [of_a[row] for row in rows], [of_b[row] for row in rows]
        gains = statistics.differences(first, second)
        found.append(
            Comparison(
                a=a,
                b=b,
                rows=len(rows),
                better=sum(gain > 0 for gain in gains),
                worse=sum(gain < 0 for gain in gains),
                difference=fmean(second) - fmean(first) if rows else 0,
                test="mcnemar" if {*first, *second} <= {0, 1} else "permutation",
                p_value=statistics.p_value(gains),
                adjusted_p_value=1,
            )
        )
    for one, p_value in zip(found, statistics.adjusted([one.p_value for one in found]), strict=True):
        one.adjusted_p_value = p_value
    return found


def _disputed(means: Sequence[dict[int, float]]) -> list[int]:
    """The rows on which variants differ, the widest first."""
    gaps = {}
    for row in set[int]().union(*means):
        scores = [of_one[row] for of_one in means if row in of_one]
        if gap := statistics.differences([min(scores)], [max(scores)]):
            gaps[row] = gap[0]
    return sorted(gaps, key=lambda row: (-gaps[row], row))


def _disagreements(
    store: Store, batch_id: str, plan: Plan, rows: Sequence[int], means: Sequence[dict[int, float]]
) -> Iterator[Disagreement]:
    size = plan.trials_per_row
    repeats = defaultdict(list)
    for one in store.read_now(_at, batch_id, [row * size + at for row in rows for at in range(size)]):
        row, _, variant = plan.place(one.position)
        repeats[row, variant].append(one)
    for row in rows:
        scored = [(of_one[row], repeats[row, at]) for at, of_one in enumerate(means) if row in of_one]
        typical = [(mean, _nearest(mean, all_repeats)) for mean, all_repeats in scored if all_repeats]
        if typical:  # unless the eval has just been deleted
            first = typical[0][1]
            yield Disagreement(
                row=first.number,
                input=_input(first.input),
                expected=first.trial["expected"],
                answers=[_trial(plan, one, score=mean, job_id=one.trial["job_id"]) for mean, one in typical],
            )


def _nearest(mean: float, repeats: Sequence[Any]) -> Any:
    return min(repeats, key=lambda one: abs((one.trial.get("score") or 0) - mean))


def _input(start: str) -> str:
    try:
        value = jsonio.loads(start)
    except ValueError:  # it was cut
        value = start
    only = list(value.values()) if isinstance(value, dict) else []
    return trials.shown(only[0] if len(only) == 1 else value, INPUT_CHARACTERS) or ""


def _trial(plan: Plan, row: Any, *, score: float | None, job_id: str | None) -> Trial:
    return Trial(
        variant=plan.place(row.position)[2],
        row=row.number,
        output=row.trial.get("output"),
        score=score,
        reason=row.trial.get("reason"),
        error=scope.told_error(row.error),
        job_id=job_id,
    )
