"""Each tenant's webhooks have a secret of their own, and their URLs are stored encrypted."""

import pytest
from click.testing import CliRunner
from cryptography.fernet import Fernet
from standardwebhooks import Webhook, WebhookVerificationError

from harness import Stack, eventually
from harness.receiver import Receiver
from harness.rows import add_job, tables_that_mention
from taskhand._cli import taskhand
from taskhand._core.settings import Settings
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.jobs import schedules
from taskhand._store.records import webhooks
from taskhand._store.records.customers import tenants, webhook_urls
from taskhand.testing import ScriptedModel

from .conftest import SECRETS_KEY, answer


def test_no_tenants_secret_signs_anothers_webhooks(stack, customer):
    one, other = customer(), customer(by_header=True)
    senders = {one.name: one, other.name: other, "default": stack}
    secrets = {each.name: each.get("/v1/webhooks/secret")["secret"] for each in (one, other)}
    secrets["default"] = stack.env["TASKHAND_WEBHOOK_SECRET"]
    with Receiver() as receiver:
        for sender in senders.values():
            sender.submit("support", "Hello", webhook_url=receiver.url)
        posts = {headers["taskhand-tenant"]: (body, headers) for headers, body in receiver.wait(3)}
    for name, secret in secrets.items():
        assert Webhook(secret).verify(*posts[name])["data"]["tenant"] == name
        for stranger in posts.keys() - {name}:
            with pytest.raises(WebhookVerificationError):
                Webhook(secret).verify(*posts[stranger])
    command = ["tenants", "webhook-secret", "--url", stack.url]
    assert CliRunner().invoke(taskhand, command, env={"TASKHAND_API_KEY": one.key}).stdout.split() == [
        secrets[one.name]
    ]


def test_no_route_gives_the_secret_that_the_others_follow_from(stack):
    for headers in ({}, {"Taskhand-Tenant": "default"}):
        answer = stack.http.get("/v1/webhooks/secret", headers=headers)
        assert (answer.status_code, "whsec_" in answer.text) == (403, False)


async def test_a_new_tenant_of_an_old_name_has_a_new_secret(store):
    settings = Settings(webhook_secret="whsec_" + "a" * 32)
    await store.write(lambda tx: tenants.put(tx, "acme", {}))
    old = await store.read(webhooks.signing_secret, settings, "acme")
    await store.write(lambda tx: tenants.put(tx, "acme", {"weight": 2}))
    assert await store.read(webhooks.signing_secret, settings, "acme") == old
    await store.write(lambda tx: tx.execute(TENANT.update().values(created_at=tx.now + 2)).rowcount)
    assert await store.read(webhooks.signing_secret, settings, "acme") != old


def test_every_door_stores_a_url_encrypted_and_posts_to_the_whole_of_it(stack, customer):
    one, doors = customer(), ("job", "batch", "tick", "run")
    with Receiver() as receiver:
        # As long as a URL may be, which its encrypted form exceeds.
        url = {door: f"{receiver.url}/jade-ibex/{door}?".ljust(2000, "x") for door in doors}
        assert stack.http.put(f"/v1/tenants/{one.name}", json={"webhook_url": url["job"]}).is_success
        job = one.submit("support", "Hello", webhook_url=url["job"])
        upload = {
            "params": {"agent": "support", "attach": True, "webhook_url": url["batch"]},
            "content": "q\na\n",
        }
        batch = one.post("/v1/batches", **upload)
        for name, when in (("tick", {"every_seconds": 1}), ("run", {"cron": "0 0 1 1 *", "paused": True})):
            schedule = {"agent": "support", "input": "Hello", "webhook_url": url[name], **when}
            assert one.http.put(f"/v1/schedules/{name}", json=schedule).json()["webhook_url"] == receiver.url
        one.post("/v1/schedules/run/run")
        eventually(lambda: {receiver.url + path for path in receiver.posted_to} == set(url.values()))
        one.post("/v1/schedules/tick/pause")
        assert one.post("/v1/batches", **upload)["id"] == batch["id"]
        assert len(one.list("/v1/webhooks", batch_id=batch["id"])) == 1, "the same URL is not told again"
        assert [hook["url"] for hook in one.list("/v1/webhooks", job_id=job["id"])] == [receiver.url]
        assert tables_that_mention(stack.database_url, "jade-ibex") == set()
        assert stack.http.delete(f"/v1/tenants/{one.name}").is_success


async def test_rekey_puts_every_url_under_the_new_key_those_from_before_any_key_too(store, database_url):
    new_key, config = Fernet.generate_key().decode(), {"agents/support.md": "You answer."}
    env = {
        "TASKHAND_WEBHOOK_SECRET": "whsec_" + "a" * 32,
        "TASKHAND_SECRETS_KEY": SECRETS_KEY,
        "TASKHAND_ALLOW_PRIVATE_URLS": "1",
    }
    with (
        Stack(config, ScriptedModel(answer), database_url=database_url, env=env) as own,
        Receiver() as receiver,
    ):
        url = f"{receiver.url}/jade-ibex"
        await add_job(store, webhook_url=url)
        own.start()
        own.http.put("/v1/tenants/acme", json={"webhook_url": url}).raise_for_status()
        schedule = {"agent": "support", "input": "Hello", "cron": "0 0 1 1 *", "webhook_url": url}
        own.http.put("/v1/schedules/yearly", json=schedule).raise_for_status()
        own.post("/v1/batches", params={"agent": "support", "webhook_url": url}, content="q\na\n")
        own.submit("support", "Hello", webhook_url=url, headers={"Taskhand-Tenant": "acme"})
        assert set(eventually(lambda: len(receiver.posts) >= 3 and receiver.posted_to)) == {"/jade-ibex"}
        assert tables_that_mention(database_url, "jade-ibex") == {"job", "webhook"}

        lacking = own.spawn("rekey", env={"TASKHAND_SECRETS_KEY": new_key})
        assert lacking.wait() == 1 and "the webhook_url of tenant acme" in lacking.log
        rekey = own.spawn("rekey", env={"TASKHAND_SECRETS_KEY": f"{new_key},{SECRETS_KEY}"})
        assert rekey.wait() == 0 and "8 of 8" in rekey.log
        assert own.spawn("rekey", env={"TASKHAND_SECRETS_KEY": new_key}).wait() == 0, "it alone opens all"
    assert tables_that_mention(database_url, "jade-ibex") == set()
    [schedule] = (await store.read(schedules.page, agents=None, after=None, limit=1)).items
    assert webhook_urls.request_of(Settings(secrets_key=new_key), schedule)["webhook_url"] == url
