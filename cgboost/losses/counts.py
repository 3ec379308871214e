"""Losses for counts and amounts, under a log link.

Each is half the deviance, without the terms that depend only on y.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cgboost.losses.compiled import CompiledLoss, CompiledObjective, Option
from cgboost.losses.objective import Scored, Targets
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats


class LogLinkObjective(CompiledObjective):
    loss: LogLinkLoss
    step_slack, guesses_exactly = 1.0, True

    def first_guess(self) -> Floats:
        return log([self.weights.mean(self.y)])

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        if (least := self.loss._least_share) < 1:
            # However much too high a leaf's prediction is, its Newton step is only about -1, so
            # the small targets would need hundreds of rounds. The ratio of the leaf's targets to
            # its predictions can be recovered from the step, and its log is the exact move.
            down, power = np.minimum(newton_steps, 0), self.loss.power
            ratio = (1 + (2 - power) * down) / (1 - (power - 1) * down)
            exact = log(np.maximum(ratio, least))
            newton_steps = np.where(exact < down, exact, newton_steps)
        return super().damped(newton_steps, rate)


class LogLinkLoss(CompiledLoss):
    link = "log"
    power: float  # the variance is proportional to the mean raised to this power
    _objective = LogLinkObjective
    # The lowest mean target of any group of rows, as a share of the whole table's mean.
    # `training/fitting/sizes.py` sets it where the groups are very unequal.
    _least_share = 1.0

    def check_target(self, y: Floats) -> None:
        if y.min() < 0:
            raise ValueError(f"the {self.name} loss needs y >= 0, but y has negative {y.min():g}")

    def _hessian_scale(self, targets: Targets) -> float:
        # A penalty on the scale of the mean target would stop a group of far smaller targets from
        # learning, so the scale is that of the smallest group.
        size = targets.weights.mean(targets.y) * self._least_share
        return size if self.power == 1 else float(exp((2 - self.power) * log(size)))

    def _shift(self, held: Scored | None, training: Callable[[], Scored], pool: Pool) -> float:
        """A higher power weighs rows by their predictions, so their total comes out low."""
        if self.power <= 1:
            return 0.0
        targets, raw = training()
        observed, predicted = map(targets.weights.mean, (targets.y, exp(raw)))
        return float(log(observed / predicted)) if observed else 0.0


class Poisson(LogLinkLoss):
    """A loss for counts, whose variance is proportional to the mean."""

    name, power = "poisson", 1.0


class Gamma(LogLinkLoss):
    """A loss for positive amounts, whose variance is proportional to the mean squared."""

    name, power = "gamma", 2.0

    def check_target(self, y: Floats) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"the gamma loss needs positive y, but y has {y.min():g}; tweedie allows zeros"
            )


class Tweedie(LogLinkLoss):
    """A loss for amounts that are often zero, whose variance is proportional to `mean**power`."""

    name, _option = "tweedie", Option("power", "tweedie_power")

    def __init__(self, power: float = 1.5) -> None:
        if not 1 < power < 2:
            raise ValueError(f"Tweedie's power must be between 1 and 2, not {power!r}")
        self.power = power
