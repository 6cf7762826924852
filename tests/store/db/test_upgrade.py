"""What a release left unfinished goes on under this code, and nothing that it recorded is done again.

`upgrade/write.py` made the dumps, and says how a new release adds its own.
"""

import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from harness import eventually
from taskhand.testing import ScriptedModel

from .upgrade.scene import FOLDER, PARAGRAPHS, Scene, answer, topic

RELEASES = sorted(dump.parent.name for dump in FOLDER.glob("*/sqlite.sql"))

OUTPUTS = {
    "done": "re: done | charged",
    "queued": "re: queued | charged",
    "later": "re: later",
    "with options": {"words": 2},
    "approval": "re: approval | charged | refunded",
    "backing off": "re: backing off | charged",
    "cut in a model call": "re: cut in a model call | charged",
    "chunks": [f"re: {paragraph}" for paragraph in PARAGRAPHS],
    "chain": "re: Polish it.",
    "turn 1": "re: turn 1",
    "turn 2": "re: turn 2",
    "turn 3": "re: turn 3",
}
REQUESTS_LEFT = [
    ("queued", 0),
    ("queued", 1),
    ("later", 0),
    ("with options", 0),
    ("done", 1),  # its fork
    ("approval", 2),
    ("backing off", 1),
    ("cut in a model call", 1),
    ("cut in a tool", 2),
    ("cut in an idempotent tool", 2),
    ("children in turn, slow", 0),
    ("children in turn", 2),
    ("children at once, slow", 0),
    ("children at once", 2),
    ("part 2, slow", 0),
    ("part 4, slow", 0),
    ("Polish it.", 0),
    ("turn 2", 0),
    ("turn 3", 0),
    ('{"input":"row 2"}', 0),
    ('{"input":"row 4"}', 0),
]
TOOL_CALLS_LEFT = ["charge queued", "refund approval", "reserve cut in an idempotent tool"]


def restore(release, database_url):
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as database:
            database.executescript(f"BEGIN; {(FOLDER / release / 'sqlite.sql').read_text()} COMMIT;")
    else:
        with psycopg.connect(database_url) as database:
            database.execute((FOLDER / release / "postgresql.sql").read_text())


@pytest.mark.parametrize("release", RELEASES)
def test_unfinished_work_goes_on_after_an_upgrade_and_no_recorded_step_repeats(release, database_url):
    restore(release, database_url)
    with Scene(ScriptedModel(answer), database_url) as stack:
        stack.start()
        [batch], [approval] = stack.list("/v1/batches"), stack.list("/v1/approvals", status="pending")
        assert (batch["status"], batch["counts"]["succeeded"]) == ("paused", 2)
        assert (approval["tool"], approval["arguments"]) == ("refund", {"order": "approval"})
        stack.post(f"/v1/batches/{batch['id']}/resume")
        stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
        eventually(lambda: stack.get(f"/v1/batches/{batch['id']}")["status"] == "finished")
        jobs = [stack.wait(job, "succeeded") for job in stack.list("/v1/jobs")]

        assert sorted(map(topic, stack.model.requests)) == sorted(REQUESTS_LEFT)
        assert stack.tool_calls() == TOOL_CALLS_LEFT
        check_outputs(stack, jobs)
        agents = {job["agent"] for job in jobs}
        versions = [one for agent in agents for one in stack.list(f"/v1/agents/{agent}/versions")]
        assert sum(one["jobs"] for one in versions) == len(jobs)
        check_requests({topic(request): request for request in stack.model.requests})
        results = stack.http.get(f"/v1/batches/{batch['id']}/results", params={"format": "jsonl"})
        outputs = [json.loads(line)["output"] for line in results.text.splitlines()]
        assert outputs == [f're: {{"input":"row {number}"}}' for number in range(1, 5)]
        for job in jobs:
            events = stack.events(job)
            assert [event["id"] for event in events] == list(range(1, len(events) + 1))
            assert events[-1]["type"] == "job.succeeded"
            assert stack.list(f"/v1/jobs/{job['id']}/steps", requests=True)


def check_outputs(stack, jobs):
    [fork] = (job for job in jobs if job["forked_from"])
    roots = (job for job in jobs if not (job["parent_id"] or job["batch_id"] or job is fork))
    cases = {job["metadata"]["case"]: job for job in roots}
    assert {name: cases[name]["output"] for name in OUTPUTS} == OUTPUTS
    assert fork["output"] == OUTPUTS["done"]

    for name, paces in {"children in turn": ("quick", "slow"), "children at once": ("slow", "quick")}.items():
        reports = json.loads(cases[name]["output"].rpartition(" | ")[2])
        assert reports == [f"re: {name}, {pace}" for pace in paces]
        assert sum(job["parent_id"] == cases[name]["id"] for job in jobs) == 2

    tools = {step["name"]: step["status"] for step in stack.steps(cases["cut in a tool"])}
    assert (tools["charge"], tools["ship"]) == ("succeeded", "unknown")
    reserved = cases["cut in an idempotent tool"]
    [before] = (event["data"] for event in stack.events(reserved) if event["type"] == "reserving")
    assert reserved["output"].endswith(f" | {before['key']}")


def check_requests(requests):
    earlier = [message["content"] for message in requests["turn 3", 0].messages[1:]]
    assert earlier == ["turn 1", "re: turn 1", "turn 2", "re: turn 2", "turn 3"]
    assert "re: Draft it." in requests["Polish it.", 0].user_text
    assert "Leeds" in str(requests["with options", 0].messages)
    assert requests["done", 1].system == "Be brief."
