"""How a model did on held-out rows, in the units that people know."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgboost.data.dataset import Dataset
from cgboost.model.fitted import Model
from cgboost.model.tasks import ClassTask, RegressionTask
from cgboost.runtime._elementary import exp, log
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights


def measure(model: Model[Any], held: Dataset, raw: Floats, loss: float) -> dict[str, float]:
    """`raw` is shaped (outputs, rows). Many targets get the means of their figures."""
    figures = {}
    if isinstance(task := model.task, ClassTask):
        figures = _of_classes(held, raw * (2 if model.link == "half_logit" else 1))
    elif isinstance(task, RegressionTask):
        if task.levels is not None:
            raw = raw[[np.abs(np.subtract(task.levels, 0.5)).argmin()]]
        predicted = exp(raw) if model.link == "log" else raw
        each = [_of_numbers(*pair, held.weights) for pair in zip(held.y, predicted, strict=True)]
        figures = {name: sum(found[name] for found in each) / len(each) for name in each[0]}
    return figures | {"loss": loss}


def _of_numbers(y: Floats, predicted: Floats, weights: Weights) -> dict[str, float]:
    error, spread = (weights.mean(np.square(y - each)) for each in (predicted, weights.mean(y)))
    return {
        "rmse": math.sqrt(error),
        "mae": weights.mean(np.abs(y - predicted)),
        "r2": 1 - error / spread if spread else float(not error),
    }


def _of_classes(held: Dataset, raw: Floats) -> dict[str, float]:
    labels, is_binary = held.y[0].astype(np.intp), len(raw) == 1
    raw = np.vstack([np.zeros_like(raw), raw]) if is_binary else raw
    logs = raw - raw.max(axis=0)
    logs -= log(exp(logs).sum(axis=0))
    weights = np.ones(len(labels)) if held.weights.values is None else held.weights.values
    figures = {
        "log_loss": -held.weights.mean(logs[labels, np.arange(len(labels))]),
        "accuracy": held.weights.mean(raw.argmax(axis=0) == labels),
    }
    if len(present := np.unique(labels)) > 1:
        scores = raw if is_binary else logs
        areas = [_auc(scores[k], labels == k, weights) for k in present[is_binary:][:100]]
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
