"""A tenant's secrets: who gets them, and where they never go."""

import hashlib
from functools import partial

import pytest
from click.testing import CliRunner
from cryptography.fernet import Fernet

from harness import eventually
from harness.rows import tables_that_mention
from taskhand._cli import taskhand
from taskhand._core.settings import Settings
from taskhand._store.db.tables.tenants import SecretRow
from taskhand._store.records.customers import secrets, tenants
from taskhand.errors import ConflictError
from taskhand.testing import http_error

from .conftest import answer


def put(stack, one, name, value):
    assert stack.http.put(f"/v1/tenants/{one.name}/secrets/{name}", json={"value": value}).status_code == 204


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def assert_nowhere(stack, mark):
    assert tables_that_mention(stack.database_url, mark) == set()
    assert mark not in stack.api.log + stack.workers[0].log
    assert mark not in str([request.body for request in stack.model.requests])


@pytest.mark.parametrize("tool", ["leak", "leak_apart"])
def test_a_tool_gets_its_own_tenants_latest_value_and_cannot_spread_it(stack, customer, tool):
    one, other = customer(), customer()
    put(stack, other, "TOKEN", "the-other's")
    for value in ('ruby"lynx 1\\é', "ruby/lynx\n2"):
        put(stack, one, "TOKEN", value)
        job = one.run("careless", tool)
        assert job["output"] == f"{digest(value)} Bearer ***"
        assert [warning["code"] for warning in job["warnings"]] == ["secret_blanked"]
        assert one.run("careless", f"{tool} how=raise")["output"] == "Error: ValueError: {'token': '***'}"
    assert other.run("careless", tool)["output"].startswith(digest("the-other's"))
    assert_nowhere(stack, "lynx")
    assert "From a thread: ***" in stack.workers[0].log
    assert stack.get(f"/v1/tenants/{one.name}")["secrets"] == ["TOKEN"]

    path = f"/v1/tenants/{one.name}/secrets/TOKEN"
    assert [stack.http.delete(path).status_code for _ in range(2)] == [204, 404]
    assert 'no secret "TOKEN"' in one.run("careless", tool)["output"]


def test_the_guides_tool(stack, customer):
    one = customer()
    put(stack, one, "CRM_TOKEN", "a-crm-token")
    assert one.run("careless", "crm_header")["output"] == "Bearer ***"


def test_a_workflow_stores_none_and_goes_on_after_a_change(stack, customer):
    one = customer()
    put(stack, one, "TOKEN", "first-ibis")
    job = one.wait(one.submit("blabber"), "waiting")
    [question] = eventually(lambda: one.list("/v1/questions"))
    assert question["question"] == "Is it ***?"
    one.wait(job, "waiting")
    put(stack, one, "TOKEN", "second-ibis")
    one.post(f"/v1/questions/{question['id']}", {"answer": "Yes."})
    assert one.wait(job)["output"] == [digest("first-ibis"), digest("second-ibis"), "***"]
    assert '"digest" held the value of a secret' in one.job(job)["warnings"][0]["message"]
    assert_nowhere(stack, "-ibis")


@pytest.mark.parametrize("agent", ["support", "paced"])
def test_a_tenants_own_model_key_and_its_troubles_are_its_alone(stack, customer, monkeypatch, agent):
    limited, wrong, plain = customer(), customer(), customer()
    put(stack, limited, "OPENAI_API_KEY", "limited-stoat")
    put(stack, wrong, "OPENAI_API_KEY", "wrong-stoat")
    replies = {
        "Bearer limited-stoat": http_error(429, headers={"Retry-After": "600"}),
        "Bearer wrong-stoat": http_error(401, "Incorrect key: wrong-stoat"),
    }
    monkeypatch.setattr(
        stack.model, "script", lambda it: replies.get(it.headers["Authorization"]) or answer(it)
    )
    held = limited.submit(agent, "Hello")
    eventually(lambda: limited.job(held)["waiting_on"] == "rate_limit")
    error = wrong.run(agent, "Hello")["error"]
    assert error["code"] == "model_auth" and "the tenant's secret OPENAI_API_KEY" in error["message"]
    job = plain.run(agent, "Hello")
    assert job["output"] == "Hello"
    assert "job.waiting" not in [event["type"] for event in plain.events(job)]
    assert stack.model.requests[-1].headers["Authorization"] == "Bearer scripted-key"
    limited.post(f"/v1/jobs/{held['id']}/cancel")
    assert_nowhere(stack, "-stoat")


def test_the_command_takes_a_value_only_from_stdin(stack, customer):
    one = customer()
    env = {name: stack.env[name] for name in ("TASKHAND_URL", "TASKHAND_ADMIN_KEY")}
    run = partial(CliRunner().invoke, taskhand, env=env)
    words = ["tenants", "put-secret", one.name, "TOKEN"]
    assert run(words, input="\ufeffpiped-value\r\n").stdout == "saved: TOKEN\n"
    assert one.run("careless", "leak")["output"].startswith(digest("piped-value"))
    for bad, said in ((run([*words, "onyx-newt"]), "stdin"), (run(words, input="  a  "), "4 characters")):
        assert said in bad.exception.message and "onyx" not in bad.exception.message
    assert run(["tenants", "delete-secret", one.name, "TOKEN"]).stdout == "deleted: TOKEN\n"
    assert "no tenant" in run([*words[:2], "nobody", "TOKEN"], input="some-value").exception.message


async def test_a_secret_opens_only_in_its_own_row_and_outlives_its_key(store, database_url, stack):
    old, new = (Fernet.generate_key().decode() for _ in range(2))
    with pytest.raises(ConflictError, match="TASKHAND_SECRETS_KEY"):
        secrets.seal(Settings(), "acme", "TOKEN", "a-value")
    sealed = secrets.seal(Settings(secrets_key=old), "acme", "TOKEN", "a-value").sealed
    await store.write(partial(tenants.put, name="acme", terms={}))
    for tenant, name in (("acme", "TOKEN"), ("acme", "MOVED"), ("default", "TOKEN")):
        await store.write(partial(secrets.put, secret=SecretRow(tenant=tenant, name=name, sealed=sealed)))
    assert await store.read(secrets.read, Settings(secrets_key=old), "default") == {"TOKEN": None}
    assert await store.read(secrets.read, Settings(secrets_key=new), "acme") == {"TOKEN": None, "MOVED": None}

    env = {"TASKHAND_DATABASE_URL": database_url, "TASKHAND_SECRETS_KEY": f"{new}, {old}"}
    rekey = stack.spawn("rekey", env=env)
    eventually(lambda: not rekey.alive)
    assert rekey.returncode == 1 and "1 of 3" in rekey.log and "acme/MOVED" in rekey.log
    assert await store.read(secrets.read, Settings(secrets_key=new), "acme") == {
        "TOKEN": "a-value",
        "MOVED": None,
    }
