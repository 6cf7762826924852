"""Fair order among tenants. Each has a clock, which a turn pushes on by its cost over the tenant's weight."""

import heapq
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import TypeVar

T = TypeVar("T")


def in_turns(lines: Iterable[tuple[float, Iterable[tuple[T, float]]]]) -> Iterator[tuple[float, T]]:
    """Given each line's clock and its items with their steps: every item with its time, earliest first."""
    return heapq.merge(*(_timed(clock, items) for clock, items in lines), key=itemgetter(0))


def _timed(clock: float, items: Iterable[tuple[T, float]]) -> Iterator[tuple[float, T]]:
    for item, step in items:
        yield clock, item
        clock += step
