"""A straight line in a raw score."""

from typing import NamedTuple


class Line(NamedTuple):
    """Adds `slope * (clip(value, low, high) - centre)`, or 0 if the feature is missing."""

    feature: int
    output: int
    slope: float
    centre: float  # the training rows' mean, so that the line adds 0 on average
    low: float
    high: float
    gain: float  # in the units of a split's
