"""Weighs forests against each other on held-out rows."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from cgboost.boosting.booster import mean_loss
from cgboost.boosting.validation import Evaluator, cost_of, pooled
from cgboost.runtime.arrays import Floats

_PICKS_FOR_A_MEMBER = 2
_SHARES = 0.0, 0.1, 0.25, 0.5
_LEAST_GAIN = 0.001  # of the cost, for which another forest is worth its size


def weigh(
    scores: list[list[Floats]],
    evaluators: list[Evaluator],
    most_members: int,
    scale: float,
    are_lines: list[bool],
    second: int = 0,
) -> tuple[dict[int, float], list[Floats], float]:
    """Picks forests greedily, with replacement, as Caruana et al. (2004) do.

    It starts from the first and `second`. Members that `are_lines` alone count as no forests.
    `scores` has each forest's for each fold. `scale` is the size of the cost. Returns the weights
    of those picked, and the blend's scores and cost.
    """
    picks = list(dict.fromkeys([0, second]))
    sums = [sum(own[1:], own[0]) for own in zip(*(scores[pick] for pick in picks), strict=True)]
    means = [total / len(picks) for total in sums]
    best = cost_of(pooled(evaluators, means)) + _LEAST_GAIN * scale * (len(picks) - 1), picks, means
    n_picks = _PICKS_FOR_A_MEMBER * max(most_members, 3) * (len(scores) > 1 and most_members > 1)
    for count in range(len(picks) + 1, n_picks + 1):
        options = []
        is_full = sum(not are_lines[pick] for pick in {*picks}) >= most_members
        for pick in range(len(scores)):
            if is_full and pick not in picks and not are_lines[pick]:
                continue
            means = [(total + each) / count for total, each in zip(sums, scores[pick], strict=True)]
            fee = _LEAST_GAIN * scale * (len({*picks, pick}) - 1)
            options.append((cost_of(pooled(evaluators, means)) + fee, [*picks, pick], means))
        found = min(options, key=lambda option: option[0])
        picks = found[1]
        sums = [total + each for total, each in zip(sums, scores[picks[-1]], strict=True)]
        best = min(best, found, key=lambda option: option[0])
    return {pick: n / len(best[1]) for pick, n in Counter(best[1]).most_common()}, best[2], best[0]


def constant(evaluator: Evaluator) -> Floats:
    """The best scores for its rows that know nothing of them."""
    offset, (_, n_rows) = evaluator.data.offset, evaluator.data.y.shape
    starts = [
        it.best_start(offset if offset is None else offset[own]) for it, own in evaluator.heads
    ]
    return np.zeros(n_rows) + np.concatenate(starts)[:, None] + (0 if offset is None else offset)


def gain(ours: list[Floats], theirs: list[Floats], evaluators: list[Evaluator]) -> float:
    """The most that a share of another model lowers the cost, on the folds that both have."""
    pairs = list(zip(ours, theirs, strict=False))
    costs = [
        cost_of(pooled(evaluators, [one + share * (other - one) for one, other in pairs]))
        for share in _SHARES
    ]
    return costs[0] - min(costs)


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
