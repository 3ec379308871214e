"""The choices that the boosting loop works by, with nothing left on "auto"."""

from __future__ import annotations

from typing import NamedTuple

from cgboost.data.dataset import Dataset
from cgboost.losses.base import Loss
from cgboost.losses.objective import Objective, Targets
from cgboost.runtime._pool import Pool


class Head(NamedTuple):
    """An objective and the outputs that it scores."""

    objective: Objective
    outputs: slice


class Recipe(NamedTuple):
    losses: list[Loss]  # one for each target or quantile level; classes share one
    n_outputs: int
    method: str
    learning_rate: float
    subsample: float
    key: int  # seeds every random choice
    fits_start: bool

    def heads(self, data: Dataset, pool: Pool) -> list[Head]:
        width = self.n_outputs // len(self.losses)
        return [
            Head(
                loss._bind(
                    Targets(data.y[i % len(data.y)], data.weights, width, data.groups), pool
                ),
                slice(i * width, (i + 1) * width),
            )
            for i, loss in enumerate(self.losses)
        ]
