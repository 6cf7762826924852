"""Tenants' shares of the slots."""

from typing import NamedTuple


class Share(NamedTuple):
    weight: float = 1
    max_running: int | None = None
