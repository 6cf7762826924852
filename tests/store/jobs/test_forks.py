"""Forks, over HTTP and from the command line."""

import shlex

import pytest

from harness import Stack
from harness.docs import examples
from taskhand.testing import ScriptedModel, call, say

CONFIG = {
    "agents/clerk.md": "---\ntools: [stamp, look]\n---\nBe a clerk.",
    "agents/boss.md": "---\ntools: [agent_call]\n---\nDelegate.",
    "tools/office.py": '''
        from taskhand import Context, tool

        @tool
        async def stamp(ctx: Context) -> str:
            """Stamp the form."""
            with open(ctx.safe_dir / "stamps", "a") as log:
                log.write("x")
            await ctx.update_state(lambda state: {"stamps": state.get("stamps", 0) + 1})
            return "stamped"

        @tool(idempotent=True)
        def look() -> str:
            """Look at the form."""
            return "fine"
        ''',
}


def script(request):
    if request.system.startswith("Delegate"):
        return (
            say("Delegated.") if request.tool_results else call("agent_call", agent="clerk", input_text="Go")
        )
    if request.user_text == "Hello":
        return say("Hi.")
    return say(f"Done by {request.model}.") if request.tool_results else call("look") + call("stamp")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def shared(request):
    url = request.getfixturevalue("postgres_server").new_database() if request.param == "postgresql" else None
    with ScriptedModel(script) as other:
        toml = f'[models.other]\nmodel_name = "elsewhere"\nbase_url = "{other.base_url}"'
        with Stack(CONFIG | {"taskhand.toml": toml}, ScriptedModel(script), database_url=url) as stack:
            yield stack.start()


@pytest.fixture
def stack(shared):
    shared.model.reset(script)
    (shared.safe_dir / "stamps").write_text("")
    return shared


def fork(stack, job, from_step, **fields):
    return stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": from_step, **fields})


def stamps(stack):
    return len((stack.safe_dir / "stamps").read_text())


def test_a_fork_reuses_the_earlier_steps_and_leaves_the_original_alone(stack):
    stack.run("clerk", "Hello", conversation_id="desk")
    job = stack.run("clerk", "Stamp it", conversation_id="desk")
    paths = [f"/v1/conversations/desk/{part}" for part in ("messages", "state", "events")]
    paths += [f"/v1/jobs/{job['id']}", f"/v1/jobs/{job['id']}/steps"]
    before, asked = [stack.get(path) for path in paths], stack.model.requests[-1]

    stack.model.reset(script)
    forked = stack.wait(fork(stack, job, "round:1/model", instructions="Be brief.", model="bigger"))

    [request] = stack.model.requests
    assert (request.system, request.messages[1:]) == ("Be brief.", asked.messages[1:])
    assert (forked["output"], forked["forked_from"], stamps(stack)) == ("Done by bigger.", job["id"], 1)
    steps = stack.steps(forked)
    assert [step["key"] for step in steps] == [step["key"] for step in stack.steps(job)]
    assert [step["usage"] for step in steps] == [None, None, None, forked["usage"]]
    assert stack.get(f"/v1/jobs/{forked['id']}/steps/round:1/model")["input"]["messages"] == request.messages
    kept = stack.get(f"/v1/jobs/{forked['id']}/steps/round:0/model")["input"]["messages"]
    assert kept[0] == asked.messages[0] != request.messages[0]
    own = f"/v1/conversations/{forked['conversation_id']}"
    assert stack.get(f"{own}/state") == {"stamps": 1}
    assert stack.list(f"{own}/messages")[:-1] == request.messages[1:]
    assert [stack.get(path) for path in paths] == before


def test_a_fork_repeats_a_side_effect_only_with_approval(stack):
    job = stack.run("clerk", "Stamp it")
    forked = stack.wait(fork(stack, job, "round:0/tool:1"), "waiting")
    [approval] = stack.list("/v1/approvals", job_id=forked["id"])
    assert (approval["tool"], stamps(stack)) == ("stamp", 1)
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    assert (stack.wait(forked)["status"], stamps(stack)) == ("succeeded", 2)
    assert stack.get(f"/v1/conversations/{forked['conversation_id']}/state") == {"stamps": 1}

    again = stack.wait(fork(stack, forked, "round:0/tool:1"), "waiting")  # the approval was for one call
    assert (again["waiting_on"], stamps(stack)) == ("approval", 2)


def test_a_forks_children_need_approval_too(stack):
    forked = fork(stack, stack.run("boss", "Have it stamped"), "round:0/tool:0")
    stack.wait(forked, "waiting")
    [child] = stack.list("/v1/jobs", parent_id=forked["id"])
    assert (stack.wait(child, "waiting")["waiting_on"], stamps(stack)) == ("approval", 1)


def test_only_a_configured_entry_changes_the_server(stack):
    job = stack.run("clerk", "Stamp it")
    assert stack.wait(fork(stack, job, "round:1/model", model="other"))["output"] == "Done by elsewhere."
    refused = stack.http.post(
        f"/v1/jobs/{job['id']}/fork", json={"from_step": "round:1/model", "model": {"base_url": "x"}}
    )
    assert refused.status_code == 422


def test_an_unknown_step_is_refused_with_the_nearest(stack):
    job = stack.run("clerk", "Hello")
    refused = stack.http.post(f"/v1/jobs/{job['id']}/fork", json={"from_step": "round:0/modl"})
    assert (refused.status_code, refused.json()["code"]) == (422, "unknown_step")
    assert 'Did you mean "round:0/model"' in refused.json()["detail"]


def test_the_documented_commands_run(stack):
    job = stack.run("clerk", "Stamp it")
    for line in examples("docs/use/jobs.md", "console")[0].splitlines():
        command = stack.spawn(*shlex.split(line.replace("JOB_ID", job["id"]))[2:])
        assert command.wait() == 0, command.log
    assert "Done by scripted." in command.log
    assert (stack.model.requests[-1].system, stamps(stack)) == ("Answer in one line.", 1)
