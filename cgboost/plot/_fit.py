"""Plots of a whole fit."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cgboost.plot._axes import (
    BLUE,
    GREY,
    RED,
    axes,
    check_count,
    check_model,
    check_trees,
    labelled_rows,
    largest_first,
)
from cgboost.plot._text import shown

_CURVES = {
    "train_loss": ("training", BLUE, "-"),
    "validation_loss": ("validation", RED, "-"),
    "trial_validation_loss": ("validation, in the leading trial", RED, "--"),
}


def learning_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the training and validation loss after each round.

    Args:
        model: A fitted estimator.
        ax: The axes to draw on. By default a new figure is made.
    """
    check_model(model, "history_", "cgboost estimator")
    ax, history = axes(ax), model.history_
    for name, (label, colour, style) in _CURVES.items():
        if name in history:
            losses = history[name]
            is_trial = name.startswith("trial_")
            rounds = history["trial_round"] if is_trial else np.arange(1, len(losses) + 1)
            marker = "o" if len(losses) == 1 else ""
            ax.plot(rounds, losses, label=label, color=colour, linestyle=style, marker=marker)
    kept = model.n_estimators_
    ax.axvline(kept, color=GREY, linestyle=":", label=f"rounds kept: {kept:,}")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="round", ylabel="loss")
    ax.legend()
    return ax


def importances(model: Any, *, max_features: int = 20, ax: Axes | None = None) -> Axes:
    """Plot each column's share of `feature_importances_`, largest first.

    Args:
        model: A fitted tree estimator.
        max_features: How many columns get a bar of their own. The rest share one.
        ax: The axes to draw on. By default a new figure is made.
    """
    check_trees(model)
    check_count(max_features, "max_features")
    names = [shown(name) for name in model._model.schema.shown_names]
    labels, shares = largest_first(names, model.feature_importances_, max_features)
    ax = labelled_rows(ax, labels)
    is_pooled = len(labels) < len(names)
    colours = [BLUE] * (len(labels) - is_pooled) + [GREY] * is_pooled
    bars = ax.barh(range(len(shares)), shares, color=colours)
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize="small")
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="importance", xlim=(0, 1.12 * max(shares) or 1))
    return ax
