"""A booster whose rounds are fitted on other threads, a little before the loop asks for them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.model.tree import Tree
from cgboost.runtime.arrays import Floats
from cgboost.runtime.scheduler import Scheduler


class Ahead:
    """It shows only the rounds that were asked for, so the loop cannot tell it from its booster.

    The booster must share no learner or pool. Up to `lead` rounds are wasted if the loop stops.
    """

    def __init__(
        self,
        booster: Booster[Tree],
        scheduler: Scheduler,
        n_rounds: int,
        lead: int,
        shows_scores: bool,
    ) -> None:
        self.model, self.loss, self.scheduler = booster.model, booster.loss, scheduler
        booster.model = self.model.first(len(self.model.rounds))

        def scores() -> Floats:
            return booster.scores.copy() if shows_scores else np.empty(0)

        def fit_round() -> tuple[list[float], list[Tree], float, Floats]:
            return booster.advance(), booster.model.rounds[-1], booster.loss, scores()

        self.scores, self.rounds = scores(), scheduler.start(fit_round, n_rounds, lead)

    def advance(self) -> list[float]:
        steps, trees, self.loss, self.scores = self.scheduler.take(self.rounds)
        self.model.rounds.append(trees)
        return steps


AnyBooster: TypeAlias = Booster[Any] | Ahead
