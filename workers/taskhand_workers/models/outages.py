"""What to do while a model server is down: how long to wait, and when to use its fallback."""

import random
import time
from collections.abc import Sequence

from taskhand_workers.models.exchange import Endpoint, ModelError

FIRST_BACK_OFF_SECONDS = 0.5
LONGEST_BACK_OFF_SECONDS = 60
DOWN_SECONDS = 15
"""How long this worker prefers the fallback after a failure."""


def back_off_seconds(failures: int, retry_after_seconds: float | None) -> float:
    """With jitter, so that the jobs that failed together do not return together."""
    if retry_after_seconds:
        return retry_after_seconds * random.uniform(1, 1.1)
    ceiling = min(FIRST_BACK_OFF_SECONDS * 2.0 ** min(failures, 16), LONGEST_BACK_OFF_SECONDS)
    return ceiling * random.uniform(0.5, 1)


class Outages:
    def __init__(self) -> None:
        self._down_until: dict[tuple[str | None, ...], float] = {}

    def report(self, endpoint: Endpoint, error: ModelError) -> None:
        seconds = DOWN_SECONDS
        if error.code == "rate_limited":
            seconds = int(min(error.retry_after_seconds or 1, DOWN_SECONDS)) + 1
        self._down_until[_identity(endpoint)] = time.monotonic() + seconds

    def any_up(self, endpoints: Sequence[Endpoint]) -> bool:
        return any(self._until(endpoint) <= time.monotonic() for endpoint in endpoints)

    def choose(self, endpoints: Sequence[Endpoint]) -> Endpoint:
        """The first that is up; with all down, the one that failed longest ago."""
        now = time.monotonic()
        return min(endpoints, key=lambda endpoint: max(self._until(endpoint), now))

    def _until(self, endpoint: Endpoint) -> float:
        return self._down_until.get(_identity(endpoint), 0.0)


def _identity(endpoint: Endpoint) -> tuple[str | None, ...]:
    return endpoint.base_url, endpoint.model_name, endpoint.key_owner
