"""Conversation tokens: signed, short-lived grants for a browser. Nothing of them is stored."""

import base64
import hmac
import time

from cryptography.fernet import Fernet
from pydantic import BaseModel

from taskhand._core import jsonio, tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.settings import Settings
from taskhand._core.spec import name_in
from taskhand.errors import ForbiddenError, TooLargeError, UnauthorizedError

PREFIX = "tht_"
MAX_METADATA_BYTES = 2000


class Grant(BaseModel):
    conversation_id: str
    agent: str
    actions: list[str]
    memory_scope: str | None
    key_name: str | None
    expires_at: float
    tenant: str = tenancy.DEFAULT
    tenant_created_at: float | None = None
    """So that it does not hold in a later tenant of the same name."""
    user: str | None = None
    sealed_metadata: str | None = None
    """Encrypted, since the holder can read the rest."""

    def agent_for(self, named: str | None) -> str:
        """Its own, with any version that it pins, which the holder need not know."""
        if named not in (None, self.agent, name_in(self.agent)):
            raise ForbiddenError(f'This token is for the agent "{self.agent}".')
        return self.agent


def seal(settings: Settings, metadata: JsonObject) -> str | None:
    data = jsonio.dump_bytes(metadata)
    if len(data) > MAX_METADATA_BYTES:
        raise TooLargeError(f"A token's metadata is at most {MAX_METADATA_BYTES:,} bytes, to fit in a URL.")
    return _cipher(settings).encrypt(data).decode() if metadata else None


def metadata_of(settings: Settings, grant: Grant) -> JsonObject:
    if grant.sealed_metadata is None:
        return {}
    return dict(jsonio.loads_exactly(_cipher(settings).decrypt(grant.sealed_metadata)))


def _cipher(settings: Settings) -> Fernet:
    key = hmac.digest((settings.admin_key or "").encode(), b"conversation token metadata", "sha256")
    return Fernet(base64.urlsafe_b64encode(key))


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
