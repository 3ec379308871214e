"""The choices that the boosting loop works by, with nothing left on "auto"."""

from __future__ import annotations

from typing import NamedTuple

from cgboost.data.dataset import Dataset
from cgboost.losses.base import Loss
from cgboost.losses.objective import Objective, Targets
from cgboost.model.tasks import Head
from cgboost.runtime._pool import Pool


class BoundHead(NamedTuple):
    """A head's loss on some rows, and the outputs that it scores."""

    objective: Objective
    outputs: slice


class Recipe(NamedTuple):
    heads: list[Head]
    losses: list[Loss]  # one for each head
    method: str
    learning_rate: float
    subsample: float
    key: int  # seeds every random choice
    fits_start: bool

    def bind(self, data: Dataset, pool: Pool) -> list[BoundHead]:
        return bind(self.heads, self.losses, data, pool)


def bind(heads: list[Head], losses: list[Loss], data: Dataset, pool: Pool) -> list[BoundHead]:
    bound = []
    for (target, outputs, are_classes), loss in zip(heads, losses, strict=True):
        width = outputs.stop - outputs.start
        targets = Targets(data.y[target], data.weights, width, data.groups, are_classes)
        bound.append(BoundHead(loss._bind(targets, pool), outputs))
    return bound
