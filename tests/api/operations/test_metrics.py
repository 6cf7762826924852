import json
import re
import shutil
import subprocess

import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from harness import eventually
from harness.docs import ROOT
from harness.rows import add_job
from taskhand._store.db.tables.counters import TALLY
from taskhand._store.records import counters
from taskhand._store.reports import metrics, retention
from taskhand.testing import Gate, say

ALERTS = ROOT / "deploy/alerts.yml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def scrape(stack, url=""):
    """By a sample's name without its prefix, and then its labels' values in the order of their names."""
    return {
        (sample.name.removeprefix("taskhand_"), *dict(sorted(sample.labels.items())).values()): sample.value
        for family in text_string_to_metric_families(stack.http.get(f"{url}/metrics").text)
        for sample in family.samples
    }


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_counters_are_the_fleets_and_outlive_their_jobs(stack):
    assert scrape(stack)["jobs_ended_total", "counted", "failed"] == 0
    jobs = [stack.run("counted", text) for text in ("a", "b", "fail")]
    expected = {
        ("jobs_ended_total", "counted", "succeeded"): 2,
        ("jobs_ended_total", "counted", "failed"): 1,
        ("job_duration_seconds_count", "counted"): 3,
        ("job_duration_seconds_bucket", "counted", "3600.0"): 3,
        ("job_queue_wait_seconds_count", "counted"): 3,
        ("model_calls_total", "counted", "scripted"): 3,
        ("model_failed_calls_total", "counted", "scripted"): 1,
        ("input_tokens_total", "counted", "scripted"): 200,
        ("output_tokens_total", "counted", "scripted"): 20,
        ("cost_usd_total", "counted", "scripted"): 0.00024,
    }
    first = scrape(stack)
    assert {key: first.get(key) for key in expected} == expected
    assert first["job_duration_seconds_sum", "counted"] > first["job_queue_wait_seconds_sum", "counted"]
    for job in jobs:
        assert stack.http.delete(f"/v1/conversations/{job['conversation_id']}").status_code == 204
    second = scrape(stack, stack.other_url)
    assert all(second[key] == value for key, value in first.items() if "counted" in key)


def test_load_is_runnable_and_running_jobs_over_slots(stack):
    gate, script = Gate(), stack.model.script
    eventually(lambda: scrape(stack).items() >= {(("load", "default"), 0), (("workers", "alive"), 1)})
    stack.model.script = lambda request: say("Done.").held(gate)
    jobs = [stack.submit("echo", "hi") for _ in range(25)]
    idle = [stack.submit("unserved", "hi"), stack.submit("unserved", "hi", run_at="2100-01-01T00:00:00Z")]
    try:
        gate.wait(20)
        found = scrape(stack)
    finally:
        stack.model.script = script
        gate.release()
        for job in idle:
            stack.post(f"/v1/jobs/{job['id']}/cancel")
    names = ("queue_backlog", "slots_in_use", "slots", "load")
    assert [found[name, "default"] for name in names] == [5, 20, 20, 1.25]
    assert [found[name, "nowhere"] for name in names] == [1, 0, 0, 1]
    assert (found["jobs", "echo", "running"], found["jobs", "unserved", "queued"]) == (20, 2)
    assert found["jobs_held", "unserved", "run_at"] == found["workers", "alive"] == 1
    assert found["queue_oldest_age_seconds", "default"] > 0
    for job in jobs:
        stack.wait(job)


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_rules(stack):
    stack.run("echo", "hi")
    promtool("check", "metrics", input=stack.http.get("/metrics").text)
    promtool("check", "rules", ALERTS)


def test_the_rules_and_the_manual_name_the_metrics_that_exist(stack):
    served = set(re.findall(r"# TYPE (\w+)", stack.http.get("/metrics").text))
    assert set(re.findall(r"taskhand_\w+", ALERTS.read_text())) <= served
    assert set(re.findall(r"taskhand_\w+", (ROOT / "docs/operate/monitoring.md").read_text())) == served


@needs_promtool
@pytest.mark.parametrize(("slots", "failures", "firing"), [(10, 0, 0), (0, 2, 1)])
def test_alerts_fire_once_however_many_api_processes_are_scraped(tmp_path, slots, failures, firing):
    values = {
        'taskhand_queue_backlog{queue="default",%s}': "3x30",
        'taskhand_slots{queue="default",%s}': f"{slots}x30",
        'taskhand_jobs_ended_total{agent="echo",status="failed",%s}': f"0+{failures}x30",
        'taskhand_jobs_ended_total{agent="echo",status="succeeded",%s}': "0+10x30",
    }
    series = [
        {"series": name % f'instance="{api}"', "values": v} for name, v in values.items() for api in "ab"
    ]
    checks = [
        {
            "expr": f'count(ALERTS{{alertname="{name}",alertstate="firing"}}) or vector(0)',
            "eval_time": "25m",
            "exp_samples": [{"labels": "{}", "value": firing}],
        }
        for name in ("TaskhandQueueHasNoWorker", "TaskhandJobsFailing")
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "test.yml")


async def test_neither_merging_nor_pruning_changes_a_total(store, monkeypatch):
    for shard in (1, 2, 3):
        monkeypatch.setattr(counters, "_SHARD", shard)
        await add_job(store)
        before = await store.read(counters.tallies)
        await store.write(counters.merge_tallies)
        assert await store.read(counters.tallies) == before
    assert await store.read(lambda connection: set(connection.scalars(sa.select(TALLY.c.shard)))) == {0}
    assert (await retention.prune(store, 0)).jobs == 3
    after = (await store.read(metrics.read, store.dialect)).tallies
    assert after == before
    assert sum(jobs for jobs, _ in after["echo", "succeeded"].values()) == 3


async def test_a_scrape_finds_open_jobs_by_an_index(store):
    await add_job(store, "queued")

    def plan(connection):
        query = metrics.OPEN_JOBS.compile(connection, compile_kwargs={"literal_binds": True})
        if store.dialect.name == "sqlite":
            return repr(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}").all())
        connection.exec_driver_sql("SET enable_seqscan = off")  # so small a table would be scanned
        return repr(connection.exec_driver_sql(f"EXPLAIN {query}").all())

    assert "job_status" in await store.read(plan)
    assert (await store.read(metrics.read, store.dialect)).queues["default"].backlog == 1
