"""Conversation tokens: signed, short-lived grants for a browser. Nothing of them is stored."""

import base64
import hmac
import time

from pydantic import BaseModel

from taskhand._core.settings import Settings
from taskhand.errors import UnauthorizedError

PREFIX = "tht_"


class Grant(BaseModel):
    conversation_id: str
    agent: str
    actions: list[str]
    memory_scope: str | None
    key_name: str | None
    expires_at: float


def mint(settings: Settings, grant: Grant) -> str:
    payload = _encode(grant.model_dump_json().encode())
    return f"{PREFIX}{payload}.{_signature(settings, payload)}"


def verify(settings: Settings, token: str) -> Grant:
    payload, _, signature = token.removeprefix(PREFIX).partition(".")
    refusal = UnauthorizedError("The token is not valid.", code="invalid_token")
    if not hmac.compare_digest(signature.encode(), _signature(settings, payload).encode()):
        raise refusal
    try:
        grant = Grant.model_validate_json(base64.urlsafe_b64decode(payload + "=="))
    except ValueError:
        raise refusal from None
    if grant.expires_at < time.time():
        raise UnauthorizedError(
            "The token has expired. Ask your backend for a new one.", code="token_expired"
        )
    return grant


def _signature(settings: Settings, payload: str) -> str:
    secret = f"conversation token:{settings.admin_key or ''}"
    return _encode(hmac.digest(secret.encode(), payload.encode(), "sha256"))


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
