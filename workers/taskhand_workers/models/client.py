"""One attempt at a model call. Retrying, falling back and recording are the caller's."""

import re
from collections.abc import Callable

import aiohttp

from taskhand._core.jsonio import dump_bytes
from taskhand_workers.models import failures, pricing
from taskhand_workers.models.endpoints import setting, url_setting
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest, Reply
from taskhand_workers.models.reading import Reading, refusal
from taskhand_workers.models.transport import Transport
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.prepared import prepare
from taskhand_workers.models.wires.table import WIRES, WireChoice
from taskhand_workers.models.wires.wire import Wire

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_NOT_TLS = re.compile("wrong.version.number|record.layer.failure", re.I)


class ModelClient:
    """Holds the connections to every model server. Use it on one event loop."""

    def __init__(self) -> None:
        self._transport = Transport()
        self._choice = WireChoice()
        self._wires: dict[str, Wire] = {}
        """By `PreparedRequest.origin`."""

    async def call(self, endpoint: Endpoint, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """Ask once. Raises `ModelError`; cancelling closes the connection.

        The pieces given to `on_text` add up to the reply's content, with two exceptions that show only at
        the end: reasoning with no opening tag, the first time that a model sends it, and nulls dropped from
        the answer to a strict schema.
        """
        await pricing.load_prices(endpoint)
        api = self._choice.api(endpoint, request)
        prepared = prepare(endpoint, request, api)
        wire = self._wires.get(prepared.origin) or self._wires.setdefault(prepared.origin, WIRES[api]())
        await wire.load(request)
        body = wire.build(endpoint, request, prepared)
        partial = PartialReply(endpoint, request, prepared, on_text, starts_thinking=wire.thinks_untagged)
        try:
            await self._exchange(endpoint, wire, dump_bytes(body), partial)
            if partial.finish_reason:
                wire.states_endings = True
            reply = partial.finish(states_endings=wire.states_endings)
        except ModelError as error:
            if partial.began or partial.reported:
                error.usage, error.is_lost = partial.usage(), not partial.reported
            elif self._choice.adapt(endpoint, request, api, error) or (
                wire.adapt(body, error) and wire.build(endpoint, request, prepared) != body
            ):
                error.remedy = "resend"
            raise
        if partial.thinks_untagged is not None:
            wire.thinks_untagged = partial.thinks_untagged
        return reply

    async def close(self) -> None:
        await self._transport.close()

    async def _exchange(self, endpoint: Endpoint, wire: Wire, body: bytes, partial: PartialReply) -> None:
        # Causes are dropped throughout: a logged traceback would show the server's words unscrubbed.
        try:
            response = await self._transport.post(endpoint, wire, body)
            if response.status >= 300:
                async with response:
                    raise await refusal(endpoint, wire, response)
        except (*_NETWORK_ERRORS, ValueError) as error:  # the last for a URL or a header that HTTP forbids
            failure = _unreachable(endpoint, error)
            failure.is_lost = not isinstance(error, (*_NOT_CONNECTED, ValueError))
            raise failure from None
        try:
            async with response:
                await Reading(wire, response, partial).run()
        except _NETWORK_ERRORS as error:
            if partial.finish_reason is None:  # otherwise only the usage is lost, and the reply is paid for
                partial.began = True
                raise _unreachable(endpoint, error) from None


def _unreachable(endpoint: Endpoint, error: BaseException) -> ModelError:
    if isinstance(error, aiohttp.SocketTimeoutError):
        advice = f"If it is only slow, raise {setting(endpoint, 'timeout_seconds')}."
        return failures.unavailable(endpoint, f"was silent for {endpoint.spec.timeout_seconds:g} s. {advice}")
    said = failures.quote(endpoint, str(error) or type(error).__name__)
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        advice = (
            "If your own authority signed it, set SSL_CERT_FILE to a file with that authority's certificate."
        )
        what = f"has a certificate that is not trusted: {said} Check {url_setting(endpoint)}. {advice}"
        return failures.failure(endpoint, "model_untrusted", what)
    if isinstance(error, aiohttp.ClientConnectorSSLError) and _NOT_TLS.search(said):
        what = f"does not speak TLS: {said} Try http:// in {url_setting(endpoint)}."
        return failures.failure(endpoint, "model_not_configured", what)
    if isinstance(error, aiohttp.ClientHttpProxyError) and error.status in (401, 403, 407):
        what = f"is behind a proxy that refuses the call: {said} Check HTTPS_PROXY and NO_PROXY."
        return failures.failure(endpoint, "model_auth", what)
    if isinstance(error, ValueError) and not isinstance(error, OSError):
        what = f"cannot be sent this request: {said} Check {setting(endpoint, 'base_url and extra_headers')}."
        return failures.failure(endpoint, "model_not_configured", what)
    if isinstance(error, _NOT_CONNECTED):
        return failures.unavailable(endpoint, f"cannot be reached: {said} Check {url_setting(endpoint)}.")
    return failures.unavailable(endpoint, f"broke off the connection: {said}")
