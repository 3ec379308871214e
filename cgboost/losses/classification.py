"""Losses for classes."""

from __future__ import annotations

from cgboost.losses.compiled import CompiledLoss, CompiledObjective
from cgboost.model import links
from cgboost.runtime._elementary import log
from cgboost.runtime.arrays import Floats


class ClassObjective(CompiledObjective):
    guesses_exactly = True

    def first_guess(self) -> Floats:
        shares = [self.weights.mean(self.y == k) for k in range(max(self.n_outputs, 2))]
        return links.class_scores(log(shares), self.loss.link or "logit")


class LogLoss(CompiledLoss):
    """The negative log of the probability given to the true class."""

    name, link = "log_loss", "logit"
    _objective = ClassObjective


class Exponential(CompiledLoss):
    """AdaBoost's loss, for two classes: exp(-margin). The raw score is half the log odds."""

    name, link = "exponential", "half_logit"
    _objective = ClassObjective

    def check_target(self, y: Floats) -> None:
        if y.max() > 1:
            raise ValueError(
                "Only binary classification is supported. "
                f"The exponential loss is for two classes, but y has {y.max() + 1:.0f}; "
                "use loss='log_loss'"
            )
