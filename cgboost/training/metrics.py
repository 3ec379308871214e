"""How a model did on held-out rows, in the units that people know."""

from __future__ import annotations

import math
from collections.abc import Callable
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
        areas = [_areas(scores[k], labels == k, sizes) for k in present[is_binary:][:100]]
        figures["auc"], figures["average_precision"] = (
            sum(it) / len(it) for it in zip(*areas, strict=True)
        )
    return figures


def _areas(scores: Floats, is_positive: Any, weights: Floats) -> tuple[float, float]:
    """The AUC, in which a tie counts half, and the average precision."""
    places = np.unique(scores, return_inverse=True)[1]
    positive, negative = (
        np.bincount(places, weights * side) for side in (is_positive, ~is_positive)
    )
    below = np.cumsum(negative) - negative / 2
    precisions = np.cumsum(positive[::-1]) / np.cumsum((positive + negative)[::-1])
    auc, precision = (positive * below).sum() / negative.sum(), (positive[::-1] * precisions).sum()
    return float(auc / positive.sum()), float(precision / positive.sum())


def of_amounts(
    y: Floats, raw: Floats, offset: Floats, weights: Weights, power: float
) -> dict[str, float]:
    """Under a log link. Both figures give no credit for the offset, such as an exposure."""
    if not weights.mean(y) > 0:
        return {}
    sizes = np.ones(len(y)) if weights.values is None else weights.values
    relative = offset - offset.max()
    level = log(
        weights.mean(y * exp((1 - power) * relative)) / weights.mean(exp((2 - power) * relative))
    )
    ours, plain = (weights.mean(_deviance(y, it, power)) for it in (raw, level + relative))
    places = np.unique(raw - offset, return_inverse=True)[1]
    exposures, amounts = (np.bincount(places, sizes * it) for it in (exp(relative), y))
    area = (exposures * (np.cumsum(amounts) - amounts / 2)).sum() / exposures.sum() / amounts.sum()
    return {
        "deviance_explained": 1 - ours / plain if plain > 0 else 0.0,
        "gini": float(1 - 2 * area),
    }


def _deviance(y: Floats, raw: Floats, power: float) -> Floats:
    """Half of Tweedie's."""

    def integral(exponent: float) -> Floats:
        if not exponent:
            return np.asarray(log(y) - raw)
        return np.asarray((exp(exponent * log(y)) - exp(exponent * raw)) / exponent)

    return np.asarray(y * integral(1 - power) - integral(2 - power))


def brier(y: Floats, survival: Callable[[Floats], Floats], weights: Weights) -> float:
    """The mean over the event times' deciles, weighted against censoring (Graf et al., 1999)."""
    times, is_censored = np.abs(y), np.signbit(y)
    events = np.sort(times[~is_censored])
    marks = events[np.arange(1, 10) * len(events) // 10]
    at_risk, before = (
        kaplan_meier(times, is_censored, weights, marks),
        kaplan_meier(times, is_censored, weights, np.nextafter(times, -1)),
    )
    scores = []
    for mark, chances, kept in zip(marks, survival(marks).T, at_risk, strict=True):
        lived, died = (
            (times > mark) / max(kept, 1e-9),
            (times <= mark) * ~is_censored / np.maximum(before, 1e-9),
        )
        scores.append(weights.mean(lived * np.square(1 - chances) + died * np.square(chances)))
    return sum(scores) / len(scores)


def kaplan_meier(times: Floats, is_event: Any, weights: Weights, at: Floats) -> Floats:
    distinct, places = np.unique(times, return_inverse=True)
    sizes = np.ones(len(times)) if weights.values is None else weights.values
    at_risk = np.cumsum(np.bincount(places, sizes)[::-1])[::-1]
    curve = np.cumprod(1 - np.bincount(places, sizes * is_event) / at_risk)
    return np.asarray(np.append(1.0, curve)[np.searchsorted(distinct, at, "right")])
