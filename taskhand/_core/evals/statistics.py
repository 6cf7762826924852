"""Intervals and paired tests. Each takes one score for a row: the mean of its repeats, from 0 to 1."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean

SIGNIFICANCE = 0.05
DRAWS = 20_000
"""Of a permutation test that is too large to count."""

_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
_UNIT = 2520 * 10**4
"""Differences are whole numbers of these, so that ties stay ties: of decimals, and of means of repeats."""
_MAX_COUNTING_STEPS = 300_000


def interval(scores: Sequence[float]) -> tuple[float, float]:
    """Wilson's 95% interval for the mean.

    Graded scores vary less than right or wrong, which counts as more rows. Their variance is drawn towards
    the widest possible, so that a few equal scores do not pass for certainty.
    """
    rows, mean = len(scores), fmean(scores)
    size = float(rows)
    if (widest := mean * (1 - mean)) > 0:
        squares = math.fsum((score - mean) ** 2 for score in scores)
        size *= (rows + _Z**2) / (squares / widest + _Z**2)
    middle = (size * mean + _Z**2 / 2) / (size + _Z**2)
    reach = _Z * math.sqrt(size * widest + _Z**2 / 4) / (size + _Z**2)
    return 0.0 if mean == 0 else max(0.0, middle - reach), 1.0 if mean == 1 else min(1.0, middle + reach)


def differences(a: Sequence[float], b: Sequence[float]) -> list[int]:
    """What `b` gained on each row where the two differ."""
    return [gain for one, other in zip(a, b, strict=True) if (gain := round((other - one) * _UNIT))]


def p_value(gains: Sequence[int]) -> float:
    """Two-sided: how often a total this far from zero would come up if each gain's sign were chance.

    With gains of one size, as for right or wrong, this is McNemar's exact test.
    """
    if not (total := abs(sum(gains))):
        return 1.0
    unit = math.gcd(*gains)
    sizes = [abs(gain) // unit for gain in gains]
    # The total is as far from zero whenever the sizes on one side add up to no more than this.
    lesser = (sum(sizes) - total // unit) // 2
    if max(sizes) == 1:
        ways: int | None = _binomial_ways(len(sizes), lesser)
    else:
        ways = _subset_ways(sizes, lesser)
    return _drawn(sizes, lesser) if ways is None else min(1.0, 2 * ways / (1 << len(sizes)))


def _binomial_ways(count: int, most: int) -> int:
    ways = term = 1
    for taken in range(most):
        term = term * (count - taken) // (taken + 1)
        ways += term
    return ways


def _subset_ways(sizes: Sequence[int], most: int) -> int | None:
    """How many subsets add up to `most` or less; `None` if counting them would take long."""
    ways, steps = Counter({0: 1}), 0
    for size in sizes:
        if (steps := steps + len(ways)) > _MAX_COUNTING_STEPS:
            return None
        ways.update({total + size: count for total, count in ways.items() if total + size <= most})
    return ways.total()


def _drawn(sizes: Sequence[int], lesser: int) -> float:
    # One long integer for each binary digit of the sizes: a draw is then a few masks, not a loop over rows.
    digits = [
        int("".join(str(size >> place & 1) for size in sizes), 2) for place in range(max(sizes).bit_length())
    ]
    chance, greater, hits = random.Random(0), sum(sizes) - lesser, 0
    for _ in range(DRAWS):
        side = chance.getrandbits(len(sizes))
        hits += not lesser < sum((side & ones).bit_count() << at for at, ones in enumerate(digits)) < greater
    return (hits + 1) / (DRAWS + 1)


def adjusted(p_values: Sequence[float]) -> list[float]:
    """By Holm's method: among many comparisons, some would look real by chance."""
    found, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        found[index] = floor = min(1.0, max(floor, p_values[index] * (len(p_values) - rank)))
    return found
