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

_UNITS = {"squared_error": "RMSE", "absolute_error": "mean absolute error", "log_loss": "log loss"}
_WORTH_A_NOTE = 0.02  # a rise in a share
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
    unit = _UNITS.get(str(getattr(model.loss, "name", model.loss)), "loss")
    for name, (label, colour, style) in _CURVES.items():
        if name in history:
            losses = np.sqrt(2 * history[name]) if unit == "RMSE" else history[name]
            is_trial = name.startswith("trial_")
            rounds = history["trial_round"] if is_trial else np.arange(1, len(losses) + 1)
            marker = "o" if len(losses) == 1 else ""
            ax.plot(rounds, losses, label=label, color=colour, linestyle=style, marker=marker)
    kept = model.n_estimators_
    ax.axvline(kept, color=GREY, linestyle=":", label=f"rounds kept: {kept:,}")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="round", ylabel=unit)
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


def drift(model: Any, X: Any, *, max_features: int = 20, ax: Axes | None = None) -> Axes:
    """Plot how far each column of X has moved from the training rows. Drifted ones are red.

    Args:
        model: A fitted tree estimator.
        X: The new rows.
        max_features: How many columns to show: drifted ones first, and then by importance.
        ax: The axes to draw on. By default a new figure is made.
    """
    check_trees(model)
    check_count(max_features, "max_features")
    table = model.drift(X)
    rows = np.lexsort((-table["importance"], ~table["is_drifted"]))[:max_features]
    labels = [f"{shown(table['column'][row])} ({table['importance'][row]:.0%})" for row in rows]
    ax, colours = labelled_rows(ax, labels), np.where(table["is_drifted"][rows], RED, BLUE)
    notes = [
        ", ".join(
            f"{table[name][row]:.0%} {name.replace('_', ' ')}"
            for name in ("missing", "unseen", "out_of_range")
            if table[name][row] > table[f"{name}_in_fit"][row] + _WORTH_A_NOTE
        )
        for row in rows
    ]
    ax.bar_label(
        ax.barh(range(len(rows)), table["psi"][rows], color=colours),
        notes,
        padding=3,
        fontsize="small",
    )
    ax.set(xlabel="population stability index", ylabel="column (importance)")
    ax.set_xlim(0, max(1.4 * table["psi"][rows].max(), 0.3))
    return ax
