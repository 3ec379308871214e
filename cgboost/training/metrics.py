"""How a model did on held-out rows, in the units that people know."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgboost.model.tasks import r_squared
from cgboost.runtime._elementary import exp, log
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights


def means(each: list[dict[str, float]]) -> dict[str, float]:
    """A label whose rows are all alike has no AUC, and is left out of that mean."""
    names = dict.fromkeys(name for found in each for name in found)
    figures = {name: [found[name] for found in each if name in found] for name in names}
    return {name: sum(found) / len(found) for name, found in figures.items()}


def of_numbers(y: Floats, predicted: Floats, weights: Weights) -> dict[str, float]:
    return {
        "rmse": math.sqrt(weights.mean(np.square(y - predicted))),
        "mae": weights.mean(np.abs(y - predicted)),
        "r2": r_squared(y[:, None], predicted[:, None], weights.values),
    }


def of_classes(y: Floats, raw: Floats, weights: Weights) -> dict[str, float]:
    labels, is_binary = y.astype(np.intp), len(raw) == 1
    raw = np.vstack([np.zeros_like(raw), raw]) if is_binary else raw
    logs = raw - raw.max(axis=0)
    logs -= log(exp(logs).sum(axis=0))
    sizes = np.ones(len(labels)) if weights.values is None else weights.values
    figures = {
        "log_loss": -weights.mean(logs[labels, np.arange(len(labels))]),
        "accuracy": weights.mean(raw.argmax(axis=0) == labels),
    }
    if len(present := np.unique(labels)) > 1:
        scores = raw if is_binary else logs
        areas = [_auc(scores[k], labels == k, sizes) for k in present[is_binary:][:100]]
        figures["auc"] = sum(areas) / len(areas)
    return figures


def _auc(scores: Floats, is_positive: Any, weights: Floats) -> float:
    """The chance that a positive row scores above a negative one, with a tie counting half."""
    places = np.unique(scores, return_inverse=True)[1]
    positive, negative = (
        np.bincount(places, weights * side) for side in (is_positive, ~is_positive)
    )
    below = np.cumsum(negative) - negative / 2
    return float((positive * below).sum() / positive.sum() / negative.sum())
