"""Weighs forests against each other on held-out rows."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from cgboost.boosting.booster import mean_loss
from cgboost.boosting.validation import Evaluator, cost_of, pooled
from cgboost.runtime.arrays import Floats

_PICKS_FOR_A_MEMBER = 2
_LEAST_GAIN = 0.001  # of the cost, for which another forest is worth its size


def weigh(
    scores: list[list[Floats]], evaluators: list[Evaluator], most_members: int, scale: float
) -> tuple[dict[int, float], list[Floats], float]:
    """Picks forests greedily, with replacement, starting from the first (Caruana et al., 2004).

    `scores` has each forest's for each fold. `scale` is the size of the cost. Returns the weights
    of those picked, and the blend's scores and cost.
    """
    picks, sums = [0], scores[0]
    best = cost_of(pooled(evaluators, sums)), [0], sums
    for count in range(
        2,
        _PICKS_FOR_A_MEMBER * max(most_members, 3) + 1
        if len(scores) > 1 and most_members > 1
        else 0,
    ):
        options = []
        for pick in range(len(scores)) if len({*picks}) < most_members else sorted({*picks}):
            means = [(total + each) / count for total, each in zip(sums, scores[pick], strict=True)]
            fee = _LEAST_GAIN * scale * (len({*picks, pick}) - 1)
            options.append((cost_of(pooled(evaluators, means)) + fee, [*picks, pick], means))
        found = min(options, key=lambda option: option[0])
        picks = found[1]
        sums = [total + each for total, each in zip(sums, scores[picks[-1]], strict=True)]
        best = min(best, found, key=lambda option: option[0])
    return {pick: n / len(best[1]) for pick, n in Counter(best[1]).most_common()}, best[2], best[0]


def is_clear(
    gain: float,
    ours: list[Floats],
    theirs: list[Floats],
    evaluators: list[Evaluator],
    n_errors: float,
) -> bool:
    """Whether one model's gain over another is above so many of its standard errors.

    A row's share of the gain is the slope of its loss midway, times the difference in its score.
    """
    if evaluators[0].metric is not None:  # A scorer has no figure for each row.
        return gain > 0
    total, variance = sum(each.data.weights.total for each in evaluators), 0.0
    for evaluator, one, other in zip(evaluators, ours, theirs, strict=True):
        weights, loss = evaluator.data.weights, mean_loss(evaluator.heads, (one + other) / 2)
        slopes = np.vstack([objective.gradient for objective, _ in evaluator.heads])
        gains = (slopes * (one - other)).sum(axis=0) / len(evaluator.heads)
        if evaluator.is_relative:
            gains *= cost_of(pooled(evaluators, ours)) / (loss or 1.0)
        unit = weights.largest(gains := gains - weights.mean(gains)) or 1.0
        own = 1.0 if weights.values is None else weights.values
        variance += weights.mean(own * np.square(gains / unit)) * unit * unit * weights.total
    return gain > n_errors * math.sqrt(variance) / total
