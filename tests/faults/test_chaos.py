"""A short chaos run, and proof that its counts can be other than zero."""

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
    assert report["model calls"] == 3 * 200 + report["model calls repeated"]
    assert report["jobs moved off a dead worker"] > 0
    assert report["workflows"] == 40


def test_the_count_tells_a_repeated_step_from_a_call_in_flight(chaos):
    call = chaos["Call"]

    def count(*more, freezes=()):
        calls = [call(1, "a", 0, "model:0", "first"), call(3, "a", 0, "charge", "paid", ("first",)), *more]
        found = chaos["count_repeats"](calls, freezes)
        return [found[name] for name in ("recorded steps repeated", "unsafe tools run twice")]

    assert count() == [0, 0]
    assert count(call(0, "b", 0, "model:0", "lost in a crash")) == [0, 0]
    assert count(call(4, "b", 0, "model:0", "late")) == [1, 0]
    assert count(call(4, "b", 0, "model:0", "late"), freezes=[("b", 0, 3.9)]) == [0, 0]
    assert count(call(2, "b", 0, "model:0", "other"), call(4, "b", 0, "charge", "too", ("other",))) == [1, 1]


def test_the_count_sees_a_signal_that_is_lost_doubled_or_out_of_order(chaos):
    heard = [
        "first second third last",
        "first last",
        "first second third last last",
        "second first third last",
    ]
    found = chaos["chaos_workflows"].count_signals([{"signals": each.split()} for each in heard])
    assert list(found.values()) == [4, 2, 1, 1]


def test_the_count_sees_a_bill_that_the_figures_do_not_cover(chaos):
    usage = {"cost_usd": 9, "unconfirmed_usd": 0.75}
    found = chaos["check_bill"](10, [usage], usage | {"cost_usd": 8.5})
    assert list(found.values())[-3:] == [-10, 0.25, 0.5]


def test_the_count_sees_an_event_that_is_missing_or_repeated(chaos):
    def numbered(types):
        return [{"id": number, "type": type} for number, type in enumerate(types, 1)]

    types = ["job.queued", "reserved", *["step.finished"] * 6, "job.succeeded"]
    assert not chaos["has_gap"](numbered(types))
    assert chaos["has_gap"](numbered(types)[1:])
    assert chaos["has_gap"](numbered(["reserved", *types]))
