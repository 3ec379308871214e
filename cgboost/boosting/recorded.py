"""A booster that only repeats the rounds of a model that is fitted already."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cgboost.model.ensemble import Ensemble
from cgboost.runtime.arrays import Floats


class Recorded:
    def __init__(
        self, done: Ensemble[Any], steps: Floats, losses: Sequence[float] | Floats
    ) -> None:
        self.model, self.loss = done.first(0), losses[0]
        self.rounds = zip(done.rounds, steps.tolist(), losses, strict=False)

    def advance(self) -> list[float]:
        members, steps, self.loss = next(self.rounds)
        self.model.rounds.append(members)
        return list(steps)
