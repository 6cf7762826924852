"""Webhooks: adding one in the commit that it tells of, leasing it to a worker, and recording each attempt."""

import hmac
import random
import re
from base64 import b64encode
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple
from urllib.parse import urlsplit

import sqlalchemy as sa
import uuid_utils

from taskhand._core import outbound, tenancy
from taskhand._core.jobs import a2a, outward
from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._core.settings import Settings
from taskhand._store.db import paging
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.batches import BATCH
from taskhand._store.db.tables.columns import filters, one_record, records, unknown
from taskhand._store.db.tables.jobs import JOB, JobRow, WholeJob
from taskhand._store.db.tables.keys import KEY
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.db.tables.webhooks import SUBSCRIBER, WEBHOOK, WebhookRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.documents import job_document
from taskhand.errors import ConflictError, InvalidInputError

TOPIC = "webhooks"
PUSH = "a2a.status_update"
SEALED = "sealed+"
"""Begins a stored URL that is encrypted."""
BACKOFF_SECONDS = (2, 10, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
"""The pause after each failure; one more failure is the last."""
MAX_ATTEMPTS_KEPT = 30

_ORIGIN = re.compile(r"[^/]*/*[^/?#]*")
_SHOWN = tuple(column for column in WEBHOOK.c if column.name != "data")


@dataclass(frozen=True, slots=True)
class Attempt:
    duration_seconds: float
    status_code: int | None = None
    error: str | None = None
    """`None` if it was delivered."""


def check_url(url: str, settings: Settings) -> None:
    """Every door calls this before it stores a `webhook_url`. Raises `InvalidInputError`."""
    _root_secret(settings)
    outbound.check_url(url, settings.allow_private_urls)
    if "@" in urlsplit(url).netloc:
        raise InvalidInputError(
            "webhook_url may not hold a user or a password. Rely on the signature.",
            code="invalid_url",
        )


def _root_secret(settings: Settings) -> str:
    if settings.webhook_secret is None:
        raise InvalidInputError(
            "Webhooks are signed, so they need TASKHAND_WEBHOOK_SECRET on the API and the workers.",
            code="webhook_secret_missing",
        )
    return settings.webhook_secret


def signing_secret(connection: sa.Connection, settings: Settings, tenant: str) -> str:
    """The default tenant's is the setting itself. No other tenant's tells anything about the rest."""
    root = _root_secret(settings)
    if tenant == tenancy.DEFAULT:
        return root
    # With the time, a customer who left cannot sign for the next one of that name.
    if (created_at := connection.scalar(sa.select(TENANT.c.created_at).filter_by(name=tenant))) is None:
        raise unknown("tenant", tenant)
    derived = hmac.digest(root.encode(), f"webhooks of {tenant} {created_at:.3f}".encode(), "sha256")
    return f"whsec_{b64encode(derived).decode()}"


def enqueue(
    tx: Transaction, *, url: str, type: str, data: JsonObject, tenant: str, agent: str, **about: str | None
) -> None:
    """`about` is a `batch_id`, or a `job_id` with its `conversation_id` and perhaps a `subscriber_id`."""
    message: JsonObject = {"url": url, "type": type, "data": data, "tenant": tenant, "agent": agent, **about}
    row = WebhookRow(
        id=str(uuid_utils.uuid7()), status="pending", created_at=tx.now, due_at=tx.now, **message
    )
    tx.insert(WEBHOOK, vars(row))
    tx.outbox.topics.add(TOPIC)


def is_operators(tx: Transaction, tenant: str, key_name: str | None) -> bool:
    """Whether the receiver that this key chose may learn of workers and model servers."""
    bound_to = sa.select(KEY.c.tenant).where(KEY.c.name == key_name)
    return tenant == tenancy.DEFAULT and tx.execute(bound_to).scalar() is None


def job_ended(tx: Transaction, job: JobRow) -> None:
    told = job.error_message and outward.told(job.error_message, job.error_code)
    if job.webhook_url is not None:
        [whole] = records(WholeJob, tx.execute(sa.select(JOB).filter_by(id=job.id)))
        shown = job_document(whole)
        if not is_operators(tx, job.tenant, job.key_name):
            shown |= {"worker": None, "error": shown["error"] and shown["error"] | {"message": told}}
        _enqueue_for(tx, job, job.webhook_url, f"job.{job.status}", shown)
    if a2a.is_task(job.idempotency_key):
        why = a2a.failure(a2a.task_id(job.id, job.attempt), job.error_code, told)
        push(tx, job, a2a.status(a2a.FINAL_STATES[job.status], tx.now, why))


def push(tx: Transaction, job: JobRow, status: JsonObject, only: str | None = None) -> None:
    """Tell the subscribers of a job's A2A task, or `only` one of them."""
    update = a2a.status_update(a2a.task_id(job.id, job.attempt), tenancy.plain(job.conversation_id), status)
    wanted = sa.select(*SUBSCRIBER.c["id", "url"]).filter_by(job_id=job.id, attempt=job.attempt)
    for one in tx.execute(wanted).all():
        if only in (None, one.id):
            _enqueue_for(tx, job, one.url, PUSH, {"statusUpdate": update}, subscriber_id=one.id)


def person_wanted(tx: Transaction, root: JobRow, type: str, asked: JsonObject) -> None:
    """For an approval or a question, of the root or any descendant. A batch's row tells the batch's URL."""
    url = root.webhook_url
    if url is None and root.batch_id is not None:
        url = tx.execute(sa.select(BATCH.c.webhook_url).where(BATCH.c.id == root.batch_id)).scalar()
    if url is not None:
        _enqueue_for(tx, root, url, type, asked | {"root_job_id": root.id})


def _enqueue_for(tx: Transaction, job: JobRow, url: str, type: str, data: JsonObject, **more: str) -> None:
    about = more | {"job_id": job.id, "conversation_id": job.conversation_id, "batch_id": job.batch_id}
    enqueue(tx, url=url, type=type, data=data, tenant=job.tenant, agent=job.agent, **about)


def seconds_until_due(connection: sa.Connection, dialect: Dialect) -> float | None:
    """Negative if one is overdue; `None` if none is pending."""
    return next((one.due_in_seconds for one in upcoming(connection, dialect, (), 1)), None)


class Pending(NamedTuple):
    id: str
    origin: str
    """The start of its URL, as that is written, up to the path."""
    due_in_seconds: float


def upcoming(
    connection: sa.Connection, dialect: Dialect, skipped: Collection[str], limit: int
) -> list[Pending]:
    """The first that are or will be due, other than those for the `skipped` origins."""
    query = sa.select(WEBHOOK.c.id, WEBHOOK.c.url, WEBHOOK.c.due_at).where(WEBHOOK.c.due_at.is_not(None))
    for origin in skipped:
        start = sa.func.substr(WEBHOOK.c.url, 1, len(origin) + 1)
        query = query.where(start.not_in([origin + end for end in ("", "/", "?", "#")]))
    rows = connection.execute(query.order_by(WEBHOOK.c.due_at).limit(limit)).all()
    now = dialect.now(connection) if rows else 0
    return [Pending(row.id, origin_of(row.url), row.due_at - now) for row in rows]


def origin_of(url: str) -> str:
    return str(_ORIGIN.findall(url)[0])


def claim(tx: Transaction, wanted: Collection[str], lease_seconds: float) -> list[WebhookRow]:
    """Take those that are still due. If no attempt is recorded within the lease, they are due again."""
    due = sa.select(WEBHOOK.c.id).where(WEBHOOK.c.id.in_(wanted), WEBHOOK.c.due_at <= tx.now)
    ids = tx.execute(due.with_for_update(skip_locked=True)).scalars().all()
    lease = WEBHOOK.update().values(due_at=tx.now + lease_seconds, claims=WEBHOOK.c.claims + 1)
    return records(WebhookRow, tx.execute(lease.where(WEBHOOK.c.id.in_(ids)).returning(WEBHOOK)))


def record(tx: Transaction, claimed: WebhookRow, attempt: Attempt, *, hopeless: bool) -> None:
    failures = claimed.failures + (attempt.error is not None)
    status, due_at = "delivered" if attempt.error is None else "failed", None
    if attempt.error is not None and not hopeless and failures <= len(BACKOFF_SECONDS):
        status, due_at = "pending", tx.now + BACKOFF_SECONDS[failures - 1] * random.uniform(1, 1.2)
    attempts = [
        *claimed.attempts,
        {"started_at": timestamp(tx.now - attempt.duration_seconds), **asdict(attempt)},
    ]
    result = WEBHOOK.update().values(
        status=status, due_at=due_at, failures=failures, attempts=attempts[-MAX_ATTEMPTS_KEPT:]
    )
    tx.execute(result.where(WEBHOOK.c.id == claimed.id, WEBHOOK.c.claims == claimed.claims))


def send_again(tx: Transaction, webhook_id: str) -> WebhookRow:
    again = WEBHOOK.update().values(status="pending", due_at=tx.now, failures=0)
    if not tx.execute(again.where(WEBHOOK.c.id == webhook_id, WEBHOOK.c.status != "pending")).rowcount:
        raise ConflictError("The webhook is still being tried.", code="still_pending")
    tx.outbox.topics.add(TOPIC)
    return get(tx.connection, webhook_id)


def get(connection: sa.Connection, webhook_id: str) -> WebhookRow:
    found = connection.execute(sa.select(*_SHOWN).filter_by(id=webhook_id))
    return _shown(one_record(WebhookRow, found, "webhook", webhook_id))


def page(
    connection: sa.Connection,
    equal: Mapping[str, str | None],
    *,
    agents: frozenset[str] | None,
    before: str | None,
    limit: int,
) -> paging.Page[WebhookRow]:
    """Newest first, without their data. In `equal`, `None` matches anything."""
    query = sa.select(*_SHOWN).where(*filters(WEBHOOK, agent=agents, **equal))
    if before is not None:
        query = query.where(WEBHOOK.c.id < before)
    rows, more = paging.read(connection, WebhookRow, query.order_by(WEBHOOK.c.id.desc()), limit)
    return paging.Page([_shown(row) for row in rows], more)


def _shown(row: WebhookRow) -> WebhookRow:
    """Many receivers take their secret in the path or the query, so only a claim gives the whole URL."""
    return replace(row, url=origin(row.url))


def origin(url: str) -> str:
    parts = urlsplit(url.removeprefix(SEALED))
    return f"{parts.scheme}://{parts.netloc}"
