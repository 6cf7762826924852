"""API keys."""

from typing import Any

import sqlalchemy as sa

from taskhand._store.db.tables.columns import Record, document, identifier, real, table_of, text


class KeyRow(Record, table=True):
    """Never deleted, so a name on a job or in a token always means the same key."""

    __tablename__ = "api_key"
    __table_args__ = (sa.Index("api_key_hash", "hash", unique=True),)

    name: str = identifier(primary_key=True)
    hash: str = identifier()
    scopes: Any = document()
    agents: Any = document()
    """Null for every agent."""
    created_by: str = text()
    created_at: float = real()
    revoked_at: float | None = real(None)


KEY = table_of(KeyRow)
