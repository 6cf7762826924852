"""Delivering webhooks. Every worker does this, each row under a lease; there is no leader."""

import asyncio
import logging
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import aiohttp
from yarl import URL

from taskhand import __version__
from taskhand._core import jsonio, outbound, tenancy
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.db.tables.webhooks import WebhookRow
from taskhand._store.records import subscribers, webhooks
from taskhand._store.records.customers import webhook_urls
from taskhand.errors import ConflictError, InvalidInputError, UnavailableError
from taskhand_workers.base import tasks

TIMEOUT_SECONDS = 15
MAX_IN_FLIGHT = 200
"""An origin gets a place only while it holds fewer than are free, so silent ones leave room for the rest."""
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
        self._in_flight: Counter[str] = Counter()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Until cancelled. What is in flight then is sent again when its lease runs out."""
        if self._settings.webhook_secret is None:
            await self._woken.wait()
            log.warning("This worker leaves webhooks to others, since it has no TASKHAND_WEBHOOK_SECRET.")
            return
        async with (
            outbound.session(self._settings.allow_private_urls, connections=MAX_IN_FLIGHT) as self._direct,
            # A proxy is the operator's own, and its address is mostly a private one.
            outbound.session(allow_private=True, connections=MAX_IN_FLIGHT) as self._proxied,
        ):
            try:
                await tasks.repeat("Looking for webhooks", self._pass, retry_seconds=1, news=self._woken)
            finally:
                self._sending.cancel()

    async def _pass(self) -> float:
        held = self._in_flight.copy()
        if not (free := MAX_IN_FLIGHT - held.total()):
            return POLL_SECONDS
        at_their_share = [origin for origin, count in held.items() if count >= free]
        upcoming = await self._store.read(webhooks.upcoming, self._store.dialect, at_their_share, free)
        wanted = []
        for one in upcoming:
            if one.due_in_seconds <= 0 and held[one.origin] < MAX_IN_FLIGHT - held.total():
                held[one.origin] += 1
                wanted.append(one.id)
        if not wanted:
            return min([POLL_SECONDS, *(one.due_in_seconds for one in upcoming)])
        lease = TIMEOUT_SECONDS + self._settings.lease_seconds
        for webhook in await self._store.write(partial(webhooks.claim, wanted=wanted, lease_seconds=lease)):
            origin = webhooks.origin_of(webhook.url)
            self._in_flight[origin] += 1
            self._sending.start(self._deliver(webhook)).add_done_callback(partial(self._release, origin))
        await asyncio.sleep(_CLAIM_PAUSE_SECONDS)  # another worker may have the rest locked
        return 0

    def _release(self, origin: str, _task: object) -> None:
        self._in_flight -= Counter([origin])
        self.wake()  # there is room again, and perhaps a retry to be timed

    async def _deliver(self, webhook: WebhookRow) -> None:
        began = time.monotonic()
        status, hopeless = None, False
        try:
            status = await self._post(webhook)
            error, hopeless = _fault_of(status), status == _GONE
        except InvalidInputError as refusal:
            error, hopeless = refusal.message, True
        except TimeoutError:
            error = f"There was no answer within {TIMEOUT_SECONDS} seconds."
        except aiohttp.ClientHttpProxyError as failure:
            error = f"The proxy refused the connection ({failure.status})."
        except (aiohttp.ClientConnectorError, ConflictError, UnavailableError) as failure:
            error = str(failure)
        except Exception as failure:  # its text may quote the whole URL
            error = f"The request failed ({type(failure).__name__})."
        if error is not None:
            log.warning("The webhook %s (%s) was not delivered. %s", webhook.id, webhook.type, error)
        attempt = webhooks.Attempt(round(time.monotonic() - began, 3), status, error)
        await self._store.write(partial(webhooks.record, claimed=webhook, attempt=attempt, hopeless=hopeless))

    async def _post(self, webhook: WebhookRow) -> int:
        from standardwebhooks.webhooks import Webhook

        url = webhook_urls.require(self._settings, webhook.tenant, webhook.url)
        if webhook.subscriber_id is None:
            at = jsonio.timestamp(webhook.created_at)
            body, own = jsonio.dump_bytes({"type": webhook.type, "timestamp": at, "data": webhook.data}), {}
        else:
            body = jsonio.dump_bytes(webhook.data)
            own = await self._store.read(subscribers.headers, self._settings, webhook.subscriber_id, url)
        secret = await self._store.read(webhooks.signing_secret, self._settings, webhook.tenant)
        now = datetime.now(UTC)
        headers = own | {
            "content-type": "application/json",
            "user-agent": f"taskhand/{__version__}",
            "webhook-id": webhook.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret).sign(webhook.id, now, body.decode()),
            tenancy.HEADER: webhook.tenant,
        }
        async with asyncio.timeout(TIMEOUT_SECONDS):
            proxy = await self._proxy_for(url)
            http = self._direct if proxy is None else self._proxied
            async with http.post(
                url, data=body, headers=headers, proxy=proxy, allow_redirects=False
            ) as response:
                return response.status

    async def _proxy_for(self, address: str) -> URL | None:
        url = URL(address)
        proxy = outbound.proxy_for(url)
        if proxy is None or self._settings.allow_private_urls:
            return proxy
        # The proxy looks the name up again. Only TLS then shows that it found the host that we judged.
        if url.scheme != "https":
            return None
        outbound.check_url(address, allow_private=False)
        try:
            await outbound.resolve_public(aiohttp.ThreadedResolver(), url.raw_host or "")
        except OSError:
            raise UnavailableError(
                f"The worker cannot look up {url.host}, and so cannot tell that it is public. To leave that "
                "to the proxy, set TASKHAND_ALLOW_PRIVATE_URLS=1."
            ) from None
        return proxy


def _fault_of(status: int) -> str | None:
    if 300 <= status < 400:
        return f"The answer was a redirect ({status}), which is not followed. Use the final URL."
    return None if 200 <= status < 300 else f"The answer was {status}."
