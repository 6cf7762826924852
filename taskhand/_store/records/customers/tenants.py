"""Tenants and their terms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.tenants import Tenant
from taskhand._store.db import paging
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.columns import first_record, one_record
from taskhand._store.db.tables.tenants import SECRET, TENANT, TenantRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import counters, webhooks
from taskhand._store.records.customers import monthly
from taskhand._store.records.documents import document
from taskhand.errors import ConflictError

_BY_NAME = sa.select(TENANT).where(TENANT.c.name == sa.bindparam("name"))


def find(connection: sa.Connection, name: str) -> TenantRow | None:
    return first_record(TenantRow, connection.execute(_BY_NAME, {"name": name}))


def get(connection: sa.Connection, name: str) -> TenantRow:
    return one_record(TenantRow, connection.execute(_BY_NAME, {"name": name}), "tenant", name)


def page(connection: sa.Connection, *, after: str | None, limit: int) -> paging.Page[TenantRow]:
    """By name."""
    query = sa.select(TENANT).where(TENANT.c.name > (after or "")).order_by(TENANT.c.name)
    return paging.read(connection, TenantRow, query, limit)


def erased_among(connection: sa.Connection, names: Collection[str]) -> list[str]:
    active = sa.select(TENANT.c.name).where(TENANT.c.name.in_(names), TENANT.c.erasing_at.is_(None))
    return list(set(names).difference(connection.scalars(active)))


def lock(tx: Transaction, name: str) -> TenantRow | None:
    """Nobody else can make, change or erase a tenant until the commit."""
    tx.flush()
    tx.lock_shared()
    return find(tx.connection, name)


def put(tx: Transaction, name: str, terms: Mapping[str, Any]) -> tuple[TenantRow, bool]:
    """The tenant, and whether it is new. What `terms` leaves out stays as it is."""
    if (old := lock(tx, name)) is None:
        _require_distinct(tx, name)
        counters.set_aside(tx, name)
    elif old.erasing_at is not None:
        raise ConflictError(f'The tenant "{name}" is being erased. Wait for that.', code="tenant_erasing")
    tenant = replace(old or TenantRow(name=name, created_at=tx.now), **terms)
    if tenant.monthly_budget_usd != (old and old.monthly_budget_usd):
        tenant.budget_set_at = tx.now
    tx.upsert(TENANT, dict(vars(tenant)))
    return tenant, old is None


def _require_distinct(tx: Transaction, name: str) -> None:
    """Some file systems would give the two one folder."""
    alike = sa.select(TENANT.c.name).where(sa.func.lower(TENANT.c.name) == name.lower())
    if other := tx.execute(alike).scalar():
        message = f'"{name}" differs from the tenant "{other}" only by case. Choose another name.'
        raise ConflictError(message, code="tenant_exists")


def documents(connection: sa.Connection, dialect: Dialect, found: Sequence[TenantRow]) -> list[JsonObject]:
    month = monthly.month_of(dialect.now(connection))
    wanted = counters.UsageFilter(since=month, tenants=[tenant.name for tenant in found])
    spent = {row["tenant"]: row["cost_usd"] for row in counters.usage(connection, ["tenant"], wanted)}
    names: dict[str, list[str]] = {tenant.name: [] for tenant in found}
    stored = (
        sa.select(SECRET.c.tenant, SECRET.c.name).where(SECRET.c.tenant.in_(names)).order_by(SECRET.c.name)
    )
    for secret in connection.execute(stored):
        names[secret.tenant].append(secret.name)
    return [
        document(
            Tenant,
            tenant,
            status="active" if tenant.erasing_at is None else "erasing",
            webhook_url=tenant.webhook_url and webhooks.origin(tenant.webhook_url),
            secrets=names[tenant.name],
            spent_usd=spent.get(tenant.name, 0.0),
        )
        for tenant in found
    ]
