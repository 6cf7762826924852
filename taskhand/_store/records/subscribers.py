"""Whom to tell of an A2A task's changes. The messages are webhooks; only here are their credentials."""

import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.settings import Settings
from taskhand._store.db.tables.columns import first_record, records
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.tables.tenants import SecretRow
from taskhand._store.db.tables.webhooks import SUBSCRIBER, WEBHOOK, SubscriberRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.customers import secrets, webhook_urls
from taskhand.errors import ConflictError, InvalidInputError

MAX_SUBSCRIBERS = 10
"""Of one task."""


def id_of(job: JobRow, attempt: int, key_name: str | None, name: str) -> str:
    """Each key has names of its own."""
    return jsonio.fingerprint([job.id, attempt, key_name, name])


def seal(settings: Settings, tenant: str, id: str, headers: dict[str, str]) -> str | None:
    return secrets.seal(settings, tenant, id, jsonio.dumps(headers)).sealed if headers else None


def _unseal(settings: Settings, subscriber: SubscriberRow) -> dict[str, str] | None:
    if subscriber.sealed is None:
        return {}
    secret = SecretRow(tenant=subscriber.tenant, name=subscriber.id, sealed=subscriber.sealed)
    return None if (text := secrets.unseal(settings, secret)) is None else dict(jsonio.loads(text))


def url_of(settings: Settings, subscriber: SubscriberRow) -> str:
    return webhook_urls.require(settings, subscriber.tenant, subscriber.url)


def find(connection: sa.Connection, id: str) -> SubscriberRow | None:
    return first_record(SubscriberRow, connection.execute(sa.select(SUBSCRIBER).filter_by(id=id)))


def of_task(connection: sa.Connection, job_id: str, attempt: int) -> list[SubscriberRow]:
    query = sa.select(SUBSCRIBER).filter_by(job_id=job_id, attempt=attempt).order_by(SUBSCRIBER.c.name)
    return records(SubscriberRow, connection.execute(query))


def headers(connection: sa.Connection, settings: Settings, id: str, url: str) -> dict[str, str]:
    """For a message to this URL. `InvalidInputError` means that it must never be sent."""
    if (subscriber := find(connection, id)) is None or url_of(settings, subscriber) != url:
        raise InvalidInputError("Its push configuration has been deleted, or has another URL now.")
    if (found := _unseal(settings, subscriber)) is None:
        raise ConflictError("No key of this worker's TASKHAND_SECRETS_KEY opens its credentials.")
    return found


def put(tx: Transaction, settings: Settings, subscriber: SubscriberRow) -> bool:
    """Whether it is new, or has a new URL. The write must lock the job."""
    urls = {one.id: one.url for one in tx.read(of_task, subscriber.job_id, subscriber.attempt)}
    if subscriber.id not in urls and len(urls) >= MAX_SUBSCRIBERS:
        raise InvalidInputError(f"A task may have {MAX_SUBSCRIBERS} push configurations. Delete one.")
    tx.upsert(SUBSCRIBER, dict(vars(subscriber)))
    return webhook_urls.unseal(settings, subscriber.tenant, urls.get(subscriber.id)) != url_of(
        settings, subscriber
    )


def delete(tx: Transaction, job_id: str, id: str) -> None:
    """With what has yet to reach it."""
    tx.execute(SUBSCRIBER.delete().filter_by(id=id))
    tx.execute(WEBHOOK.delete().filter_by(job_id=job_id, subscriber_id=id, status="pending"))
