"""Webhook URLs at rest, whose path or query is often a secret. A stored format.

Where there is a secrets key, one is stored as `sealed+https://host#TOKEN`: the origin can still be shown and
counted, and a worker that knows no such form cannot post it anywhere. Any other is the URL itself.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._core.settings import Settings
from taskhand._store.db.tables.batches import BATCH
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.db.tables.schedules import SCHEDULE, ScheduleRow
from taskhand._store.db.tables.tenants import TENANT, SecretRow
from taskhand._store.db.tables.webhooks import SUBSCRIBER, WEBHOOK
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.customers import secrets, tenants
from taskhand._store.records.webhooks import SEALED, origin
from taskhand.errors import UnavailableError

COLUMNS = (
    *(TENANT.c.webhook_url, SCHEDULE.c.request, BATCH.c.webhook_url, JOB.c.webhook_url, SUBSCRIBER.c.url),
    SUBSCRIBER.c.sealed,  # the credentials that go with its URL
    WEBHOOK.c.url,  # last, since it is copied from the others
)

_FIELD = "webhook_url"
_NAME = "webhook url"  # which no secret can have


def seal(settings: Settings, tenant: str, url: str) -> str:
    if settings.secrets_key is None:
        return url
    return f"{SEALED}{origin(url)}#{secrets.seal(settings, tenant, _NAME, url).sealed}"


def unseal(settings: Settings, tenant: str, stored: str | None) -> str | None:
    """`None` if these keys do not open it."""
    if stored is None or not stored.startswith(SEALED):
        return stored
    return secrets.unseal(settings, SecretRow(tenant=tenant, name=_NAME, sealed=stored.rpartition("#")[2]))


def require(settings: Settings, tenant: str, stored: str) -> str:
    if (url := unseal(settings, tenant, stored)) is None:
        message = "No key of TASKHAND_SECRETS_KEY opens the webhook's URL. Give every process the same keys."
        raise UnavailableError(message, code="secret_unreadable")
    return url


def request_of(settings: Settings, schedule: ScheduleRow) -> JsonObject:
    """As it was put."""
    stored = schedule.request.get(_FIELD)
    return schedule.request | ({_FIELD: require(settings, schedule.tenant, stored)} if stored else {})


class Holder(NamedTuple):
    id: str
    tenant: str


def holders(connection: sa.Connection, column: sa.ColumnElement[Any], after: str, limit: int) -> list[Holder]:
    """The next rows that may have a URL in one of `COLUMNS`."""
    table = column.table
    [key] = table.primary_key
    query = sa.select(key, table.c.get("tenant", key)).where(key > after, column.is_not(None))
    return [Holder(*row) for row in connection.execute(query.order_by(key).limit(limit))]


def reseal(tx: Transaction, settings: Settings, column: sa.ColumnElement[Any], row: Holder) -> bool | None:
    """Encrypt it with the first key. Gives whether some key opened it, or `None` if there is none."""
    if column.table is TENANT:  # whoever changes one writes its whole row
        tenants.lock(tx, row.id)
    [key] = column.table.primary_key
    value = tx.execute(sa.select(column).where(key == row.id).with_for_update()).scalar()
    if (stored := value.get(_FIELD) if isinstance(value, dict) else value) is None:
        return None
    if column is SUBSCRIBER.c.sealed:
        text = secrets.unseal(settings, SecretRow(tenant=row.tenant, name=row.id, sealed=stored))
        sealed = text and secrets.seal(settings, row.tenant, row.id, text).sealed
    else:
        sealed = (url := unseal(settings, row.tenant, stored)) and seal(settings, row.tenant, url)
    if sealed is None:
        return False
    value = value | {_FIELD: sealed} if isinstance(value, dict) else sealed
    tx.execute(column.table.update().where(key == row.id).values({column: value}))
    return True
