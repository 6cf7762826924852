"""Tenants' secrets. Each is encrypted together with its tenant and its name, so it opens in no other row."""

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from taskhand._core import jsonio
from taskhand._core.settings import Settings
from taskhand._store.db.tables.columns import records, unknown
from taskhand._store.db.tables.tenants import SECRET, TENANT, SecretRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.customers import tenants
from taskhand.errors import ConflictError

MAX_SECRETS = 100
"""Of each tenant."""


def cipher(settings: Settings) -> MultiFernet:
    if settings.secrets_key is None:
        message = "Secrets are encrypted, so they need TASKHAND_SECRETS_KEY on the API and the workers."
        raise ConflictError(message, code="secrets_key_missing")
    return MultiFernet([Fernet(key.strip()) for key in settings.secrets_key.split(",")])


def seal(settings: Settings, tenant: str, name: str, value: str) -> SecretRow:
    token = cipher(settings).encrypt(jsonio.dump_bytes([tenant, name, value]))
    return SecretRow(tenant=tenant, name=name, sealed=token.decode())


def unseal(settings: Settings, secret: SecretRow) -> str | None:
    try:
        tenant, name, value = jsonio.loads_exactly(cipher(settings).decrypt(secret.sealed))
    except (InvalidToken, ConflictError):
        return None
    return str(value) if (tenant, name) == (secret.tenant, secret.name) else None


def read(connection: sa.Connection, settings: Settings, tenant: str) -> dict[str, str | None]:
    """By name; `None` for one that these keys do not open."""
    stored = records(SecretRow, connection.execute(sa.select(SECRET).filter_by(tenant=tenant)))
    return {secret.name: unseal(settings, secret) for secret in stored}


def put(tx: Transaction, secret: SecretRow) -> None:
    _note_change(tx, secret.tenant)
    others = sa.select(sa.func.count()).where(SECRET.c.tenant == secret.tenant, SECRET.c.name != secret.name)
    if tx.execute(others).scalar_one() >= MAX_SECRETS:
        raise ConflictError(f"A tenant may have {MAX_SECRETS} secrets. Delete one.", code="too_many_secrets")
    tx.upsert(SECRET, dict(vars(secret)))


def delete(tx: Transaction, tenant: str, name: str) -> None:
    _note_change(tx, tenant)
    if not tx.execute(SECRET.delete().filter_by(tenant=tenant, name=name)).rowcount:
        raise unknown("secret", name)


def holders(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(SECRET.c.tenant).distinct()))


def reseal(tx: Transaction, settings: Settings, tenant: str) -> dict[str, bool]:
    """Encrypt its secrets with the first key. Gives, by name, whether some key opened it."""
    if (found := tenants.lock(tx, tenant)) is None or found.erasing_at is not None:
        return {}
    _note_change(tx, tenant)
    values = read(tx.connection, settings, tenant)
    for name, value in values.items():
        if value is not None:
            tx.update(SECRET, dict(vars(seal(settings, tenant, name, value))))
    return {name: value is not None for name, value in values.items()}


def _note_change(tx: Transaction, name: str) -> None:
    if (tenant := tenants.lock(tx, name)) is None or tenant.erasing_at is not None:
        raise unknown("tenant", name)
    tx.update(TENANT, {"name": name, "secrets_set_at": tx.now})
