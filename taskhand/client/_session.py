"""Requests to the API: when one is tried again, and which error a failure becomes."""

import random
import re
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from taskhand import __version__, errors
from taskhand._core import outbound, tenancy, values
from taskhand._core.jsonio import JsonObject, loads
from taskhand.client._wire import Wire
from taskhand.errors import ConfigError, InvalidInputError, TaskhandError, UnavailableError

Model = TypeVar("Model", bound=BaseModel)

CONNECT_SECONDS = 5
SILENCE_SECONDS = 90  # longer than the longest `wait`, and than the gap between a stream's heartbeats
FIRST_PAUSE_SECONDS = 0.1
MAX_PAUSE_SECONDS = 2
MAX_PAGE = 1000

_REFUSED = (429, 503)  # the server did nothing, so any request may be sent again
_LOST = (502, 504)  # a proxy lost the server, which may have acted
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_ERRORS = {
    error.status: error
    for error in (
        errors.BadRequestError,
        errors.UnauthorizedError,
        errors.PaymentRequiredError,
        errors.ForbiddenError,
        errors.NotFoundError,
        errors.ConflictError,
        errors.TooLargeError,
        errors.InvalidInputError,
        errors.OverloadedError,
        errors.UnavailableError,
    )
} | dict.fromkeys(_LOST, UnavailableError)


def route(*segments: str) -> str:
    """A path under /v1 in which each segment stays one segment, whatever it holds."""
    for segment in segments:
        if not segment or "/" in segment:
            raise InvalidInputError(f"{segment!r} is not an id or a name: it is empty or holds a slash")
    # Dots too, or the HTTP library would resolve an id of "..".
    return "/v1/" + "/".join(quote(part, safe="", errors="replace").replace(".", "%2E") for part in segments)


def given(**fields: Any) -> JsonObject:
    """The fields that are not `None`, so that the server's defaults hold for the rest."""
    return {name: value for name, value in fields.items() if value is not None}


class Backoff:
    """Pauses between tries, for at most `seconds` from the first failure."""

    def __init__(self, wire: Wire, seconds: float) -> None:
        self._wire = wire
        self._seconds = seconds
        self._deadline: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    async def pause(self, at_least: float = 0) -> bool:
        """False, at once, if there is no time for another try."""
        now = time.monotonic()
        self._deadline = self._deadline or now + self._seconds
        pause = max(at_least, self._pause * random.uniform(0.5, 1))
        if now + pause > self._deadline:
            return False
        self._pause = min(self._pause * 2, MAX_PAUSE_SECONDS)
        await self._wire.sleep(pause)
        return True


class Session:
    def __init__(
        self,
        wire: Callable[..., Wire],
        url: str,
        api_key: str | None,
        retry_seconds: float,
        reconnect_seconds: float,
        tenant: str | None = None,
    ) -> None:
        address = _parse_url(url)
        headers = {"User-Agent": f"taskhand/{__version__}"}
        if key := (api_key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise ConfigError("the API key (TASKHAND_API_KEY) holds characters that no key has")
            headers["Authorization"] = f"Bearer {key}"
        if tenant is not None:  # an empty name must not pass for none, which sees every tenant
            if not re.fullmatch(r"[!-~]+", tenant):
                raise InvalidInputError(f"{tenant!r} is not the name of a tenant")
            headers[tenancy.HEADER] = tenant
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.wire = wire(
            base_url=address,
            headers=headers,
            mounts=outbound.httpx_mounts(address.host),
            # Every wait and stream holds a connection. Idle ones are dropped before the server drops them.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
        )
        self.retry_seconds = retry_seconds
        self.reconnect_seconds = reconnect_seconds
        self._reached = False

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        content: bytes | Path | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        patient: bool = False,
        stream: bool = False,
        silence_seconds: float = SILENCE_SECONDS,
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response. `patient` is for calls that follow a job, and outlast a restart."""
        headers = httpx2.Headers(headers)
        if json is not None:
            content = _encode(json)
            headers.setdefault("Content-Type", "application/json")
        query = to_jsonable_python(given(**params or {}))
        options: dict[str, Any] = {"params": query or None, "headers": headers}
        options["timeout"] = httpx2.Timeout(silence_seconds, connect=CONNECT_SECONDS)
        repeatable = repeatable or method in ("GET", "PUT", "DELETE") or "Idempotency-Key" in headers
        backoff = Backoff(self.wire, self.reconnect_seconds if patient else self.retry_seconds)
        while True:
            try:
                response = await self.wire.send(method, path, content, **options)
                if not (stream and response.is_success):
                    await self.wire.read(response)
            except httpx2.TransportError as error:
                sent = not isinstance(error, _NEVER_SENT)
                self._reached |= sent
                # A server that has never answered is more likely a wrong address than a restart.
                if not (self._reached and (repeatable or not sent) and await backoff.pause()):
                    raise self.unavailable(error) from error
                continue
            self._reached = True
            if response.is_success:
                break
            again = response.status_code in _REFUSED or (repeatable and response.status_code in _LOST)
            if not (again and await backoff.pause(_retry_after(response))):
                raise self._error(response)
        try:
            yield response
        finally:
            await self.wire.release(response)

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """The JSON of a successful response."""
        async with self.open(method, path, **options) as response:
            try:
                return loads(response.content) if response.content else None
            except ValueError:
                raise self._error(response) from None

    async def fetch(self, shape: type[Model], method: str, path: str, **options: Any) -> Model:
        return shape.model_validate(await self.call(method, path, **options))

    async def create(self, shape: type[Model], path: str, key: str | None, **options: Any) -> Model:
        """A POST under an idempotency key, which takes effect once however often it is sent."""
        key = key or str(uuid.uuid4())
        if not (key.isascii() and key.isprintable() and key == key.strip()):
            raise InvalidInputError("an idempotency key must be printable ASCII, with no space at either end")
        options["headers"] = options.get("headers", {}) | {"Idempotency-Key": key}
        try:
            return await self.fetch(shape, "POST", path, **options)
        except UnavailableError as error:
            error.details["idempotency_key"] = key  # it may have taken effect; this key finds it
            raise

    async def items(
        self, shape: type[Model], path: str, limit: int | None = None, **params: Any
    ) -> AsyncGenerator[Model]:
        """The items of a list, page after page."""
        cursor = None
        while limit is None or limit > 0:
            size = min(limit or MAX_PAGE, MAX_PAGE)
            page = await self.call("GET", path, params={**params, "limit": size, "cursor": cursor})
            for item in page["data"][:limit]:
                yield shape.model_validate(item)
            if not (cursor := page.get("next_cursor")):
                return
            if limit is not None:
                limit -= len(page["data"])

    async def all(self, shape: type[Model], path: str, **params: Any) -> list[Model]:
        return [item async for item in self.items(shape, path, **params)]

    async def download(
        self, path: str, params: Mapping[str, Any] | None, silence_seconds: float = SILENCE_SECONDS
    ) -> AsyncGenerator[bytes]:
        try:
            async with self.open(
                "GET", path, params=params, stream=True, silence_seconds=silence_seconds
            ) as response:
                async for chunk in self.wire.chunks(response):
                    yield chunk
        except httpx2.TransportError as error:
            raise self.unavailable(error) from error

    def unavailable(self, error: Exception) -> UnavailableError:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if isinstance(error, _NEVER_SENT):
            return UnavailableError(
                f"cannot reach taskhand at {self.url} ({reason}). "
                "Start it with `taskhand up`, or set TASKHAND_URL."
            )
        return UnavailableError(f"lost the connection to taskhand at {self.url} ({reason})")

    def _error(self, response: httpx2.Response) -> TaskhandError:
        kind = _ERRORS.get(response.status_code, TaskhandError)
        try:
            problem = loads(response.content)
            error = kind(str(problem["detail"]), code=problem["code"])
            error.details = {
                name: value
                for name, value in problem.items()
                if name not in ("type", "title", "status", "detail", "code")
            }
        except (ValueError, KeyError, TypeError):
            answer = f"{response.status_code} {response.reason_phrase}".strip()
            error = kind(f"{self.url} answered {answer}, and not as taskhand does. Check TASKHAND_URL.")
        if response.status_code == 404 and error.code == "not_found" and self.url.endswith("/v1"):
            error.message = (
                f"nothing was found under {self.url}. The client adds /v1 itself: "
                f"set the API's address (TASKHAND_URL) to {self.url.removesuffix('/v1')}"
            )
            error.args = (error.message,)
        error.status = response.status_code
        return error


class Resource:
    def __init__(self, session: Session) -> None:
        self._session = session


def _parse_url(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        address = httpx2.URL(url.strip())
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 65536:
            return address
    raise ConfigError("the API's address (TASKHAND_URL) must look like http://127.0.0.1:8000")


def _encode(value: Any) -> bytes:
    try:
        if isinstance(value, BaseModel):
            value = values.store(Any, value)
        elif isinstance(value, dict):  # under the keys that the agent's class reads
            value = value | {
                name: values.store(Any, value[name]) for name in value.keys() & {"input", "answer"}
            }
        return to_json(value, by_alias=True)
    except ValueError as error:
        raise InvalidInputError(f"the request cannot be sent as JSON: {error}") from error


def _retry_after(response: httpx2.Response) -> float:
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
