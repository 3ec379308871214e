"""A straight line in a raw score."""

from typing import NamedTuple, Self

from cgboost.model.period import Period
from cgboost.runtime.arrays import Array, Floats


class Line(NamedTuple):
    """Adds `slope * (clip(value, low, high) - centre)`, or 0 if the feature is missing."""

    feature: int
    output: int
    slope: float
    centre: float  # the training rows' mean, so that the line adds 0 on average
    low: float
    high: float
    gain: float  # in the units of a split's
    period: Period | None = None  # If it has one, it adds 0 to the other period's rows.

    def renumbered(self, features: Array) -> Self:
        period = self.period and self.period._replace(feature=int(features[self.period.feature]))
        return self._replace(feature=int(features[self.feature]), period=period)


def steps(later: Period, heights: Floats) -> list[Line]:
    """Level lines that add a constant to each output of the later rows."""
    pairs = enumerate(heights.tolist())
    return [
        Line(later.feature, output, height, 0.0, 1.0, 1.0, 0.0, later) for output, height in pairs
    ]
