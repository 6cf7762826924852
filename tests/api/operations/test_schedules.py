"""Schedules over HTTP, from the client and from the commands."""

import re
import shlex
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from harness import eventually
from harness.docs import examples
from harness.problems import refused
from taskhand import AsyncClient
from taskhand._core.schemas.jobs import JobRequest
from taskhand._core.schemas.schedules import Schedule, ScheduleRequest

YEARLY = {"agent": "echo", "input": "Hello", "every_seconds": 365 * 86400}


@pytest.fixture(autouse=True)
def _no_schedule_left(stack):
    yield
    for schedule in stack.list("/v1/schedules"):
        stack.http.delete(f"/v1/schedules/{schedule['name']}")


def put(stack, name, headers=None, **fields):
    return stack.http.put(f"/v1/schedules/{name}", json=YEARLY | fields, headers=headers)


def test_the_guides_examples_run(stack, cli, capsys):
    [commands], [program] = (examples("docs/use/schedules.md", language) for language in ("sh", "python"))
    lines = commands.replace("assistant", "echo").splitlines()
    made, ran, jobs, _, _, listed, shown, _ = (cli(*shlex.split(line)[1:]) for line in lines)
    assert len(re.findall(r"(Mon|Tue|Wed|Thu|Fri) \S+ 08:30:00 CES?T", made)) == 3
    assert ran == "Plan my day.\n"
    assert [line.split()[1:3] for line in jobs.splitlines()[1:]] == [["echo", "succeeded"]]
    assert "30 8 * * mon-fri (Europe/Paris)" in listed
    assert jobs.splitlines()[1].split()[0] in shown
    exec(program.replace("assistant", "echo"), {})
    assert capsys.readouterr().out.endswith("Sort the new mail.\n")
    assert stack.list("/v1/schedules") == []
    assert "every 90m" in cli("schedules", "put", "often", "echo", "Hi", "--every", "1.5h")


def test_a_workflow_needs_no_input(cli):
    cli("schedules", "put", "nightly", "tidy", "--cron", "@daily")
    assert cli("schedules", "run", "nightly", "--wait") == cli("submit", "tidy", "--wait") == "Tidied.\n"
    assert "nothing to answer" in cli("submit", "echo", fails=True)


async def test_a_schedule_shows_what_was_put_and_stays_paused(stack):
    async with AsyncClient(stack.url, api_key=stack.env["TASKHAND_ADMIN_KEY"]) as client:
        fields = {"cron": "@daily", "timezone": "Asia/Tokyo", "webhook_url": "http://127.0.0.1:1/secret"}
        made = await client.schedules.put("daily", "echo", "Hi", metadata={"a": 1}, **fields)
        assert (made.input, made.metadata, made.webhook_url) == ("Hi", {"a": 1}, "http://127.0.0.1:1")
        assert made.next_at.astimezone(ZoneInfo("Asia/Tokyo")).hour == 0
        assert made.upcoming == [made.next_at + timedelta(days=days) for days in range(3)]
        await client.schedules.pause("daily")
        again = await client.schedules.put("daily", "echo", "Hi", every_seconds=3600)
        assert (again.paused, again.next_at, again.upcoming, again.metadata) == (True, None, [], {})
        assert [schedule async for schedule in client.schedules.list()] == [again]
    assert put(stack, "daily", paused=False).json()["paused"] is False
    taken = ScheduleRequest.model_json_schema()["properties"].keys()
    assert taken <= Schedule.model_fields.keys()
    assert JobRequest.model_fields.keys() - taken == {
        *("run_at", "expires_at", "required_capabilities", "complexity")
    }


def test_the_shortest_interval_ticks_with_the_jobs_fields_until_its_key_is_revoked(stack, new_key):
    key, fields = new_key("submit"), {"metadata": {"a": 1}, "priority": "low", "user": "ann"}
    put(stack, "often", key["headers"], every_seconds=1, if_running="start", **fields)
    eventually(lambda: len(stack.list("/v1/jobs", schedule="often")) >= 2)
    stack.http.delete(f"/v1/keys/{key['name']}")
    assert eventually(lambda: stack.get("/v1/schedules/often")["error"])["code"] == "key_revoked"
    assert 'taskhand_schedules{status="failing"} 1.0' in stack.http.get("/metrics").text
    for job in stack.list("/v1/jobs", schedule="often"):
        assert job.items() >= (fields | {"key_name": key["name"], "schedule": "often"}).items()
    upcoming = map(datetime.fromisoformat, stack.get("/v1/schedules/often")["upcoming"])
    assert all(earlier < later for earlier, later in pairwise(upcoming))


def test_run_now_is_idempotent_obeys_if_running_and_leaves_the_next_tick(stack):
    before = put(stack, "stuck", agent="cashier").json()
    job = stack.post("/v1/schedules/stuck/run", headers={"Idempotency-Key": "once"})
    assert stack.post("/v1/schedules/stuck/run", headers={"Idempotency-Key": "once"})["id"] == job["id"]
    stack.wait(job, "waiting")
    assert job["id"] in refused(stack.http.post("/v1/schedules/stuck/run"), 409, "schedule_busy")
    after = put(stack, "stuck", agent="cashier", if_running="start").json()
    assert (after["last_job_id"], after["last_job_status"]) == (job["id"], "waiting")
    assert after["next_at"] == before["next_at"]
    for each in (job, stack.post("/v1/schedules/stuck/run")):
        stack.post(f"/v1/jobs/{each['id']}/cancel")


@pytest.mark.parametrize(
    ("fields", "status", "code", "cause"),
    [
        ({"every_seconds": None, "cron": "0 25 * * *"}, 422, "invalid_schedule", "bad hour"),
        ({"every_seconds": None, "cron": "@daily", "timezone": "Mars"}, 422, "invalid_schedule", "Mars"),
        ({"every_seconds": 0.5}, 422, "invalid_request", "every_seconds"),
        ({"run_at": "2040-01-01T00:00Z"}, 422, "invalid_request", "run_at: A schedule"),
        ({"input": None}, 422, "invalid_input", "nothing to answer"),
        ({"input": None, "input_file": "missing.txt"}, 422, "file_not_found", "missing.txt"),
        ({"input": "x" * 2**20}, 413, "too_large", "1,048,576"),
        ({"agent": "ecko"}, 404, "unknown_agent", '"echo"'),
    ],
)
def test_a_bad_schedule_is_refused_and_not_stored(stack, fields, status, code, cause):
    assert cause in refused(put(stack, "bad", **fields), status, code)
    refused(stack.http.get("/v1/schedules/bad"), 404, "unknown_schedule")


def test_a_limited_key_has_only_its_agents_schedules_and_a_token_has_none(stack, new_key):
    limited = new_key("submit", "read", agents=["echo"])["headers"]
    minted = stack.post("/v1/conversations/scheduled/tokens", {"agent": "echo"})
    token = {"Authorization": f"Bearer {minted['token']}"}
    put(stack, "theirs", agent="unserved")
    job = stack.submit("unserved", "Hi", conversation_id="their-chat")
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    assert put(stack, "mine", limited, conversation_id="scheduled").status_code == 201
    before = stack.list("/v1/schedules")
    assert [one["name"] for one in stack.http.get("/v1/schedules", headers=limited).json()["data"]] == [
        "mine"
    ]
    refused(stack.http.get("/v1/schedules", headers=token), 403, "forbidden")
    refused(put(stack, "mine", limited, agent="unserved"), 403, "forbidden")
    refused(put(stack, "mine", limited, conversation_id="their-chat"), 403, "forbidden")
    for headers, name in ((limited, "theirs"), (token, "mine")):
        refused(put(stack, name, headers), 403, "forbidden")
        for door in ("GET ", "DELETE ", "POST /pause", "POST /resume", "POST /run"):
            method, tail = door.split(" ")
            refused(
                stack.http.request(method, f"/v1/schedules/{name}{tail}", headers=headers), 403, "forbidden"
            )
    assert stack.list("/v1/schedules") == before
