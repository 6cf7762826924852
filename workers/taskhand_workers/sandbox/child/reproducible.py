"""Chance and time that come out the same when a job's blocks are replayed."""

import ctypes
import datetime
import gc
import os
import random
import sys
import time
from collections.abc import Callable
from typing import Any


def seed_chance(seed: int) -> None:
    """Seed `random`, and the system entropy from which uuid, secrets and numpy draw."""
    entropy = random.Random(f"entropy {seed}")
    seed_generator = random.Random.seed

    def seed_from_entropy(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(self, entropy.getrandbits(128) if a is None else a, version)

    random.seed(seed)
    random.Random.seed = seed_from_entropy  # type: ignore[method-assign]
    vars(random).update(_urandom=entropy.randbytes, seed=vars(random)["_inst"].seed)
    vars(os).update(urandom=entropy.randbytes)
    sys.modules["_uuid"] = None  # type: ignore[assignment]  # It would read the real clock.


class Clock:
    """Stands in for the system's clocks. It moves when set, by each sleep, and a tick at each reading."""

    # With a clock that stood still, waiting for it would never end and a rate would divide by zero.
    _TICK_NS = 10_000

    def __init__(self) -> None:
        self._now_ns = 0
        self._sleep = time.sleep

    def advance_to(self, epoch_seconds: float) -> None:
        self._now_ns = max(self._now_ns, round(epoch_seconds * 1e6) * 1000)

    def nanoseconds(self) -> int:
        self._now_ns += self._TICK_NS
        return self._now_ns

    def seconds(self) -> float:
        return self.nanoseconds() / 1e9

    def sleep(self, seconds: float) -> None:
        self._sleep(seconds)
        self._now_ns += round(seconds * 1e9)

    def install(self) -> None:
        for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time"):
            vars(time).update({name: self.seconds, f"{name}_ns": self.nanoseconds})
        localtime, strftime, asctime = time.localtime, time.strftime, time.asctime
        vars(time).update(
            {name: self._now_by_default(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
            sleep=self.sleep,
            clock_gettime=lambda _: self.seconds(),
            clock_gettime_ns=lambda _: self.nanoseconds(),
            strftime=lambda format, at=None: strftime(format, at or localtime(self.seconds())),
            asctime=lambda at=None: asctime(at or localtime(self.seconds())),
        )

        def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
            return cls.fromtimestamp(self.seconds(), tz)

        _replace(datetime.datetime, "now", now)
        _replace(datetime.datetime, "utcnow", lambda cls: now(cls, datetime.UTC).replace(tzinfo=None))
        _replace(datetime.date, "today", lambda cls: cls.fromtimestamp(self.seconds()))

    def _now_by_default(self, convert: Callable[[float], Any]) -> Callable[..., Any]:
        return lambda seconds=None: convert(self.seconds() if seconds is None else seconds)


def _replace(builtin: type, name: str, method: Callable[..., Any]) -> None:
    # In the type itself: with a subclass in its place, pandas' dates would fail `isinstance`.
    gc.get_referents(vars(builtin))[0][name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(builtin))
