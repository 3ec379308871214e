"""Losses for counts and amounts, under a log link: half the deviance, less terms in y alone."""

from __future__ import annotations

import numpy as np

from cgboost.losses.compiled import CompiledLoss, CompiledObjective, Option
from cgboost.runtime._elementary import exp, log
from cgboost.runtime.arrays import Floats


class LogLinkObjective(CompiledObjective):
    loss: LogLinkLoss
    step_slack = 1.0

    def first_guess(self) -> Floats:
        return log([self.weights.mean(self.y)])

    def hessian_scale(self) -> float:
        """About one row's hessian, so that a default penalty does not depend on y's unit."""
        # A penalty as large as the mean would freeze any group of rows that is far smaller.
        size, power = self.weights.mean(self.y) * self.loss._least_share, self.loss.power
        return size if power == 1 else float(exp((2 - power) * log(size)))

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        if (least := self.loss._least_share) < 1:
            # Newton's step down is about 1 however far too high a leaf is, so the small values
            # would need hundreds of rounds. The step tells the leaf's ratio to its prediction.
            down, power = np.minimum(newton_steps, 0), self.loss.power
            ratio = (1 + (2 - power) * down) / (1 - (power - 1) * down)
            exact = log(np.maximum(ratio, least))
            newton_steps = np.where(exact < down, exact, newton_steps)
        return super().damped(newton_steps, rate)


class LogLinkLoss(CompiledLoss):
    link = "log"
    power: float  # of the mean, to which the variance is proportional
    _objective = LogLinkObjective
    _least_share = 1.0  # of the mean target, in the smallest group of rows; see `training/sizes.py`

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
