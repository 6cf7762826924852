"""API keys, of which only a hash is stored."""

import hashlib
import re
import secrets
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from taskhand._store.db import paging
from taskhand._store.db.tables.columns import first_record
from taskhand._store.db.tables.keys import KEY, KeyRow
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.db.transaction import Transaction
from taskhand.errors import ConflictError, NotFoundError

FORM = re.compile(r"thk_[0-9a-f]{48}")
ADMIN_NAME = "admin"
_RESERVED_NAMES = (ADMIN_NAME, "anonymous", "local")
"""These stand on jobs and approvals for callers that have no stored key."""
_MARK = sa.select(
    sa.select(sa.func.count(KEY.c.revoked_at)).scalar_subquery(),
    sa.func.count(),
    sa.func.max(TENANT.c.created_at),
).where(TENANT.c.erasing_at.is_(None))


class Mark(NamedTuple):
    """It changes whenever a key is revoked, or a tenant erased that is no newer than its newest."""

    revoked_keys: int = -1
    tenants: int = 0
    newest_tenant_at: float = 0.0


def new_secret() -> str:
    return f"thk_{secrets.token_hex(24)}"


def hash_of(secret: str) -> str:
    # A slow hash would add nothing: 192 random bits cannot be guessed.
    return hashlib.sha256(secret.encode()).hexdigest()


def create(tx: Transaction, key: KeyRow) -> KeyRow:
    insert = tx.dialect.insert(KEY).values(vars(key)).on_conflict_do_nothing().returning(KEY.c.name)
    if key.name in _RESERVED_NAMES or tx.execute(insert).first() is None:
        message = f'The name "{key.name}" is taken, and stays so after a revocation. Choose another.'
        raise ConflictError(message, code="key_exists")
    return key


def revoke(tx: Transaction, name: str) -> KeyRow:
    once = KEY.update().values(revoked_at=sa.func.coalesce(KEY.c.revoked_at, tx.now))
    row = first_record(KeyRow, tx.execute(once.where(KEY.c.name == name).returning(KEY)))
    if row is None:
        hint = " To replace the admin key, change TASKHAND_ADMIN_KEY." if name == ADMIN_NAME else ""
        raise NotFoundError(f'There is no key "{name}".{hint}', code="unknown_key")
    return row


def find(connection: sa.Connection, column: str, value: str) -> KeyRow | None:
    return first_record(KeyRow, connection.execute(sa.select(KEY).where(KEY.c[column] == value)))


def mark_of_rights(connection: sa.Connection) -> Mark:
    return Mark(*connection.execute(_MARK).one())


def revoked_among(connection: sa.Connection, names: Collection[str]) -> list[str]:
    revoked = sa.select(KEY.c.name).where(KEY.c.name.in_(names), KEY.c.revoked_at.is_not(None))
    return list(connection.scalars(revoked))


def page(connection: sa.Connection, *, after: str | None, limit: int) -> paging.Page[KeyRow]:
    """By name."""
    query = sa.select(KEY).where(KEY.c.name > (after or "")).order_by(KEY.c.name)
    return paging.read(connection, KeyRow, query, limit)
