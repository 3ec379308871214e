"""The straight line that a member may start with, so that its trees only have to correct it.

Along the time, it carries a trend past the training period, where trees stay level. Along a derived
score, it makes any model that is not a forest a member of a blend.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.features.features import Features
from cgboost.model.line import Line
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights
from cgboost.training import constraints
from cgboost.training.fitting.member import Member
from cgboost.training.problem import Problem

_REACH = 16  # A line is level from at least this many times as far as any training row lies.


def check(member: Member, features: Features) -> None:
    """Refuses a member of the user's that cannot be fitted."""
    line, inputs = member.line, {*features.inputs.tolist()} - {*member.dropped}
    if not inputs and not member.derived:
        raise ValueError("blend has a member that drops every column")
    if isinstance(line, int):
        if line not in inputs or features.schema.n_levels[line]:
            raise ValueError(
                f"there can be no trend along {features.schema.label(line)}: it needs a column of "
                "times or numbers that is a feature"
            )
    elif not (member.has_trees if line is None else line.is_score):
        raise ValueError(
            "in blend, an opening must be a linear or kernel score, and a member without trees "
            "needs an opening or a trend"
        )


def fit(booster: Booster[Any], member: Member, features: Features, problem: Problem) -> list[Line]:
    """Each output follows whichever of the line's features best predicts its gradient."""
    assert member.line is not None
    if isinstance(member.line, int):
        choices = [features.inputs.tolist().index(member.line)]
    else:
        span = features.spans[member.derived.index(member.line)][1]
        choices = list(range(span.start, span.stop))
    weights, lines = booster.weights, []
    scaled = {it: found for it in choices if (found := _scaled(booster.table.finite(it), weights))}
    signs = constraints.monotone_directions(problem.plan["monotonic_cst"], features.schema, 2)
    # Trees take a part of each step, and so count much of one gain again and again.
    rate = min(booster.recipe.learning_rate, 1)
    for objective, outputs in booster.heads if scaled else ():
        best = [_best(scaled, gradient, weights) for gradient in objective.gradient]
        hessians = np.ones(len(best)) if objective.hessian is None else objective.hessian
        direction = np.array([pull * scaled[feature][0] for feature, pull in best])
        gains = [
            weights.mean(gradient * own) ** 2 / max(weights.mean(hessian * own * own), 1e-300)
            for gradient, hessian, own in zip(objective.gradient, hessians, direction, strict=True)
        ]
        step = objective.best_step(booster.scores[outputs], direction, weights)
        for output, ((feature, pull), gain) in enumerate(
            zip(best, gains, strict=True), outputs.start
        ):
            _, centre, size = scaled[feature]
            slope, reach = step * pull / size, _REACH * size
            if slope and (signs is None or slope * signs[features.sources[feature]] >= 0):
                gain *= weights.total / (rate * (2 - rate))
                lines.append(
                    Line(feature, output, slope, centre, centre - reach, centre + reach, gain)
                )
    return lines


def _scaled(values: Floats, weights: Weights) -> tuple[Floats, float, float] | None:
    """A feature from -1 to 1, with the centre and the size that it was scaled by."""
    is_seen, values = ~np.isnan(values), np.nan_to_num(values.astype(np.float64))
    if not 0 < weights.largest(values) < 1e100:
        return None
    centre = weights.mean(values) / weights.mean(is_seen)
    moves = (values - centre) * is_seen
    if (largest := weights.largest(moves)) < max(1e-14 * abs(centre), 1e-100):
        return None
    size = math.ldexp(1.0, math.frexp(largest)[1])  # An exact one would give a row's score away.
    return (moves / size).clip(-1, 1), centre, size


def _best(scaled: dict[int, Any], gradient: Floats, weights: Weights) -> tuple[int, float]:
    """The feature, and its correlation with the way down."""
    gradient = gradient / (weights.largest(gradient) or 1.0)
    pulls = {
        feature: -weights.mean(gradient * unit) / math.sqrt(weights.mean(unit * unit) or 1.0)
        for feature, (unit, *_) in scaled.items()
    }
    return max(pulls.items(), key=lambda item: abs(item[1]))
