"""What the plots share: new axes, rows of labels, and checks on their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from cgboost.data.messages import listed, plain_number
from cgboost.plot._text import literal
from cgboost.runtime.arrays import Floats

BLUE, RED, GREY = "#2a6fb0", "#d1495b", "#777777"


class _Ticks(ScalarFormatter):
    """Plain numbers, with commas between thousands."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return plain_number(round(x, 12), 7)

    def get_offset(self) -> str:
        return ""


def axes(ax: Axes | None, width: float = 7.0, height: float = 4.0) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    for axis in ax.xaxis, ax.yaxis:
        if axis.isDefault_majfmt and type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_Ticks(useOffset=False))
            axis.isDefault_majfmt = True  # Dates and categories may still bring their own.
    return ax


def labelled_rows(ax: Axes | None, labels: list[str]) -> Axes:
    """Return axes whose vertical axis lists the labels from the top down, label i at y = i."""
    ax = axes(ax, 8.0, 1.2 + 0.28 * len(labels))
    ax.set_yticks(range(len(labels)), labels, **literal(labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def position(choice: Any, parameter: str, count: int, names: Sequence[str] = ()) -> int:
    """Turn a user's choice into a position. It may be a name, or count from either end."""
    if isinstance(choice, str) and choice in names:
        return names.index(choice)
    if isinstance(choice, Integral):
        is_position, name = -count <= int(choice) < count, str(choice)
        if name in names and is_position and (other := names[int(choice)]) != name:
            raise ValueError(
                f"{parameter}={choice} is ambiguous: it is both a name and the position of "
                f"{other!r}. Give the name as text: {name!r} or {other!r}"
            )
        if is_position:
            return int(choice) % count
        if name in names:
            return names.index(name)
    raise ValueError(
        f"{parameter} must be a position below {count}"
        + (f" or one of {listed(names)}" if names else "")
        + f", not {choice!r}"
    )


def check_count(value: Any, parameter: str) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{parameter} must be an integer of at least 1, not {value!r}")


def check_model(model: Any, needed: str, kind: str) -> None:
    if not hasattr(type(model), needed):
        raise TypeError(f"model must be a fitted {kind}, not a {type(model).__name__}")


def check_trees(model: Any) -> None:
    check_model(
        model, "explain", "CGBoostRegressor, CGBoostClassifier, CGBoostRanker or CGBoostSurvival"
    )


def largest_first(labels: list[str], values: Floats, most: int) -> tuple[list[str], list[float]]:
    """Keep the `most` values of largest magnitude, and sum the others into one last entry."""
    order = np.argsort(-np.abs(values), kind="stable")
    if len(order) <= most + 1:
        most = len(order)
    kept, sizes = [labels[index] for index in order[:most]], values[order[:most]].tolist()
    if len(others := order[most:]):
        return [*kept, f"{len(others):,} other columns"], [*sizes, float(values[others].sum())]
    return kept, sizes
