"""Losses for counts and amounts, under a log link: half the deviance, less terms in y alone."""

from __future__ import annotations

import numpy as np

from cgboost.losses.compiled import CompiledLoss, CompiledObjective, Option
from cgboost.runtime._elementary import exp, log
from cgboost.runtime.arrays import Floats

_WIDE_RATIO = 20.0


class LogLinkObjective(CompiledObjective):
    loss: LogLinkLoss
    step_slack = 1.0
    # Not a `cached_property`, whose lock in Python 3.11 would deadlock workers in one process.
    _known_sizes: tuple[float, float] | None = None

    def first_guess(self) -> Floats:
        return log([self.weights.mean(self.y)])

    @property
    def _sizes(self) -> tuple[float, float]:
        self._known_sizes = self._known_sizes or self._find_sizes()
        return self._known_sizes

    def _find_sizes(self) -> tuple[float, float]:
        """The target's mean, and a size that its smaller values share if they are far below it."""
        mean, is_positive = self.weights.mean(self.y), self.y > 0
        if mean == 0:
            return mean, mean
        # The power mean of exponent -1/2 follows the small values, but not a stray tiny one.
        inverse_roots = is_positive / np.sqrt(np.where(is_positive, self.y, 1.0))
        root = self.weights.mean(is_positive) / self.weights.mean(inverse_roots)
        return mean, root * root if mean > _WIDE_RATIO * root * root else mean

    def hessian_scale(self) -> float:
        """About one row's hessian, so that a default penalty does not depend on y's unit."""
        # On a target of very unequal sizes, a penalty as large as the mean freezes the small ones.
        size, power = self._sizes[1], self.loss.power
        return size if power == 1 else float(exp((2 - power) * log(size)))

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        mean, small = self._sizes
        if small < mean:
            # Newton's step down is about 1 however far too high a leaf is, so the small values
            # would need hundreds of rounds. The step tells the leaf's ratio to its prediction.
            down, power = np.minimum(newton_steps, 0), self.loss.power
            ratio = (1 + (2 - power) * down) / (1 - (power - 1) * down)
            exact = log(np.maximum(ratio, small / mean))
            newton_steps = np.where(exact < down, exact, newton_steps)
        return super().damped(newton_steps, rate)


class LogLinkLoss(CompiledLoss):
    link = "log"
    power: float  # of the mean, to which the variance is proportional
    _objective = LogLinkObjective

    def check_target(self, y: Floats) -> None:
        if y.min() < 0:
            raise ValueError(f"the {self.name} loss needs y >= 0, but y has negative {y.min():g}")


class Poisson(LogLinkLoss):
    """For counts: the variance is proportional to the mean."""

    name, power = "poisson", 1.0


class Gamma(LogLinkLoss):
    """For positive amounts: the variance is proportional to the mean squared."""

    name, power = "gamma", 2.0

    def check_target(self, y: Floats) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"the gamma loss needs positive y, but y has {y.min():g}; tweedie allows zeros"
            )


class Tweedie(LogLinkLoss):
    """For amounts that are often zero: the variance is proportional to the mean to `power`."""

    name, _option = "tweedie", Option("power", "tweedie_power")

    def __init__(self, power: float = 1.5) -> None:
        if not 1 < power < 2:
            raise ValueError(f"Tweedie's power must be between 1 and 2, not {power!r}")
        self.power = power
