"""Refusing a tenant's new work at its monthly budget, at no cost to a tenant that has none."""

import contextlib
import time

from taskhand._core.spec import AgentSpec
from taskhand._store.db.database import Store
from taskhand._store.records import budgets
from taskhand._store.records.customers import monthly
from taskhand.errors import UnavailableError

_FRESH_SECONDS = 1.0


class Caps:
    """A job that slips past a new budget here is still held to it, at its first model call."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._capped: frozenset[str] = frozenset()
        self._read_at = float("-inf")

    def note(self, tenant: str) -> None:
        """This process may just have given it a budget."""
        self._capped |= {tenant}
        self._read_at = float("-inf")

    async def require_money(self, tenant: str, spec: AgentSpec | None = None) -> None:
        store = self._store
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._read_at = time.monotonic()
            with contextlib.suppress(UnavailableError):  # the write will say so
                self._capped = await store.read(monthly.capped)
        if tenant in self._capped and await store.read(monthly.require_money, store.dialect, tenant) and spec:
            budgets.require_price(spec)
