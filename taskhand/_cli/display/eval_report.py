"""How an eval's report looks in a terminal."""

from collections.abc import Sequence

from taskhand._cli.display.terminal import dollars, duration, echo, echo_table, one_line
from taskhand._core.schemas.evals import Eval, Trial, Variant

CONFUSIONS_SHOWN = 3
DISAGREEMENTS_SHOWN = 5


def show(report: Eval) -> None:
    score = "MODEL-JUDGED SCORE" if report.judge else "SCORE"
    header = ["VARIANT", "VERSION", score, "95% INTERVAL", "FAILED", "COST", "MEDIAN TIME"]
    echo_table(header, [_variant(one) for one in report.variants])
    echo()
    for sentence in report.summary:
        echo(one_line(sentence))
    if report.judge:
        echo(f"The judge's cost is apart from these: {dollars(report.judge_cost_usd) or 'unknown'}.")
    confusions = [
        [
            variant.label,
            one_line(one.expected, 30),
            one_line(one.output, 30),
            f"{one.count:,}",
            one.job_ids[0],
        ]
        for variant in report.variants
        for one in variant.confusions[:CONFUSIONS_SHOWN]
    ]
    _section("Commonest confusions", ["VARIANT", "EXPECTED", "OUTPUT", "ROWS", "JOB"], confusions)
    if shown := report.disagreements[:DISAGREEMENTS_SHOWN]:
        echo(f"\nRows where the variants disagree ({len(shown)} of {report.disagreeing_rows:,})", bold=True)
    width = max(len(one.label) for one in report.variants)
    for row in shown:
        expected = "" if row.expected is None else f" (expected: {one_line(row.expected, 40)})"
        echo(f"row {row.row}: {one_line(row.input, 70)}{expected}")
        for one in row.answers:
            label = one_line(report.variants[one.variant].label)
            echo(f"  {label:{width}}  {one.score:.2f}  {one.job_id}  {_answer(one, 40)}")
    failures = [
        [report.variants[one.variant].label, str(one.row), one.job_id or "", _answer(one, 200)]
        for one in report.failures
    ]
    _section("First failures", ["VARIANT", "ROW", "JOB", "ERROR"], failures)


def _variant(one: Variant) -> list[str]:
    return [
        one.label,
        one.agent_version,
        "none" if one.score is None else f"{one.score:.1%}",
        "" if one.interval is None else "{:.1%} to {:.1%}".format(*one.interval),
        f"{one.failed:,}",
        dollars(one.cost_usd) or "unknown",
        "" if one.median_seconds is None else duration(one.median_seconds),
    ]


def _answer(one: Trial, width: int) -> str:
    return one_line(f"{one.error.code}: {one.error.message}" if one.error else one.output or "", width)


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        echo(f"\n{title}", bold=True)
        echo_table(header, rows)
