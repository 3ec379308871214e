"""Losses for counts and amounts, under a log link: half the deviance, less terms in y alone."""

from __future__ import annotations

import numpy as np

from cgboost.losses.compiled import CompiledLoss, CompiledObjective, loops
from cgboost.runtime.arrays import Floats


class LogLinkObjective(CompiledObjective):
    def first_guess(self) -> Floats:
        return loops.log([self.weights.mean(self.y)])

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        # A leaf whose rows are r times their prediction needs log r, but Newton's step is r - 1:
        # on a rare large count that overflows. Only steps well past the minimiser are cut.
        limit = 1 + loops.log(1 + np.abs(newton_steps))
        return np.asarray(np.clip(newton_steps * rate, -limit, limit))


class LogLinkLoss(CompiledLoss):
    link = "log"
    _objective = LogLinkObjective

    def check_target(self, y: Floats) -> None:
        if y.min() < 0:
            raise ValueError(f"the {self.name} loss needs y >= 0, but y has negative {y.min():g}")


class Poisson(LogLinkLoss):
    """For counts: the variance is proportional to the mean."""

    name = "poisson"


class Gamma(LogLinkLoss):
    """For positive amounts: the variance is proportional to the mean squared."""

    name = "gamma"

    def check_target(self, y: Floats) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"the gamma loss needs positive y, but y has {y.min():g}; tweedie allows zeros"
            )


class Tweedie(LogLinkLoss):
    """For amounts that are often zero: the variance is proportional to the mean to `power`."""

    name = "tweedie"

    def __init__(self, power: float = 1.5) -> None:
        if not 1 < power < 2:
            raise ValueError(f"Tweedie's power must be between 1 and 2, not {power!r}")
        self.power = power

    def _parameter(self) -> float:
        return self.power
