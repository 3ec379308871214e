"""One model in training: gradient descent in function space, a round at a time."""

from __future__ import annotations

from typing import Generic

import numpy as np

from cgboost.boosting.learner import Bag, Learner
from cgboost.boosting.recipe import BoundHead, Recipe
from cgboost.data.dataset import Dataset
from cgboost.model.ensemble import Ensemble, Predictor
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import derive_key, sample_rows
from cgboost.runtime.arrays import Floats, Rows
from cgboost.runtime.streams import Stream


class Booster(Generic[Predictor]):
    """Extends `model`, learning from `rows` (or all) of `data` while scoring every row.

    `scores` are the model's for those rows, if they are at hand.
    """

    def __init__(
        self,
        model: Ensemble[Predictor],
        learner: Learner[Predictor],
        recipe: Recipe,
        data: Dataset,
        pool: Pool,
        rows: Rows | None = None,
        scores: Floats | None = None,
    ) -> None:
        self.model, self.learner, self.recipe, self.pool = model, learner, recipe, pool
        self.table, self.n_rows, self.numbers = data.table, data.table.n_rows, data.numbers
        self.weights = data.weights.only(rows, self.n_rows)
        self.heads = recipe.bind(data._replace(weights=self.weights), pool)
        self.eligible, self.every_row = None, Bag()
        self.lists = np.empty((2, self.n_rows), np.uint32)  # each round's bag
        if rows is not None:
            self.eligible = np.zeros(self.n_rows, np.uint8)
            self.eligible[rows] = 1
            lists = np.empty_like(self.lists)
            self.every_row = Bag(*sample_rows(0, 1.0, self.eligible, lists, None, pool))
        if recipe.fits_start and not model.rounds:
            for objective, outputs in self.heads:
                offset = None if data.offset is None else data.offset[outputs]
                model.start[outputs] = objective.best_start(offset)
        self.scores = model.scores(data.table, data.offset, pool) if scores is None else scores
        self.loss = mean_loss(self.heads, self.scores)
        self.empty_round: list[Predictor] | None = None  # If it is set, no round learns anything.

    def restart(self, scores: Floats) -> None:
        """After the model's start or lines have changed."""
        self.scores, self.loss = scores, mean_loss(self.heads, scores)

    def take_round(self, members: list[Predictor]) -> None:
        """Add a round that this booster did not fit."""
        self.model.add_round(members, self.table, self.scores, self.pool)
        self.loss = mean_loss(self.heads, self.scores)
        self.model.rounds.append(members)

    def advance(self) -> list[float]:
        """Add a round to the model. Returns each head's step."""
        index = len(self.model.rounds)
        if self.empty_round is not None:
            self.model.rounds.append(self.empty_round)
            return [0.0] * len(self.heads)
        bag = self._draw_bag(derive_key(self.recipe.key, Stream.BAG, index))
        key = derive_key(self.recipe.key, Stream.PREDICTOR, index)
        members, steps = [], []
        for head in self.heads:
            fitted, step = self._descend(head, bag, key)
            members += fitted
            steps.append(step)
        self.loss = mean_loss(self.heads, self.scores)
        self.model.rounds.append(members)
        return steps

    def _draw_bag(self, key: int) -> Bag:
        if self.recipe.subsample == 1:
            return self.every_row
        rows, others = sample_rows(
            key, self.recipe.subsample, self.eligible, self.lists, self.numbers, self.pool
        )
        return Bag(rows, others) if self.weights.peers.sum(len(rows)) else self.every_row

    def _descend(self, head: BoundHead, bag: Bag, key: int) -> tuple[list[Predictor], float]:
        objective, raw = head.objective, self.scores[head.outputs]
        searches = self.recipe.method == "line_search"
        moved = np.zeros_like(raw) if searches else raw
        members = []
        for output in range(len(raw)):
            member_key = derive_key(key, head.outputs.start + output)
            members.append(self.learner.fit(objective, raw, output, bag, member_key))
            self.learner.add_last(members[-1], bag, moved[output])
        if not searches:
            return members, 1.0
        step = objective.best_step(raw, moved, self.weights.only(bag.rows, self.n_rows))
        if not self.learner.may_reverse:
            step = max(step, 0.0)
        factor = step * self.recipe.learning_rate
        raw += moved * factor
        return [self.learner.scaled(member, factor) for member in members], step


def mean_loss(heads: list[BoundHead], scores: Floats) -> float:
    """The loss at these scores, leaving each objective's derivatives ready."""
    return sum(objective.evaluate(scores[outputs]) for objective, outputs in heads) / len(heads)
