"""Delivering webhooks. Every worker does this, each row under a lease; there is no leader."""

import asyncio
import logging
import time
from datetime import UTC, datetime
from functools import partial

import aiohttp

from taskhand import __version__
from taskhand._core import jsonio, outbound
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.db.tables.webhooks import WebhookRow
from taskhand._store.records import webhooks
from taskhand.errors import InvalidInputError
from taskhand_workers.base import tasks

TIMEOUT_SECONDS = 15
MAX_IN_FLIGHT = 100
POLL_SECONDS = 10
"""Only for a notice that was lost, or a retry that another worker scheduled before it died."""

_CLAIM_PAUSE_SECONDS = 0.05
_GONE = 410

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._woken = asyncio.Event()
        self._sending = tasks.BackgroundTasks()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Until cancelled. What is in flight then is sent again when its lease runs out."""
        if self._settings.webhook_secret is None:
            await self._woken.wait()
            log.warning("This worker leaves webhooks to others, since it has no TASKHAND_WEBHOOK_SECRET.")
            return
        async with outbound.session(self._settings.allow_private_urls) as http:
            try:
                one_pass = partial(self._pass, http)
                await tasks.repeat("Looking for webhooks", one_pass, retry_seconds=1, news=self._woken)
            finally:
                self._sending.cancel()

    async def _pass(self, http: aiohttp.ClientSession) -> float:
        due_in = await self._store.read(webhooks.seconds_until_due, self._store.dialect)
        if due_in is None or not (room := MAX_IN_FLIGHT - len(self._sending)):
            return POLL_SECONDS
        if due_in > 0:
            return min(due_in, POLL_SECONDS)
        lease = TIMEOUT_SECONDS + self._settings.lease_seconds
        for webhook in await self._store.write(partial(webhooks.claim, limit=room, lease_seconds=lease)):
            # Then there is room again, and perhaps a retry to be timed.
            self._sending.start(self._deliver(http, webhook)).add_done_callback(lambda _: self.wake())
        await asyncio.sleep(_CLAIM_PAUSE_SECONDS)  # another worker may have the rest locked
        return 0

    async def _deliver(self, http: aiohttp.ClientSession, webhook: WebhookRow) -> None:
        began = time.monotonic()
        status, hopeless = None, False
        try:
            status = await self._post(http, webhook)
            error, hopeless = _fault_of(status), status == _GONE
        except InvalidInputError as refusal:
            error, hopeless = refusal.message, True
        except TimeoutError:
            error = f"There was no answer within {TIMEOUT_SECONDS} seconds."
        except aiohttp.ClientConnectorError as failure:
            error = str(failure)
        except Exception as failure:  # its text may quote the whole URL
            error = f"The request failed ({type(failure).__name__})."
        if error is not None:
            log.warning("The webhook %s (%s) was not delivered. %s", webhook.id, webhook.type, error)
        attempt = webhooks.Attempt(round(time.monotonic() - began, 3), status, error)
        await self._store.write(partial(webhooks.record, claimed=webhook, attempt=attempt, hopeless=hopeless))

    async def _post(self, http: aiohttp.ClientSession, webhook: WebhookRow) -> int:
        from standardwebhooks.webhooks import Webhook

        body = jsonio.dump_bytes(
            {"type": webhook.type, "timestamp": jsonio.timestamp(webhook.created_at), "data": webhook.data}
        )
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": f"taskhand/{__version__}",
            "webhook-id": webhook.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self._settings.webhook_secret or "").sign(
                webhook.id, now, body.decode()
            ),
        }
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            http.post(webhook.url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            return response.status


def _fault_of(status: int) -> str | None:
    if 300 <= status < 400:
        return f"The answer was a redirect ({status}), which is not followed. Use the final URL."
    return None if 200 <= status < 300 else f"The answer was {status}."
