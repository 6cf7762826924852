"""The user and password that Flower asks for."""

import secrets

from taskhand.errors import ConfigError
from taskhand.settings import Settings


def flower_login(settings: Settings) -> str:
    """`user:password`: the configured one, or else a fresh one."""
    if not settings.flower_auth:
        return f"admin:{secrets.token_hex(8)}"
    user, _, password = settings.flower_auth.partition(":")
    if not user or not password:
        raise ConfigError("TASKHAND_FLOWER_AUTH must look like user:password.")
    return settings.flower_auth
