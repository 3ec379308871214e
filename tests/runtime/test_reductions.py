"""Sums and quantiles over rows are right, and the same to the bit in any order."""

import math
from fractions import Fraction

import numpy as np
import pytest
from problems import WEIGHTS

from cgboost.runtime._pool import Pool
from cgboost.runtime.weights import Segments, Weights, exact_sum, reduce

VALUES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "shifted": lambda rng, n: rng.normal(size=n) + 1e9,
    "tied": lambda rng, n: rng.integers(-2, 3, n) * 1.0,
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-250,
    "any size": lambda rng, n: rng.normal(size=n) * 10 ** rng.uniform(-200, 200, n),
    "rising": lambda rng, n: rng.normal(size=n) * 1.1 ** np.arange(n),
}


@pytest.fixture(params=[(v, w) for v in VALUES for w in WEIGHTS], ids="-".join)
def samples(request):
    """Values, their weights and a shuffle, at sizes around that of the kernels' batches."""
    values, weights = VALUES[request.param[0]], WEIGHTS[request.param[1]]
    rng = np.random.default_rng(0)
    return [(values(rng, n), weights(rng, n), rng.permutation(n)) for n in (1, 2, 8, 512, 1300)]


def total(values, weights):
    return reduce.sums(values, Weights.of(weights), None, Pool(1))[0]


def quantile(values, weights, level):
    return reduce.quantiles(values, level, Weights.of(weights), None, Pool(1))[0]


def huber_centre(values, weights, delta):
    return reduce.huber_centres(values, delta, Weights.of(weights), None, Pool(1))[0]


def brute_force_quantile(values, weights, level):
    order = values.argsort()
    through = np.cumsum([Fraction(weight) for weight in weights[order]])
    wanted = Fraction(level) * through[-1]
    low, high = (values[order][np.searchsorted(through, wanted, s)] for s in ("left", "right"))
    return low / 2 + high / 2


def test_sums(samples):
    for values, weights, order in samples:
        terms, found = values * weights, total(values, weights)
        assert abs(found - math.fsum(terms)) <= 2.0**-52 * np.abs(terms).sum()
        assert total(values[order], weights[order]) == found


def test_a_sum_that_cancels():
    values = np.array([1e16, 1.0, -1e16, 0.5] * 300)
    assert exact_sum(values) == math.fsum(values) == 450


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_term_that_is_not_finite_shows_unless_it_has_no_weight(value):
    values = np.array([1.0, value, 2.0])
    assert not math.isfinite(exact_sum(values))
    assert total(values, np.array([1.0, 0.0, 2.0])) == total(values, np.array([3, 0, 1.0])) == 5


@pytest.mark.parametrize("level", [0.125, 0.5, 0.875])
def test_quantiles(samples, level):
    for values, weights, order in samples:
        expected = brute_force_quantile(values, weights, level)
        assert quantile(values, weights, level) == expected
        assert quantile(values[order], weights[order], level) == expected


def test_huber_centres(samples):
    for values, weights, order in samples:
        delta = float(np.median(np.abs(values - np.median(values)))) or abs(values[0]) or 1.0
        centre = huber_centre(values, weights, delta)
        nudge = 1e-9 * delta + 4 * np.spacing(abs(centre))
        below, above = (
            math.fsum(weights * np.clip(values - at, -delta, delta))
            for at in (centre - nudge, centre + nudge)
        )
        assert below >= 0 >= above
        assert huber_centre(values[order], weights[order], delta) == centre


@pytest.mark.parametrize("kind", VALUES)
def test_whole_weights_are_repeated_values(kind):
    rng = np.random.default_rng(0)
    values, repeats = VALUES[kind](rng, 700), rng.integers(0, 5, 700)
    weighted, repeated = (values, repeats * 1.0), (values.repeat(repeats), np.ones(repeats.sum()))
    assert total(*weighted) == total(*repeated)
    assert quantile(*weighted, 0.3) == quantile(*repeated, 0.3)
    assert huber_centre(*weighted, 0.5) == huber_centre(*repeated, 0.5)


def test_each_segment_is_reduced_alone():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=2000), rng.uniform(1, 2, 2000)
    rows, bounds = rng.permutation(2000).astype(np.uint32), np.array([[0, 1], [1, 90], [700, 2000]])
    groups = [(values[rows[a:b]], weights[rows[a:b]]) for a, b in bounds]
    with Pool(3) as pool:
        arguments = Weights.of(weights), Segments(rows, bounds), pool
        sums, medians = reduce.sums(values, *arguments), reduce.quantiles(values, 0.5, *arguments)
    assert sums.tolist() == [total(*group) for group in groups]
    assert medians.tolist() == [brute_force_quantile(*group, 0.5) for group in groups]
