"""An eval's intervals and tests against SciPy's, and what counts as a match."""

import random

import pytest

from taskhand._core.evals import statistics
from taskhand._core.evals.matching import matches


@pytest.fixture(scope="module")
def stats():
    return pytest.importorskip("scipy.stats")


@pytest.mark.parametrize(("right", "rows"), [(0, 1), (1, 1), (0, 20), (20, 20), (7, 10), (2464, 3080)])
def test_right_or_wrong_gets_wilsons_interval(stats, right, rows):
    theirs = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert statistics.interval([1.0] * right + [0.0] * (rows - right)) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize(
    ("better", "worse"), [(1, 0), (6, 0), (5, 5), (5, 6), (3, 12), (700, 600), (9000, 9300)]
)
def test_right_or_wrong_gets_mcnemars_exact_test(stats, better, worse):
    a, b = [0] * better + [1] * worse + [1, 0] * 9, [1] * better + [0] * worse + [1, 0] * 9
    theirs = stats.binomtest(better, better + worse).pvalue
    assert statistics.p_value(statistics.differences(a, b)) == pytest.approx(theirs)


def permuted(stats, a, b, resamples):
    gains = [other - one for one, other in zip(a, b, strict=True)]
    options = {"permutation_type": "samples", "n_resamples": resamples, "rng": 1}
    # Rounded, or SciPy would tell apart sums that are equal but for the noise of floats.
    return stats.permutation_test([gains], lambda x, axis: x.sum(axis).round(9), **options).pvalue


@pytest.mark.parametrize("levels", [2, 3, 7, 10, 10**6])
@pytest.mark.parametrize("seed", range(3))
def test_graded_scores_get_the_exact_permutation_test(stats, levels, seed):
    chance = random.Random(seed)
    a, b = ([chance.randint(0, levels) / levels for _ in range(10)] for _ in "ab")
    assert statistics.p_value(statistics.differences(a, b)) == pytest.approx(permuted(stats, a, b, 2**10))


def test_a_permutation_test_too_large_to_count_is_drawn_and_always_gives_the_same(stats):
    chance = random.Random(3)
    a, b = [chance.random() for _ in range(60)], [chance.random() ** 0.8 for _ in range(60)]
    ours = statistics.p_value(statistics.differences(a, b))
    assert 0.02 < ours < 0.9
    assert ours == pytest.approx(permuted(stats, a, b, 4000), abs=0.03)
    assert ours == statistics.p_value(statistics.differences(a, b))


def test_a_large_graded_interval_is_close_to_students(stats):
    chance = random.Random(0)
    scores = [chance.betavariate(5, 2) for _ in range(2000)]
    theirs = stats.ttest_1samp(scores, 0).confidence_interval()
    assert statistics.interval(scores) == pytest.approx(tuple(theirs), abs=0.0005)


@pytest.mark.parametrize("rows", [5, 30])
def test_a_graded_interval_covers_the_truth_when_a_few_rows_are_far_worse(rows):
    chance = random.Random(0)
    samples = ([0.9 * (chance.random() < 0.9) for _ in range(rows)] for _ in range(1000))
    assert sum(low <= 0.81 <= high for low, high in map(statistics.interval, samples)) >= 930


def test_many_comparisons_are_adjusted_by_holms_method():
    assert statistics.adjusted([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(
    ("got", "expected", "same"),
    [
        (" Billing\n", "billing", True),
        ("bill ing", "billing", False),
        ("CAFÉ", "cafe\u0301", True),
        (1000, "1e3", True),
        ("1.50", 1.5, True),
        ("12345678901234567890", "12345678901234567891", False),
        (True, "TRUE", True),
        (None, 0, False),
        ({"a": [1, "X"]}, '{"a": [1.0, "x"]}', True),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        ([1, 2], [2, 1], False),
    ],
)
def test_a_match_ignores_case_outer_spaces_and_how_a_number_is_written(got, expected, same):
    assert matches(got, expected) is same
