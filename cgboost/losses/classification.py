"""Losses for classes."""

from __future__ import annotations

from cgboost.losses.compiled import CompiledLoss, CompiledObjective
from cgboost.model import links
from cgboost.runtime._elementary import log
from cgboost.runtime.arrays import Floats


class ClassObjective(CompiledObjective):
    guesses_exactly = True

    def first_guess(self) -> Floats:
        if self.n_outputs > 1:
            shares = [self.weights.mean(self.y == k) for k in range(self.n_outputs)]
        else:  # An outcome that no row has is rare, but not impossible.
            unseen = 0.5 / (self.weights.total + 1)
            shares = [self.weights.mean(side) or unseen for side in (1 - self.y, self.y)]
        return links.class_scores(log(shares), self.loss.link or "logit")


class LogLoss(CompiledLoss):
    """The negative log of the probability given to the true class. It also fits shares."""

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
