"""A short chaos run, and proof that its counts can be other than zero."""

import importlib
import json
import runpy
import sys

import pytest

from harness import Process, RedisServer
from harness.docs import ROOT

SCRIPT = ROOT / "benchmarks/chaos.py"


@pytest.fixture(scope="module")
def chaos():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SCRIPT.parent)
        return runpy.run_path(str(SCRIPT))


@pytest.fixture
def counts(chaos):
    return importlib.import_module("chaos_parts.counts")


@pytest.mark.timeout(400)
def test_a_short_chaos_run_loses_and_repeats_nothing(chaos, postgres_server):
    RedisServer(real=True)  # skips where it is not installed
    options = ("--seed", 212, "--jobs", 200, "--faults", 6, "--lease-seconds", 2, "--limit-seconds", 300)
    options += ("--cost-percent", 10)  # in so short a run, many lost calls are a new worker's first
    options += ("--agent", "openai")  # a framework's import would slow every start of a worker
    with Process(*options, program=(sys.executable, SCRIPT)) as run:
        assert run.wait(380) == 0, run.log
    report = json.loads(run.log[run.log.index("{\n") :])
    assert [report[name] for name in chaos["MUST_BE_ZERO"]] == [0] * len(chaos["MUST_BE_ZERO"])
    assert report["model calls"] == 3 * 190 + 20 + 2 * (10 + 20) + report["model calls repeated"]
    assert report["jobs moved off a dead worker"] > 0
    assert (sum(report["succeeded"].values()), len(report["succeeded"])) == (200, 10)
    assert min(report["MB in each tenth"]["steady worker"]) > 50


def test_the_count_tells_a_repeated_step_from_a_call_in_flight(counts):
    call = counts.Call

    def count(*more, freezes=()):
        calls = [call(1, "a", 0, "model:0", "first"), call(3, "a", 0, "charge", "paid", ("first",)), *more]
        found = counts.count_repeats(calls, freezes)
        return [found[name] for name in ("recorded steps repeated", "unsafe tools run twice")]

    assert count() == [0, 0]
    assert count(call(0, "b", 0, "model:0", "lost in a crash")) == [0, 0]
    assert count(call(4, "b", 0, "model:0", "late")) == [1, 0]
    assert count(call(4, "b", 0, "model:0", "late"), freezes=[("b", 0, 3.9)]) == [0, 0]
    assert count(call(2, "b", 0, "model:0", "other"), call(4, "b", 0, "charge", "too", ("other",))) == [1, 1]


def test_the_ledger_forgets_an_order_and_sees_what_crosses_to_another(counts, tmp_path):
    ledger = counts.Ledger(tmp_path / "log")
    ledger.calls[7] = [counts.Call(1, "a", 7, "model:0", "mine")]
    (tmp_path / "log").write_text("2 a 7 reserve theirs done globex/key\n3 a 7 charge mi")
    ledger.judge(7, "acme")
    assert ledger.calls == {}
    with (tmp_path / "log").open("a") as log:
        log.write("ne late None\n")
    ledger.read_log()
    ledger.close()
    wrong = ("results of another job used", "calls for the wrong tenant", "recorded steps repeated")
    assert [ledger.totals[name] for name in wrong] == [1, 1, 1]


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        ("first second third last", [0, 0, 0]),
        ("first last", [2, 0, 0]),
        ("first second third last last", [0, 1, 0]),
        ("second first third last", [0, 0, 1]),
    ],
)
def test_the_count_sees_a_signal_that_is_lost_doubled_or_out_of_order(chaos, heard, expected):
    assert list(chaos["workflows"].count_signals(heard.split()).values()) == expected


def test_the_count_sees_a_bill_that_the_figures_do_not_cover(counts):
    usage = {"cost_usd": 9, "unconfirmed_usd": 0.75}
    found = counts.check_bill(10, usage, usage | {"cost_usd": 8.5})
    assert list(found.values())[-3:] == [-10, 0.25, 0.5]


def test_the_count_sees_an_event_that_is_missing_or_repeated(counts):
    def numbered(types):
        return [
            {"id": n, "job_id": "j", "type": type, "data": {"step": "s"}} for n, type in enumerate(types, 1)
        ]

    types = ["job.queued", "reserved", "step.started", "step.finished", "job.succeeded"]
    assert not counts.has_gap(numbered(types), 1)
    assert counts.has_gap(numbered(types)[1:], 1)
    assert counts.has_gap(numbered(["reserved", *types]), 1)
    assert counts.has_gap(numbered(["step.finished", *types]), 1)
    assert counts.has_gap(numbered([*types[:3], types[4]]), None)
