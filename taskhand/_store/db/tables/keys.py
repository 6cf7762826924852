"""API keys."""

from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._store.db.tables.columns import Id, table


@dataclass(kw_only=True)
class KeyRow:
    """Never deleted, so a name on a job or in a token always means the same key."""

    name: Id
    hash: Id
    tenant: Id | None = None
    """Null for a key of the operator's."""
    scopes: list[str]
    agents: list[str] | None
    """Null for every agent."""
    created_by: str
    created_at: float
    revoked_at: float | None = None


KEY = table("api_key", KeyRow, "name", sa.Index("api_key_hash", "hash", unique=True))
