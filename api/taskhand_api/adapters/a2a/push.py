"""Push configurations. The workers send the notifications, as they do any webhook."""

import re
import time

from a2a import types
from a2a.utils.errors import InvalidParamsError, PushNotificationNotSupportedError, UnsupportedOperationError

from taskhand._core import jsonio
from taskhand._core.jobs import a2a
from taskhand._core.settings import Settings
from taskhand._store import Transaction
from taskhand._store.db.tables.webhooks import SubscriberRow
from taskhand._store.records import subscribers, webhooks
from taskhand._store.records.customers import webhook_urls
from taskhand_api.access.auth import Caller
from taskhand_api.adapters.a2a import tasks
from taskhand_api.adapters.a2a.tasks import Task
from taskhand_api.services import Services

_LONGEST = {"id": 200, "url": 2000, "token": 8000, "scheme": 100, "credentials": 8000}
_FITS_A_HEADER = re.compile(r"[ -~]*")


def is_possible(settings: Settings) -> bool:
    return settings.webhook_secret is not None and settings.secrets_key is not None


def require_possible(settings: Settings) -> None:
    if not is_possible(settings):
        raise PushNotificationNotSupportedError(
            "Push notifications need TASKHAND_WEBHOOK_SECRET and TASKHAND_SECRETS_KEY on every process."
        )


def check(settings: Settings, config: types.TaskPushNotificationConfig) -> None:
    require_possible(settings)
    for name, longest in _LONGEST.items():
        text = getattr(config.authentication if name in ("scheme", "credentials") else config, name)
        if len(text) > longest or not _FITS_A_HEADER.fullmatch(text):
            raise InvalidParamsError(
                f"A push configuration's {name} is at most {longest:,} characters of ASCII."
            )
    webhooks.check_url(config.url, settings)


async def subscribe(
    api: Services, caller: Caller, task: Task, config: types.TaskPushNotificationConfig, *, catch_up: bool
) -> SubscriberRow:
    """`catch_up` is for one that came with a message, whose job may have stopped since its own commit."""
    job, authentication = task.job, config.authentication
    if not a2a.is_task(job.idempotency_key):
        raise UnsupportedOperationError("This job was not submitted over A2A, so it pushes nothing.")
    headers = {"X-A2A-Notification-Token": config.token} if config.token else {}
    if authentication.credentials:
        headers["Authorization"] = f"{authentication.scheme} {authentication.credentials}"
    name = config.id or jsonio.fingerprint(config.url)
    id = id_of(caller, task, name)
    subscriber = SubscriberRow(
        id=id,
        tenant=job.tenant,
        job_id=job.id,
        attempt=job.attempt,
        key_name=caller.name,
        name=name,
        url=webhook_urls.seal(api.settings, job.tenant, config.url),
        scheme=authentication.scheme,
        sealed=subscribers.seal(api.settings, job.tenant, id, headers),
    )

    def put(tx: Transaction) -> None:
        tx.job(job.id)  # it may have been erased
        if subscribers.put(tx, api.settings, subscriber) and catch_up:
            now = tasks.get(tx.connection, task.id, job.agent, time.time())
            if now.has_stopped:
                webhooks.push(tx, now.job, now.status, only=id)

    await api.store.write(put, job_id=job.id)
    return subscriber


def id_of(caller: Caller, task: Task, name: str) -> str:
    return subscribers.id_of(task.job, task.job.attempt, caller.name, name)


def shown(settings: Settings, task: Task, subscriber: SubscriberRow) -> types.TaskPushNotificationConfig:
    """Nothing gives its token or its credentials back."""
    url = subscribers.url_of(settings, subscriber)
    config = types.TaskPushNotificationConfig(id=subscriber.name, task_id=task.id, url=url)
    if subscriber.scheme:
        config.authentication.scheme = subscriber.scheme
    return config
