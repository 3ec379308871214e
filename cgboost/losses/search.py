"""One-dimensional minimisation from slopes alone, for many problems at once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cgboost.runtime.arrays import Floats

_TOLERANCE = 1e-12
_MAX_NARROWINGS = 200


def minimise(slope: Callable[[Floats], Floats], n_problems: int, limit: float) -> Floats:
    """For each problem, find the point within ±`limit` where its slope turns from down to up."""
    low = np.zeros(n_problems)
    at_zero = slope(low)
    downhill, at_low = -np.sign(at_zero), -np.abs(at_zero)
    flat = _TOLERANCE * np.abs(at_zero)

    def rise(distance: Floats) -> Floats:
        # If the slope overflows, the step has gone too far, so it counts as a steep rise.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return np.nan_to_num(downhill * slope(downhill * distance), nan=1e300, posinf=1e300)

    high = np.full(n_problems, min(1.0, limit))
    at_high = rise(high)
    while (falling := (at_high < -flat) & (high < limit)).any():
        low, at_low = np.where(falling, high, low), np.where(falling, at_high, at_low)
        high = np.where(falling, np.minimum(4 * high, limit), high)
        at_high = rise(high)

    best, is_open = high, at_high > flat
    last_side, width = np.zeros(n_problems), np.full(n_problems, np.inf)
    for attempt in range(_MAX_NARROWINGS):
        if not is_open.any():
            break
        # This is the method of false position, in which an end that stays put has its slope
        # halved. Every fourth attempt bisects any bracket that is shrinking slowly.
        share = -at_low / np.where(is_open, at_high - at_low, 1.0)
        if attempt % 4 == 3:
            share, width = np.where(high - low > width / 4, 0.5, share), high - low
        best = np.where(is_open, low + share * (high - low), best)
        at_best = rise(best)
        side = np.sign(at_best)
        stale = np.where(side == last_side, 0.5, 1.0)
        low, at_low = np.where(side < 0, best, low), np.where(side < 0, at_best, at_low * stale)
        high, at_high = np.where(side > 0, best, high), np.where(side > 0, at_best, at_high * stale)
        last_side = side
        is_open &= (np.abs(at_best) > flat) & (high - low > _TOLERANCE * high)
    return np.asarray(downhill * best)
