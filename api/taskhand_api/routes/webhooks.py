"""/v1/webhooks"""

from functools import partial

from fastapi import Response

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.admin import Webhook, WebhookSecret, WebhookStatus
from taskhand._core.schemas.jobs import Page
from taskhand._store.db.tables.webhooks import WebhookRow
from taskhand._store.records import webhooks
from taskhand._store.records.documents import document
from taskhand.errors import ForbiddenError
from taskhand_api.access import routing
from taskhand_api.access.auth import Reader, Submitter
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Filter, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.services import Api

router = routing.router("/v1/webhooks", "webhooks")


@router.get("", response_model=Page[Webhook])
async def list_webhooks(
    api: Api,
    caller: Reader,
    status: WebhookStatus | None = None,
    job_id: Filter = None,
    batch_id: Filter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Newest first."""
    equal = {"status": status, "job_id": job_id, "batch_id": batch_id}
    found, more = await api.store.read(webhooks.page, equal, agents=caller.agents, before=cursor, limit=limit)
    return page(map(_document, found), limit, more=more)


@router.get("/secret", response_model=WebhookSecret)
async def get_webhook_secret(api: Api, caller: Submitter) -> Response:
    """The secret that signs the webhooks of the caller's tenant, and of no other."""
    caller.require_every_agent()
    if caller.tenant == tenancy.DEFAULT:  # every other tenant's follows from it
        raise ForbiddenError(
            "The default tenant's secret is TASKHAND_WEBHOOK_SECRET, which no route gives. Name a tenant."
        )
    secret = await api.store.read(webhooks.signing_secret, api.settings, caller.tenant)
    return Json({"secret": secret}, headers={"Cache-Control": "no-store"})


@router.get("/{webhook_id}", response_model=Webhook)
async def get_webhook(api: Api, caller: Reader, webhook_id: str) -> Response:
    """With each attempt to deliver it."""
    webhook = await api.store.read(webhooks.get, webhook_id)
    caller.require_access(webhook.agent)
    return Json(_document(webhook))


@router.post("/{webhook_id}/retry", status_code=202, response_model=Webhook)
async def retry_webhook(api: Api, caller: Submitter, webhook_id: str) -> Response:
    """Send one that has failed, or was delivered, again."""
    caller.require_access((await api.store.read(webhooks.get, webhook_id)).agent)
    return Json(_document(await api.store.write(partial(webhooks.send_again, webhook_id=webhook_id))), 202)


def _document(webhook: WebhookRow) -> JsonObject:
    return document(Webhook, webhook, next_attempt_at=webhook.due_at)
