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
from cgboost.losses.objective import Objective
from cgboost.model.line import Line
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights
from cgboost.training import constraints
from cgboost.training.families.base import Spec
from cgboost.training.fitting.member import Member
from cgboost.training.problem import Problem

_REACH = 16  # A line is level from at least this many times as far as any training row lies.
_SHARES = 1.0, 0.9, 0.75, 0.6, 0.45, 0.3
_MOST_STEPS, _CLOSE_ENOUGH = 12, 1e-4


def check(member: Member, features: Features) -> None:
    """Refuses a member of the user's that cannot be fitted."""
    line, inputs = member.line, {*features.inputs.tolist()} - {*member.dropped}
    if not inputs and not member.derived:
        raise ValueError("blend has a member that drops every column")
    if (time := member.time) is not None and (
        time not in features.inputs
        or features.schema.n_levels[time]
        or features.schema.columns[time].is_sparse
    ):
        raise ValueError("in blend, 'until' and 'after' must name a column of times or numbers")
    if isinstance(line, int):
        if line not in inputs or features.schema.n_levels[line]:
            raise ValueError(
                f"there can be no trend along {features.schema.label(line)}: it needs a column of "
                "times or numbers that is a feature"
            )
    elif not (member.has_trees if line is None else line.is_score):
        raise ValueError(
            "in blend, an opening must be a score such as a linear one, and a member without trees "
            "needs an opening or a trend"
        )


def add(booster: Booster[Any], member: Member, features: Features, problem: Problem) -> None:
    """Each output follows its own score, or else the one that best predicts its gradient."""
    weights, model, scores = booster.weights, booster.model, booster.scores.copy()
    signs = constraints.monotone_directions(problem.plan["monotonic_cst"], features.schema, 2)
    named: dict[int, Any] = {}  # each class's own score
    if isinstance(member.line, Spec):
        derived, span = features.spans[member.derived.index(member.line)]
        if problem.model.task.heads[0].are_classes:
            places = {it[it.index("[") :]: at for at, it in enumerate(derived.captions, span.start)}
            named = {
                k: places.get(f"[{it}]") for k, it in enumerate(problem.model.task.output_names)
            }
        values = {it: booster.table.finite(it) for it in range(span.start, span.stop)}
    else:
        feature = int(np.flatnonzero(features.inputs == member.line)[0])
        values = {feature: booster.table.finite(feature)}
    scaled = {it: found for it in values if (found := _scaled(values[it], weights))}
    # Trees take a part of each step, and so count much of one gain again and again.
    rate = min(booster.recipe.learning_rate, 1)
    for objective, outputs in booster.heads if scaled else ():
        chosen = [
            own
            if (own := named.get(output)) in scaled
            else max(scaled, key=lambda it: abs(_pull(gradient, scaled[it][0], weights)))
            for output, gradient in enumerate(objective.gradient, outputs.start)
        ]
        units = np.array([scaled[feature][0] for feature in chosen])
        before = objective.evaluate(scores[outputs])
        job = objective, scores[outputs], units, weights, booster.recipe.fits_start
        if objective.has_curvature and objective.hessian is not None:
            # A class that its score parts cleanly would get a boundless slope, were it its own.
            sizes = np.array([scaled[it][2] * (it == named.get(k)) for k, it in enumerate(chosen)])
            slopes, shifts = _newton(*job, problem.rules.has_classes, sizes)
        else:
            slopes, shifts = _descend(*job)
        if (
            isinstance(member.line, Spec)
            and problem.rules.has_classes
            and objective.hessian is not None
        ):
            share = _tempered(objective, scores[outputs], slopes[:, None] * units + shifts[:, None])
            slopes, shifts = share * slopes, share * shifts
        if isinstance(member.line, Spec) and member.line.is_prediction:
            # A fitted intercept would suit the largest series, and swamp the smallest.
            _, centre, size = scaled[chosen[0]]
            slopes, shifts = np.full(len(chosen), size), centre - model.start[outputs]
        if isinstance(member.line, Spec) and len(slopes) == 1 and slopes[0] < 0:
            continue  # Held-out blocks make a score of noise look like the opposite of the target.
        if signs is not None and slopes[0] * signs[features.sources[chosen[0]]] < 0:
            continue
        scores[outputs] += slopes[:, None] * units + shifts[:, None]
        model.start[outputs] += shifts
        gain = (
            max(before - objective.evaluate(scores[outputs]), 0) * 2 * weights.total / len(chosen)
        )
        for output, (feature, slope) in enumerate(
            zip(chosen, slopes.tolist(), strict=True), outputs.start
        ):
            _, centre, size = scaled[feature]
            ends = centre - _REACH * size, centre + _REACH * size
            model.lines.append(
                Line(feature, output, slope / size, centre, *ends, gain / (rate * (2 - rate)))
            )
    booster.restart(scores)


def _descend(
    objective: Objective, raw: Floats, units: Floats, weights: Weights, may_shift: bool
) -> tuple[Floats, Floats]:
    """Each output's slope and intercept, by turns."""
    slopes, shifts = np.zeros((2, len(units)))
    for _ in range(_MOST_STEPS):
        objective.evaluate(moved := raw + slopes[:, None] * units + shifts[:, None])
        pairs = zip(objective.gradient, units, strict=True)
        steps = np.array([_pull(*pair, weights) for pair in pairs])
        steps *= (size := objective.best_step(moved, steps[:, None] * units, weights))
        slopes += steps
        if may_shift:
            shifts = objective.best_start(raw + slopes[:, None] * units)
        if not size or np.abs(steps).max() <= _CLOSE_ENOUGH * np.abs(slopes).max():
            break
    return slopes, shifts


def _newton(
    objective: Objective,
    raw: Floats,
    units: Floats,
    weights: Weights,
    may_shift: bool,
    has_classes: bool,
    sizes: Floats,
) -> tuple[Floats, Floats]:
    """Each step is halved until the loss falls. Slopes that have `sizes` keep to their ratios."""
    found, loss = np.zeros((2, len(units))), objective.evaluate(raw)
    for _ in range(2 * _MOST_STEPS if not has_classes or loss * weights.total > 1 else 0):
        figures = []
        for g, h, unit in zip(
            objective.gradient, np.asarray(objective.hessian), units, strict=True
        ):
            total = weights.mean(h) or math.inf
            # A line that turns at the middle keeps its level.
            turned = unit - (middle := weights.mean(h * unit) / total * may_shift)
            level = -weights.mean(g) / total * may_shift
            figures.append(
                (-weights.mean(g * turned), weights.mean(h * turned * turned), middle, level)
            )
        pulls, curvatures, middles, levels = np.array(figures).T
        turns = pulls / np.where(curvatures, curvatures, math.inf)
        shared = math.fsum(sizes * pulls) / (math.fsum(sizes * sizes * curvatures) or math.inf)
        turns = np.where(sizes, sizes * shared, turns)
        step = np.array([turns, levels - middles * turns])
        for _ in range(_MOST_STEPS):
            slopes, shifts = found + step
            if (
                lower := objective.evaluate(raw + slopes[:, None] * units + shifts[:, None])
            ) < loss:
                break
            step /= 2
        else:
            break
        found, loss = found + step, lower
        # Classes that a score parts cleanly would draw the slope on for ever.
        is_parted = has_classes and loss * weights.total < 1
        if is_parted or np.abs(step).max() <= _CLOSE_ENOUGH * np.abs(found).max():
            break
    return found[0], found[1]


def _tempered(objective: Objective, raw: Floats, moves: Floats) -> float:
    """The best share of a line, had one row of each class been of another (Platt, 1999)."""
    weights = objective.weights
    doubt = 2 * weights.mean(np.abs(moves).max(axis=0)) / weights.total
    return min(_SHARES, key=lambda it: objective.evaluate(raw + it * moves) + it * doubt)


def _pull(gradient: Floats, unit: Floats, weights: Weights) -> float:
    """A multiple of the feature's correlation with the way down."""
    gradient = gradient / (weights.largest(gradient) or 1.0)
    return -weights.mean(gradient * unit) / math.sqrt(weights.mean(unit * unit) or 1.0)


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
