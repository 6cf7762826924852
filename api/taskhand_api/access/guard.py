"""Checks that come before any route."""

from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from taskhand._core.outbound import is_loopback
from taskhand._core.settings import Settings
from taskhand.errors import BadRequestError, ForbiddenError, TaskhandError
from taskhand_api.http.problems import problem


class Guard:
    """Without a key, all that protects the API is that it is local, so no web page may drive it."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (self._app if refusal is None else problem(refusal))(scope, receive, send)

    def _refusal(self, scope: Scope) -> TaskhandError | None:
        if "\x00" in scope["path"] or b"%00" in scope["query_string"]:
            return BadRequestError("The address holds a NUL character.")
        if self._settings.admin_key:
            return None
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not _is_local(host):
            return ForbiddenError(
                "Without a key, the API answers only to localhost. Set TASKHAND_ADMIN_KEY.",
                code="foreign_host",
            )
        if origin not in (None, f"http://{host}", *self._settings.cors_origins):
            return ForbiddenError(
                "Without a key, the API refuses other sites. Name this one in TASKHAND_CORS_ORIGINS.",
                code="foreign_origin",
            )
        return None


@lru_cache(maxsize=16)
def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        return False
