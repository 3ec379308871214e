"""Plots of SHAP values."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cgboost.data.messages import plain_number
from cgboost.model.explanation import Explanation
from cgboost.model.links import response
from cgboost.plot._axes import (
    BLUE,
    GREY,
    RED,
    axes,
    check_count,
    labelled_rows,
    largest_first,
    position,
)
from cgboost.plot._text import literal, shown
from cgboost.runtime.arrays import Array, Floats

_UNITS = {
    "identity": "prediction",
    "log": "log of prediction",
    "logit": "log odds",
    "half_logit": "half of log odds",
}
_DOTS: dict[str, Any] = {"s": 10, "alpha": 0.5, "linewidths": 0, "rasterized": True}


def effect(
    explanation: Explanation,
    feature: str | int,
    *,
    output: str | int | None = None,
    max_levels: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot what one column adds to each row's raw score against the column's value.

    Args:
        explanation: The result of `model.explain(X)`.
        feature: The column's name or position.
        output: Which of many outputs to plot: one of `explanation.output_names`, or a position.
        max_levels: How many of the commonest levels get a line of their own. The rest share one.
        ax: The axes to draw on. By default a new figure is made.
    """
    explanation, score = _one_output(explanation, output)
    check_count(max_levels, "max_levels")
    values, names = explanation.values, explanation.feature_names
    column = position(feature, "feature", len(names), names)
    data, name, label = explanation.data[:, column], shown(names[column]), f"effect on {score}"
    if _is_ordered(data):
        ax = _by_value(axes(ax), data, values[:, column])
        in_hours = any(isinstance(each, dt.time | dt.timedelta) for each in data)
        across, up = name + " (hours)" * in_hours, label
    else:
        ax = _by_level(ax, data, values[:, column], max_levels)
        across, up = label, name
    ax.set_xlabel(across, **literal([across]))
    ax.set_ylabel(up, **literal([up]))
    return ax


def _is_ordered(data: Array) -> bool:
    """Whether the values belong on a scale. Numbers arrive as floats, so an `int` is a level."""
    return all(isinstance(each, float | dt.datetime | dt.time | dt.timedelta) for each in data)


def _by_value(ax: Axes, data: Array, values: Floats) -> Axes:
    is_placed = np.array([not isinstance(each, float) or np.isfinite(each) for each in data])
    places = [_place(each) for each in data[is_placed]]
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.scatter(places, values[is_placed], color=BLUE, **_DOTS)
    if places and isinstance(places[0], dt.datetime):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    kinds, others = np.array([shown(each) for each in data[~is_placed]]), values[~is_placed]
    for strip, kind in enumerate(sorted(set(kinds.tolist()))):
        _strip(ax, 1.06 + 0.08 * strip, kind, others[kinds == kind])
    return ax


def _place(value: Any) -> Any:
    """Durations and times of day are drawn in hours."""
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    return value / dt.timedelta(hours=1) if isinstance(value, dt.timedelta) else value


def _strip(ax: Axes, middle: float, label: str, values: Floats) -> None:
    """Draw rows that have a missing or infinite value in a strip to the right of the axes."""
    across = middle + 0.025 * _jitter(len(values))
    ax.scatter(
        across, values, color=RED, transform=ax.get_yaxis_transform(), clip_on=False, **_DOTS
    )
    ax.text(middle, -0.03, label, transform=ax.transAxes, ha="center", va="top", color=RED)
    ax.update_datalim([(0, values.min()), (0, values.max())], updatex=False)
    ax.autoscale_view(scalex=False)


def _by_level(ax: Axes | None, data: Array, values: Floats, max_levels: int) -> Axes:
    rows_of = defaultdict(list)
    for row, level in enumerate(data):
        rows_of[level if level == level else np.nan].append(row)
    commonest = sorted(rows_of, key=lambda level: -len(rows_of[level]))
    kept = sorted(commonest[:max_levels], key=lambda level: -values[rows_of[level]].mean())
    labels, groups = [shown(level) for level in kept], [rows_of[level] for level in kept]
    if others := commonest[max_levels:]:
        labels.append(f"{len(others):,} more")
        groups.append([row for level in others for row in rows_of[level]])
    ax = labelled_rows(ax, labels)
    ax.axvline(0, color=GREY, linewidth=0.6)
    for line, rows in enumerate(groups):
        ax.scatter(values[rows], line + 0.3 * _jitter(len(rows)), color=BLUE, **_DOTS)
    return ax


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-1, 1, count)


def waterfall(
    explanation: Explanation,
    row: int = 0,
    *,
    output: str | int | None = None,
    max_features: int = 10,
    factors: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the steps by which the columns take one row from the base value to its raw score.

    An offset or exposure is the last step, in grey.

    Args:
        explanation: The result of `model.explain(X)`.
        row: The row's position in `X`.
        output: Which of many outputs to plot: one of `explanation.output_names`, or a position.
        max_features: How many columns get a bar of their own. The rest share one.
        factors: Under a log link, whether to show what each step multiplies the prediction by.
        ax: The axes to draw on. By default a new figure is made.
    """
    whole = explanation
    explanation, score = _one_output(explanation, output)
    check_count(max_features, "max_features")
    if factors and explanation.link != "log":
        raise ValueError(
            "factors=True needs a model with a log link, such as that of loss='poisson', but this "
            f"one's link is {explanation.link!r}; leave it out"
        )
    start, labels, steps = _steps(explanation, row, max_features)
    totals = start + np.cumsum([0, *steps])
    texts = ["+" * bool(step >= 0) + plain_number(step) for step in steps]
    end = _ending(whole, row, output, totals[-1])
    if factors:
        totals = response(totals, "log")
        end = f"prediction: {plain_number(totals[-1], 5)}"
        texts = [f"\N{MULTIPLICATION SIGN}{each:#.4g}" for each in response(np.array(steps), "log")]
        score = score.replace("log of prediction", "prediction", 1)
    ax = labelled_rows(ax, [f"base value: {plain_number(totals[0], 5)}", *labels, end])
    lines = np.arange(1, len(steps) + 1)
    colours = [RED if step > 0 else BLUE for step in steps]
    if explanation.offsets is not None:
        colours[-1] = GREY
    bars = ax.barh(lines, np.diff(totals), 0.7, totals[:-1], color=colours)
    ax.bar_label(bars, texts, padding=3, fontsize="small")
    ax.vlines(totals, [0, *lines], [*lines, len(totals)], color=GREY, linewidth=0.6)
    ax.plot(totals[[0, -1]], [0, len(totals)], "o", color="black")
    ax.use_sticky_edges = False
    if factors:
        _log_scale(ax, float(np.ptp(np.log10(totals))))
    ax.margins(x=0.2)
    ax.set_xlabel(score, **literal([score]))
    return ax


def _ending(explanation: Explanation, row: int, output: str | int | None, total: float) -> str:
    """The last line, which gives the raw score as what the model predicts."""
    link, raw = explanation.link, plain_number(total, 5)
    if link == "identity":
        return f"prediction: {raw}"
    if link == "log":
        return f"sum: {raw}, prediction: {plain_number(response(np.array([total]), link)[0], 5)}"
    scores, place = np.array([0.0, total]), 1
    if explanation.are_classes and (names := explanation.output_names):
        scores = explanation.base_values[row] + explanation.values[row].sum(axis=0)
        place = position(output, "output", len(names), names)
    odds = np.exp((scores - scores.max()) * (2 if link == "half_logit" else 1))
    return f"sum: {raw}, probability: {plain_number(100 * odds[place] / odds.sum())}%"


def _steps(explanation: Explanation, row: int, most: int) -> tuple[float, list[str], list[float]]:
    """The row's base value without its offset, and the bars' labels and sizes."""
    row, names = position(row, "row", len(explanation.values)), explanation.feature_names
    cells = zip(names, explanation.data[row], strict=True)
    texts = [f"{shown(name, 28)} = {shown(value, 25)}" for name, value in cells]
    own = [place for place, name in enumerate(names) if name not in explanation.offset_names]
    labels, steps = largest_first([texts[i] for i in own], explanation.values[row, own], most)
    if explanation.offsets is None:
        return explanation.base_values[row], labels, steps
    # With derived=True, the explanation lacks the values of the offset's columns.
    given = [texts[names.index(n)] if n in names else shown(n) for n in explanation.offset_names]
    label, offset = f"offset ({', '.join(given)})" if given else "offset", explanation.offsets[row]
    return explanation.base_values[row] - offset, [*labels, label], [*steps, offset]


def _log_scale(ax: Axes, n_decades: float) -> None:
    """Equal factors get bars of equal length, over ticks that are plain numbers."""
    ax.set_xscale("log")
    multiples = (1, 2, 5) if n_decades < 2.5 else (1,)
    ax.xaxis.set_major_locator(MaxNLocator(6) if n_decades < 0.6 else LogLocator(subs=multiples))
    ax.xaxis.set_major_formatter(lambda x, _: plain_number(x, 6))
    ax.xaxis.set_minor_locator(NullLocator())


def _one_output(explanation: Explanation, output: str | int | None) -> tuple[Explanation, str]:
    """Return the explanation of the chosen output alone, and its label for an axis."""
    if not isinstance(explanation, Explanation):
        raise TypeError(
            f"explanation must come from model.explain(X), not a {type(explanation).__name__}"
        )
    if explanation.has_interactions:
        raise ValueError(
            "explanation holds a value for each pair of columns, and this plot needs one for each "
            "column; call model.explain(X) without interactions=True"
        )
    values, base_values = explanation.values, explanation.base_values
    if not len(values):
        raise ValueError("explanation has no rows; explain at least one")
    if (names := explanation.output_names) is None:
        if output not in (None, 0):
            raise ValueError(f"output is {output!r}, but the model has one raw score; leave it out")
        return explanation, _UNITS[explanation.link]
    place = position(output, "output", len(names), names)
    offsets = None if explanation.offsets is None else explanation.offsets[:, place]
    one = replace(
        explanation,
        values=values[..., place],
        base_values=base_values[:, place],
        output_names=None,
        offsets=offsets,
    )
    return one, f"{_UNITS[explanation.link]} for {shown(names[place], 20)}"
