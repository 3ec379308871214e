"""Fits a linear model under the fit's own loss, by conjugate gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cgboost.boosting.recipe import bind
from cgboost.losses.objective import Objective, Targets
from cgboost.losses.regression import SquaredError
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import Weights
from cgboost.training.families.rows import LearningRows

_MOST_HALVINGS, _CLOSE_ENOUGH = 8, 1e-5


class Design(Protocol):
    """A matrix with a row for each learning row. Coefficients are shaped (features, outputs)."""

    def times(self, coefficients: Floats) -> Floats:
        """Shaped (outputs, rows)."""

    def transposed_times(self, values: Floats) -> Floats: ...


class RowLoss:
    """The sum of the loss over some learning rows, by scores that are added to the best constant.

    Where the fit has no link to speak of, it is the squared error of the standardised targets.
    """

    def __init__(self, learning: LearningRows, places: Array) -> None:
        self.learning, self.outputs = learning, learning.outputs
        self.weights, self.targets = learning.weights[places], learning.targets.take(places, 1)
        self.start, self.curvature = np.zeros_like(self.targets), 1.0
        if self.outputs is not None:
            self.data = learning.problem.data.take(learning.rows[places])
            own = self.data.weights.values
            self.weights = np.ones(len(places)) if own is None else own / own.mean()
            [objective] = self._bound(self.weights)
            offset = 0.0 if self.data.offset is None else self.data.offset
            self.start += objective.best_start(self.data.offset)[:, None] + offset
            objective.evaluate(self.start)
            self.curvature = float((np.asarray(objective.hessian) * self.weights).mean())

    def _bound(self, weights: Floats) -> list[Objective]:
        problem, pool, own = self.learning.problem, self.learning.pool, Weights.of(weights)
        if self.outputs is None:
            return [SquaredError()._bind(Targets(y, own), pool) for y in self.targets]
        heads = bind(
            problem.model.task.heads, problem.losses, self.data._replace(weights=own), pool
        )
        return [head.objective for head in heads]

    def of_rows(self, is_used: Array) -> Callable[[Floats], tuple[float, Floats, Floats]]:
        """From scores to the loss, and to each row's weighted gradient and hessian."""
        weights = self.weights * is_used
        if not weights.any():
            return lambda scores: (0.0, 0 * scores, 0 * scores)
        objectives, total = self._bound(weights), float(weights.sum())

        def at(scores: Floats) -> tuple[float, Floats, Floats]:
            parts = np.split(np.ascontiguousarray(self.start + scores), len(objectives))
            loss = sum(each.evaluate(raw) for each, raw in zip(objectives, parts, strict=True))
            gradient, hessian = np.vstack([it.gradient for it in objectives]), objectives[0].hessian
            return total * loss, weights * gradient, weights * (1.0 if hessian is None else hessian)

        return at

    def in_order(self, values: Floats) -> Floats:
        """With the last axis in the order of the learning rows' labels."""
        return np.ascontiguousarray(values if self.outputs is None else values[..., self.outputs])


def minimise(
    design: Design,
    at: Callable[[Floats], tuple[float, Floats, Floats]],
    start: Floats,
    penalised: Callable[[Floats], Floats],
    may_step: Callable[[int], bool],
    conditioned: Callable[[Floats], Floats] = np.asarray,
) -> tuple[Floats, Floats]:
    """The coefficients, and every row's scores. `penalised` multiplies by the penalty's matrix."""
    found, scores, n_steps = start, design.times(start), 0
    (loss, gradient, hessian), pull = at(scores), penalised(found)
    loss += float((found * pull).sum()) / 2
    direction, last_slope, last_size, first_size = 0 * start, 0 * start, np.inf, 0.0
    while not n_steps or may_step(n_steps):
        slope = design.transposed_times(gradient) + pull
        size = float((slope * (down := conditioned(slope))).sum())
        if not size > _CLOSE_ENOUGH * (first_size := first_size or size):
            break
        # This is Polak and Ribière's rule, which forgets a direction that has stopped helping.
        direction = max((size - float((down * last_slope).sum())) / last_size, 0) * direction - down
        move, added = design.times(direction), penalised(direction)
        curvature = float((hessian * move * move).sum() + (direction * added).sum())
        step = -float((slope * direction).sum()) / (curvature or np.inf)
        for _ in range(_MOST_HALVINGS):
            tried, *derivatives = at(scores + step * move)
            tried += float(((found + step * direction) * (pull + step * added)).sum()) / 2
            if tried < loss:
                break
            step /= 2
        else:
            break
        found, scores, pull = found + step * direction, scores + step * move, pull + step * added
        loss, (gradient, hessian), last_slope, last_size = tried, derivatives, slope, size
        n_steps += 1
    return found, scores
