"""The plot of survival curves."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cgboost.plot._axes import BLUE, axes, check_model
from cgboost.plot._text import literal, shown

_N_TIMES = 400
_MOST_NAMED, _MOST_CURVES = 10, 1_000


def survival(
    model: Any,
    X: Any,
    *,
    times: Any = None,
    labels: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each row's probability of having had no event, against time.

    Args:
        model: A fitted `CGBoostSurvival`.
        X: Up to 1,000 rows. Up to ten get a colour and a name each.
        times: The times to plot. By default they run from 0 to the last event in the fit.
        labels: A name for each row. By default, its index in a pandas frame, or its position.
        offset: The rows' offsets, if the model was fitted with them.
        ax: The axes to draw on. By default a new figure is made.
    """
    check_model(model, "predict_survival", "CGBoostSurvival")
    if (n_rows := len(model.predict_median(X, offset=offset))) > _MOST_CURVES:
        raise ValueError(f"X has {n_rows:,} rows, and the limit is {_MOST_CURVES:,}; pass a sample")
    if labels is None:
        labels = X.index if hasattr(X, "iloc") else [f"row {row}" for row in range(n_rows)]
    if isinstance(labels, str) or len(labels) != n_rows:
        raise ValueError(f"labels must be a list with a name for each of the {n_rows} rows of X")
    # Between the user's own times a step would hold a value long after the curve has left it.
    style = "steps-post" if times is None and not hasattr(model, "scale_") else "default"
    if times is None:
        times = np.linspace(0, model._model.baseline.last_time, _N_TIMES)
    times = np.sort(np.atleast_1d(times))
    curves, ax = model.predict_survival(X, times, offset=offset), axes(ax)
    if n_rows > _MOST_NAMED:
        ax.plot(times, curves.T, drawstyle=style, color=BLUE, alpha=n_rows**-0.4, linewidth=1)
    elif n_rows:
        names = [shown(label) for label in labels]
        # The names are set afterwards, since a legend may skip those that start with "_".
        legend = ax.legend(ax.plot(times, curves.T, drawstyle=style), [" "] * n_rows)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **literal(names))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="time", ylabel="survival", ylim=(0, 1.02))
    ax.margins(x=0)
    return ax
