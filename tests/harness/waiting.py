"""Waiting for a fact instead of sleeping."""

import time

import httpx2

PATIENCE_SECONDS = 90


def eventually(check, timeout=PATIENCE_SECONDS, interval=0.05):
    """The first truthy result of `check()`. A failed assertion or connection in it counts as "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        cause = None
        try:
            if result := check():
                return result
        except (AssertionError, ConnectionError, httpx2.TransportError) as error:
            result = cause = error
        if time.monotonic() > deadline:
            raise AssertionError(f"not true after {timeout} s; the last result was {result!r}") from cause
        time.sleep(interval)
