"""Losses of the residual `y - raw`. Each has an exact minimiser for a leaf."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from cgboost.losses.compiled import CompiledLoss, CompiledObjective, Option
from cgboost.losses.objective import Scored
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Segments, Weights, reduce


class SquaredObjective(CompiledObjective):
    has_curvature = True

    def best_start(self, offset: Floats | None) -> Floats:
        residuals = self.y if offset is None else self.y - offset[0]
        mean = self.weights.mean(residuals)
        return np.array([mean + self.weights.mean(residuals - mean)])  # exact for a constant y

    def best_step(self, raw: Floats, direction: Floats, weights: Weights) -> float:
        longest = weights.largest(direction) or 1.0
        unit = direction[0] / longest
        length = weights.mean(unit * unit)
        return weights.mean((self.y - raw[0]) * unit) / length / longest if length else 0.0


class ResidualObjective(CompiledObjective, ABC):
    @abstractmethod
    def centres(self, residuals: Floats, leaves: Segments | None) -> Floats: ...

    def best_start(self, offset: Floats | None) -> Floats:
        return self.centres(self.y if offset is None else self.y - offset[0], None)

    def best_shifts(self, raw: Floats, output: int, leaves: Segments) -> Floats:
        return self.centres(self.y - raw[0], leaves)


class QuantileObjective(ResidualObjective):
    def centres(self, residuals: Floats, leaves: Segments | None) -> Floats:
        return reduce.quantiles(residuals, self.parameter, self.weights, leaves, self.pool)

    def best_step(self, raw: Floats, direction: Floats, weights: Weights) -> float:
        # As a function of the step, the loss is again a pinball loss, so the best step is a
        # weighted quantile of residual / direction. A row that moves down has its two slopes
        # swapped, which changes the level of that quantile.
        move = direction[0]
        reach = np.abs(move) / (np.abs(move).max() or 1.0)
        reach[reach < 1e-100] = 0
        if (mean_reach := weights.mean(reach)) == 0:
            return 0.0
        level = weights.mean(reach * np.where(move > 0, self.parameter, 1 - self.parameter))
        steps = np.divide(self.y - raw[0], move, out=np.zeros(len(move)), where=reach > 0)
        pull = Weights.of(reach if weights.values is None else reach * weights.values)
        return float(reduce.quantiles(steps, level / mean_reach, pull, None, self.pool)[0])


class HuberObjective(ResidualObjective):
    def adapt(self, raw: Floats) -> None:
        sizes = np.abs(self.y - raw[0])
        delta = reduce.quantiles(sizes, self.loss._parameter(), self.weights, None, self.pool)[0]
        # Where nearly every row is fitted exactly, a delta of 0 would stop the rest from learning.
        self.parameter = float(delta) or self.weights.mean(sizes)

    def centres(self, residuals: Floats, leaves: Segments | None) -> Floats:
        return reduce.huber_centres(residuals, self.parameter, self.weights, leaves, self.pool)

    def best_start(self, offset: Floats | None) -> Floats:
        residuals = self.y if offset is None else self.y - offset[0]
        median = reduce.quantiles(residuals, 0.5, self.weights, None, self.pool)
        self.adapt((self.y - residuals + median)[None])
        return median + self.centres(residuals - median, None)


class SquaredError(CompiledLoss):
    """Half the squared residual. The model predicts the mean."""

    name, link = "squared_error", "identity"
    _objective, _writes_hessian = SquaredObjective, False

    def hessian(self, y: Floats, raw: Floats) -> Floats:
        return np.ones(np.shape(raw))

    def _in_words(self, mean: float) -> str:
        return f"RMSE {np.sqrt(2 * mean):.5g}"


class AbsoluteError(CompiledLoss):
    """The absolute value of the residual. The model predicts the median."""

    name, link = "absolute_error", "identity"
    _needs_quantiles = True
    _objective, _writes_hessian = QuantileObjective, False

    def _parameter(self) -> float:
        return 0.5

    def _in_words(self, mean: float) -> str:
        return f"MAE {mean:.5g}"


class Quantile(CompiledLoss):
    """The pinball loss. The model predicts the quantile at `level`."""

    name, link = "quantile", "identity"
    _option, _needs_quantiles = Option("level", "quantile"), True
    _objective, _writes_hessian = QuantileObjective, False

    def __init__(self, level: float = 0.5) -> None:
        if not 0 < level < 1:
            raise ValueError(f"a quantile level must be between 0 and 1, not {level!r}")
        self.level = level

    def _shift(self, held: Scored | None, training: Callable[[], Scored], pool: Pool) -> float:
        """A quantile fits its training rows too closely, so it is set on held-out ones."""
        if held is None:
            return 0.0
        targets, raw = held
        return float(reduce.quantiles(targets.y - raw, self.level, targets.weights, None, pool)[0])


class Huber(CompiledLoss):
    """A loss that squares residuals up to the `quantile` of their sizes, and is linear beyond."""

    name, link = "huber", "identity"
    _option, _needs_quantiles = Option("quantile", "huber_quantile"), True
    _objective, _writes_hessian = HuberObjective, False

    def __init__(self, quantile: float = 0.9) -> None:
        if not 0 < quantile <= 1:
            raise ValueError(f"Huber's quantile must be above 0 and at most 1, not {quantile!r}")
        self.quantile = quantile
