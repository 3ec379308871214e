"""How a model did on held-out rows, in the units that people know."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgboost.data.dataset import Dataset
from cgboost.model import links
from cgboost.model.fitted import Model
from cgboost.model.survival import SurvivalTask, concordance
from cgboost.model.tasks import ClassTask, RegressionTask
from cgboost.runtime._elementary import exp, log
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights


def measure(model: Model[Any], held: Dataset, raw: Floats, loss: float) -> dict[str, float]:
    """`raw` is shaped (outputs, rows). Many targets or labels get the means of their figures."""
    figures = {}
    if isinstance(task := model.task, ClassTask):
        raw = raw * (2 if model.link == "half_logit" else 1)
        figures = _means([_of_classes(held.y[i], raw[it], held.weights) for i, it, _ in task.heads])
    elif isinstance(task, SurvivalTask):
        figures = {"concordance": concordance(held.y[0], raw[0], held.weights.values)}
    elif isinstance(task, RegressionTask):
        if task.levels is not None:
            raw = raw[[np.abs(np.subtract(task.levels, 0.5)).argmin()]]
        pairs = zip(held.y, links.response(raw, model.link, exp), strict=True)
        figures = _means([_of_numbers(*pair, held.weights) for pair in pairs])
    return figures | {"loss": loss}


def _means(each: list[dict[str, float]]) -> dict[str, float]:
    """A label whose rows are all alike has no AUC, and is left out of that mean."""
    names = dict.fromkeys(name for found in each for name in found)
    figures = {name: [found[name] for found in each if name in found] for name in names}
    return {name: sum(found) / len(found) for name, found in figures.items()}


def _of_numbers(y: Floats, predicted: Floats, weights: Weights) -> dict[str, float]:
    error, spread = (weights.mean(np.square(y - each)) for each in (predicted, weights.mean(y)))
    return {
        "rmse": math.sqrt(error),
        "mae": weights.mean(np.abs(y - predicted)),
        "r2": 1 - error / spread if spread else float(not error),
    }


def _of_classes(y: Floats, raw: Floats, weights: Weights) -> dict[str, float]:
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
