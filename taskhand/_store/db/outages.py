"""What is said of a database that is out of reach."""

import logging
import time
from functools import lru_cache

from taskhand.errors import UnavailableError

LOG_EVERY_SECONDS = 30

log = logging.getLogger(__name__)


def reason(error: BaseException) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def unavailable(why: str) -> UnavailableError:
    return UnavailableError(
        f"The database cannot be reached ({why}). Check that it is up, and TASKHAND_DATABASE_URL.",
        code="database_unavailable",
    )


def reported(error: BaseException) -> UnavailableError:
    """For any caller. The driver's words have the server's address, so only the log gets them."""
    _log_once(reason(error), time.monotonic() // LOG_EVERY_SECONDS)
    return unavailable("the log says why")


@lru_cache(maxsize=16)
def _log_once(why: str, period: float) -> None:
    log.warning("%s", unavailable(why))
