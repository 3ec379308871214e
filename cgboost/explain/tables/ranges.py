"""The ranges of a rating table: their exact bounds, and how a person would write them."""

from __future__ import annotations

import datetime as dt
import math
from itertools import pairwise
from typing import Any

import numpy as np

from cgboost.data.columns import scalars
from cgboost.data.columns.shown import TIME_KINDS, shown_number
from cgboost.runtime.arrays import Array, Floats

# The least and the greatest value of each calendar part that is a whole number.
_WHOLE_PARTS = {
    "weekday": (0, 6),
    "day": (1, 31),
    "month": (1, 12),
    "day_of_year": (1, 366),
    "month_end": (0, 1),
}
_FIRST_DAY = dt.date(2024, 1, 1)  # a Monday, in a leap year
_LAST_MICROSECOND = 86_399.999_999  # of a day
_FAR_SECONDS = 1e12  # beyond every date that Python can hold


def bounds(thresholds: Floats, kind: str) -> Floats:
    """Ascending upper bounds that part the values of a kind of column, or of a calendar part.

    Each is the greatest value of that kind that is at most one of the thresholds.
    """
    found, first = thresholds, -math.inf
    if kind in _WHOLE_PARTS:
        found, first = np.floor(found), _WHOLE_PARTS[kind][0]
    elif kind in TIME_KINDS:
        found = _last_microseconds(found[np.abs(found) < _FAR_SECONDS])
        first = 0 if kind == "time" else first
    return np.unique(found[(first <= found) & (found < greatest(kind))])


def greatest(kind: str) -> float:
    """A value that lies in the last range."""
    if kind in _WHOLE_PARTS:
        return _WHOLE_PARTS[kind][1]
    return _LAST_MICROSECOND if kind == "time" else _FAR_SECONDS if kind in TIME_KINDS else math.inf


def _last_microseconds(thresholds: Floats) -> Floats:
    """Found by bisection, so that a time is rounded to seconds just as it is in a prediction."""

    def seconds(ticks: Array) -> Floats:
        return np.asarray(scalars.seconds(ticks.astype("m8[us]"), ""))

    ticks = np.full(len(thresholds), -(2**61), np.int64)
    for power in range(61, -1, -1):
        ticks[seconds(ticks + 2**power) <= thresholds] += 2**power
    return seconds(ticks)


def fields(uppers: Floats, kind: str, name: str) -> dict[str, Array]:
    """Those that describe the ranges between these bounds, and then a missing value."""
    edges = [-math.inf, *uppers.tolist(), math.inf]
    if kind in _WHOLE_PARTS:
        labels = [_run_label(lower, upper, kind) for lower, upper in pairwise(edges)]
    else:
        labels = _range_labels(edges[1:-1], kind, name)
    if kind in TIME_KINDS:
        ends = np.array([None, *(shown_number(kind, each) for each in edges[1:-1]), None], object)
    else:
        ends = np.array(edges)
    gap = np.array([None], ends.dtype)  # NaN among numbers
    return {
        "label": np.array([*labels, "(missing)"], object),
        "kind": np.array(["range"] * len(labels) + ["missing"], object),
        "lower": np.append(ends[:-1], gap),
        "upper": np.append(ends[1:], gap),
    }


def written(value: Any) -> str:
    """A bound or a level, with every digit that it has."""
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _range_labels(uppers: list[float], kind: str, name: str) -> list[str]:
    if not uppers:
        return ["(any value)"]
    texts = [written(shown_number(kind, upper)) for upper in uppers]
    middle = [
        f"{name} = {high}"
        if upper == math.nextafter(lower, math.inf)
        else f"{low} < {name} <= {high}"
        for (lower, upper), (low, high) in zip(pairwise(uppers), pairwise(texts), strict=True)
    ]
    return [f"{name} <= {texts[0]}", *middle, f"{name} > {texts[-1]}"]


def _run_label(lower: float, upper: float, part: str) -> str:
    least, most = _WHOLE_PARTS[part]
    ends = int(max(lower + 1, least)), int(min(upper, most))
    return " to ".join(_part_name(end, part) for end in dict.fromkeys(ends))


def _part_name(value: int, part: str) -> str:
    if part == "weekday":
        return f"{_FIRST_DAY + dt.timedelta(value):%A}"
    if part == "month_end":
        return "last day" if value else "other days"
    if part == "month":
        return f"{_FIRST_DAY.replace(month=value):%B}"
    if part == "day_of_year":
        return f"{_FIRST_DAY + dt.timedelta(value - 1):%d %B}".removeprefix("0")
    return str(value)
