"""Each tenant's webhooks have a secret of their own."""

import pytest
from click.testing import CliRunner
from standardwebhooks import Webhook, WebhookVerificationError

from harness.receiver import Receiver
from taskhand._cli import taskhand
from taskhand._core.settings import Settings
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.records import webhooks
from taskhand._store.records.customers import tenants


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
