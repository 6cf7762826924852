"""An eval's figures in words."""

from collections.abc import Iterator

from taskhand._core.evals.statistics import SIGNIFICANCE
from taskhand._core.schemas.evals import Comparison, Eval


def summary(report: Eval) -> Iterator[str]:
    if report.status != "finished":
        yield f"The eval is {report.status}, so these figures cover only the rows scored so far."
    elif cancelled := report.batch.counts.cancelled:
        yield f"Left out, for being cancelled: {_count(cancelled, 'run')}."
    yield from report.batch.notes
    if report.skipped:
        yield f"Left out, for not fitting: {_count(report.skipped, 'row')} of the file."
    if report.judge is not None:
        yield f"The scores are model-judged, by {report.judge}."
    for one in report.variants:
        if one.score is not None and one.interval is not None:
            low, high = one.interval
            scored = f"{one.label} scores {one.score:.1%} on {_count(one.rows, 'row')}"
            yield f"{scored} (95% interval {low:.1%} to {high:.1%})."
        if one.failed:
            yield f"{_count(one.failed, 'job')} of {one.label} failed, and scored 0."
        if one.unscored:
            answers = f"{_count(one.unscored, 'answer')} of {one.label}"
            yield f"The {report.scoring} failed on {answers}; those rows are left out of its score."
        if report.repeat > 1 and one.rows:
            yield f"{one.label} differed from itself on {one.unsteady:,} of {_count(one.rows, 'row')}."
    for comparison in report.comparisons:
        if comparison.rows:
            yield _verdict(report, comparison)


def _verdict(report: Eval, pair: Comparison) -> str:
    a, b = report.variants[pair.a].label, report.variants[pair.b].label
    if not (pair.better or pair.worse):
        return f"{a} and {b} scored the same on every row that both have finished."
    ahead, behind, won, lost = (
        (b, a, pair.better, pair.worse) if pair.difference >= 0 else (a, b, pair.worse, pair.better)
    )
    counts = f"{ahead} did better than {behind} on {_count(won, 'row')} and worse on {lost:,}"
    p = "p < 0.0001" if pair.adjusted_p_value < 0.0001 else f"p = {pair.adjusted_p_value:.2g}"
    if len(report.comparisons) > 1:
        p += f", allowing for {len(report.comparisons)} comparisons"
    if pair.adjusted_p_value >= SIGNIFICANCE:
        return f"{counts}. That could be chance ({p}): these rows do not show which is better."
    return f"{counts}. Its lead of {100 * abs(pair.difference):.1f} points is unlikely to be chance ({p})."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
