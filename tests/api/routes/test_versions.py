"""One deploy, from its old worker to its new: the prompt of `triage` is edited, and the code of `claims`."""

import json
import shlex
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from websockets.sync.client import connect

from harness import Stack, eventually, write_files
from harness.docs import examples
from taskhand._cli import taskhand
from taskhand._store.records.agents import versions
from taskhand.testing import ScriptedModel, say

KEY = "an-admin-key-for-the-tests-of-versions"


def config(word):
    return {
        "taskhand.toml": "[models.default]\ninput_usd_per_million = 1\noutput_usd_per_million = 1\n",
        "agents/triage.md": f"Sort tickets.\nSay {word}.",
        "agents/flows.py": f"""
            from taskhand import Context, workflow

            @workflow
            async def claims(ctx: Context, wait: str = "no") -> str:
                await ctx.uuid()
                if wait == "yes":
                    await ctx.wait_for("go")
                if wait == "fail":
                    raise ValueError
                return "{word}"

            @workflow(allowed_agents=["triage"])
            async def caller(ctx: Context, agent: str) -> str:
                return await ctx.call_agent(agent, "Hi")
        """,
    }


def answer(request):
    return say("old" if "Say old." in request.messages[0]["content"] else "new")


def ok(response):
    assert response.is_success, response.text
    return response


def refusal(response):
    return response.status_code, response.json()["code"]


def listed(stack, agent, **options):
    return {
        one["version"]: one
        for one in ok(stack.http.get(f"/v1/agents/{agent}/versions", **options)).json()["data"]
    }


@pytest.fixture(scope="module")
def deploy():
    with Stack(config("old"), ScriptedModel(answer), env={"TASKHAND_ADMIN_KEY": KEY}) as stack:
        stack.start()
        [old], [old_code] = listed(stack, "triage"), listed(stack, "claims")
        ok(stack.http.put("/v1/agents/triage/traffic", json={old: 100}))
        stack.start_worker(env={"TASKHAND_CONFIG": str(write_files(stack.folder / "new", config("new")))})
        stack.wait_ready()
        [new, _], [new_code, _] = listed(stack, "triage"), listed(stack, "claims")
        held = [stack.run("triage", "Hi")["output"] for _ in range(4)]
        yield SimpleNamespace(stack=stack, old=old, new=new, old_code=old_code, new_code=new_code, held=held)


@pytest.fixture
def stack(deploy):
    for agent in ("triage", "claims"):
        ok(deploy.stack.http.delete(f"/v1/agents/{agent}/traffic"))
    return deploy.stack


def split(stack, shares, agent="triage"):
    return stack.http.put(f"/v1/agents/{agent}/traffic", json=shares)


def test_a_draw_follows_the_shares():
    drawn = Counter(versions.draw({"a": 90, "b": 10}, ["triage", str(seed)]) for seed in range(2000))
    assert 174 <= drawn["b"] <= 226  # 95% of fair draws


def test_a_new_worker_changes_nothing_while_traffic_is_set(deploy, stack):
    assert deploy.held == ["old"] * 4
    assert stack.run("triage", "Hi")["agent_version"] == deploy.new


def test_a_version_can_be_named_at_every_door(deploy, stack):
    named = f"triage@{deploy.old}"
    job = stack.run(named, "Hi")
    assert (job["agent"], job["agent_version"], job["output"]) == ("triage", deploy.old, "old")
    assert {one["agent_version"] for one in stack.list("/v1/jobs", agent=named)} == {deploy.old}
    assert stack.run("caller", named)["output"] == "old"
    assert "may not call" in stack.run("caller", f"claims@{deploy.new_code}")["error"]["message"]
    chat = {"model": named, "messages": [{"role": "user", "content": "Hi"}]}
    assert stack.post("/openai/v1/chat/completions", chat)["choices"][0]["message"]["content"] == "old"

    address = f"ws://127.0.0.1:{stack.port}/v1/conversations/live/ws?agent={named}"
    with connect(address, additional_headers={"Authorization": f"Bearer {KEY}"}, proxy=None) as socket:
        socket.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "submit", "params": {"input": "Hi"}}))
        [turn] = eventually(lambda: stack.list("/v1/jobs", conversation_id="live"))
    assert turn["agent_version"] == deploy.old

    batch = ok(
        stack.http.post("/v1/batches", params={"agent": named, "name": "a.csv"}, content="text\nHi\n")
    ).json()
    eventually(lambda: stack.get(f"/v1/batches/{batch['id']}")["status"] == "finished")
    assert [one["output"] for one in stack.list("/v1/jobs", batch_id=batch["id"])] == ["old"]
    assert stack.post(f"/v1/batches/{batch['id']}/retry")["agent_version"] == deploy.old

    token = {"Authorization": f"Bearer {stack.post('/v1/conversations/c/tokens', {'agent': named})['token']}"}
    assert stack.submit("triage", "Hi", headers=token)["agent_version"] == deploy.old
    other = {"agent": f"triage@{deploy.new}", "input": "Hi"}
    assert stack.http.post("/v1/jobs", json=other, headers=token).status_code == 403

    key = stack.post("/v1/keys", {"name": "narrow", "agents": ["triage"]})["key"]
    narrow = {"Authorization": f"Bearer {key}"}
    schedule = {"agent": named, "input": "Hi", "every_seconds": 1}
    ok(stack.http.put("/v1/schedules/s", json=schedule, headers=narrow))
    ticked = eventually(lambda: stack.list("/v1/jobs", schedule="s"))
    assert [one["agent"] for one in stack.http.get("/v1/schedules", headers=narrow).json()["data"]] == [named]
    ok(stack.http.delete("/v1/schedules/s"))
    assert ticked[0]["agent_version"] == deploy.old
    body = {"agent": f"claims@{deploy.new_code}"}
    assert stack.http.post("/v1/jobs", json=body, headers=narrow).status_code == 403


def test_bad_versions_and_splits_are_refused(deploy, stack):
    for version in ("", "v2", "0" * 12, deploy.old[:6], deploy.old_code):
        job = {"agent": f"triage@{version}", "input": "Hi"}
        assert refusal(stack.http.post("/v1/jobs", json=job)) == (404, "unknown_version")
        assert refusal(split(stack, {version: 100})) == (404, "unknown_version")
    for shares in ({}, {deploy.old: 90}, {deploy.old: 110, deploy.new: -10}, {deploy.old: "100"}):
        assert split(stack, shares).status_code == 422
    assert stack.http.post(f"/v1/agents/triage@{deploy.old}/stop").status_code == 422
    assert stack.get("/v1/agents/triage/traffic") == {"traffic": None}


def test_a_conversation_keeps_its_side_until_that_has_no_share(deploy, stack):
    def turns():
        return [stack.run("triage", "Hi", conversation_id=one["conversation_id"])["output"] for one in first]

    ok(split(stack, {deploy.old: 50, deploy.new: 50}))
    first = [stack.run("triage", "Hi", conversation_id=f"side-{number}") for number in range(3)]
    while len({job["output"] for job in first}) < 2:
        first.append(stack.run("triage", "Hi"))
    ok(split(stack, {deploy.old: 0.01, deploy.new: 99.99}))
    assert turns() == [job["output"] for job in first]
    ok(split(stack, {deploy.old: 100, deploy.new: 0}))
    assert set(turns()) == {"old"}


def test_instructions_are_added_to_the_version_that_runs(deploy, stack):
    ok(split(stack, {deploy.old: 50, deploy.new: 50}))
    for _ in range(8):
        made = stack.post("/openai/v1/responses", {"model": "triage", "input": "Hi", "instructions": "Now."})
        job = stack.job(made["id"].removeprefix("resp_"))
        assert job["agent_version"] == vars(deploy)[job["output"]]


def test_figures_count_a_job_once_and_only_for_its_tenant(deploy, stack):
    ok(stack.http.put("/v1/tenants/acme", json={}))
    acme = {"Taskhand-Tenant": "acme"}
    stack.run("triage", "Hi")
    jobs = [stack.run("triage", "Hi", headers=acme) for _ in range(2)]
    failed = stack.run("claims", "fail", headers=acme)
    stack.wait(stack.post(f"/v1/jobs/{failed['id']}/retry"))
    for job in (*jobs, failed):
        ok(stack.http.delete(f"/v1/conversations/{job['conversation_id']}", headers=acme))
    shown = listed(stack, "triage", headers=acme)[deploy.new]
    assert (shown["jobs"], shown["failures"], shown["share"]) == (2, 0, 100)
    assert shown["cost_usd"] == pytest.approx(sum(job["usage"]["cost_usd"] for job in jobs))
    assert shown["mean_seconds"] > 0
    assert listed(stack, "triage")[deploy.new]["jobs"] > 2
    claims = listed(stack, "claims", headers=acme).values()
    assert [(one["jobs"], one["failures"], one["cost_usd"]) for one in claims if one["jobs"]] == [
        (1, 1, None)
    ]
    assert (
        stack.http.put("/v1/agents/triage/traffic", json={deploy.old: 100}, headers=acme).status_code == 403
    )
    assert stack.http.delete("/v1/agents/triage/traffic", headers=acme).status_code == 403


def test_the_guide_works(deploy, stack):
    printed = []
    for line in "".join(examples("docs/operate/versions.md", "sh")).splitlines():
        words = shlex.split(line.replace("OLD", deploy.old).replace("NEW", deploy.new))[1:]
        result = CliRunner().invoke(taskhand, words, env={"TASKHAND_URL": stack.url, "TASKHAND_API_KEY": KEY})
        assert result.exit_code == 0, (line, result.output, result.exception)
        printed.append(result.stdout)
    _, _, diff, tried, _, table, back, cleared = printed
    assert diff.endswith("system_prompt\n Sort tickets.\n-Say old.\n+Say new.\n")
    assert tried == "new\n"
    assert [(row.split()[0], row.split()[3]) for row in table.splitlines()[1:]] == [
        (deploy.new, "10%"),
        (deploy.old, "90%"),
    ]
    assert (back, cleared) == (f"triage@{deploy.old} 100%\n", "The newest version of triage takes all.\n")


def test_edited_code_never_runs_under_the_old_version_and_strands_nothing(deploy, stack):
    """Last, since it stops the old worker."""
    words, old = {deploy.old_code: "old", deploy.new_code: "new"}, f"claims@{deploy.old_code}"
    asked = [old, f"claims@{deploy.new_code}", "claims"] * 3
    for agent, job in [(agent, stack.submit(agent)) for agent in asked]:
        job = stack.wait(job)
        assert (job["output"], job["warnings"]) == (words[job["agent_version"]], [])
        assert agent in ("claims", f"claims@{job['agent_version']}")
    begun = stack.submit(old, "yes", conversation_id="claim")
    stack.wait(begun, "waiting")
    behind = stack.submit(old, conversation_id="claim")
    ok(split(stack, {deploy.old_code: 100}, "claims"))
    upload = {"params": {"agent": "claims", "name": "a.jsonl", "attach": True}, "content": '"no"\n'}
    batch = ok(stack.http.post("/v1/batches", **upload)).json()
    assert batch["agent_version"] == deploy.old_code
    eventually(lambda: stack.get(f"/v1/batches/{batch['id']}")["status"] == "finished")

    stack.workers[0].terminate()
    assert [one["runnable"] for one in listed(stack, "claims").values()] == [True, False]
    assert refusal(stack.http.post("/v1/jobs", json={"agent": old})) == (409, "version_unavailable")
    assert refusal(stack.http.post("/v1/jobs", json={"agent": "claims"})) == (503, "version_unavailable")
    assert refusal(split(stack, {deploy.old_code: 100}, "claims")) == (409, "version_unavailable")
    assert stack.run(f"triage@{deploy.old}", "Hi")["output"] == "old"

    stack.post(f"/v1/jobs/{begun['id']}/signals/go", {})
    ended = stack.wait(begun)
    assert (ended["output"], ended["agent_version"]) == ("new", deploy.new_code)
    ok(stack.http.delete("/v1/agents/claims/traffic"))
    again = stack.http.post("/v1/batches", **upload).json()
    assert (again["attached"], again["agent_version"]) == (False, deploy.new_code)
    assert [warning["code"] for warning in ended["warnings"]] == ["version_changed"]
    eventually(lambda: "workflow of the version" in (stack.job(behind)["waiting_reason"] or ""))
