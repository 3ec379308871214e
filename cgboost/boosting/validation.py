"""Measures a model in training on rows that it does not learn from."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cgboost.boosting.booster import Booster, mean_loss
from cgboost.data.dataset import Dataset
from cgboost.runtime.arrays import Floats, Rows

# From the rows and their raw scores to a figure for which higher is better.
Metric: TypeAlias = Callable[[Dataset, Floats], float]


class Validation:
    """If `data` is these `rows` of the booster's own table, the booster is scoring it already."""

    def __init__(
        self,
        booster: Booster[Any],
        data: Dataset,
        metric: Metric | None,
        rows: Rows | None,
        scores: Floats | None = None,
    ) -> None:
        self.booster, self.data, self.metric = booster, data, metric
        self.rows = None if rows is None else rows.astype(np.intp)
        self.weight = data.weights.total
        self.heads = booster.recipe.bind(data, booster.pool)
        self.scores = (
            booster.model.scores(data.table, data.offset, booster.pool)
            if scores is None
            else scores
        )

    def catch_up(self) -> None:
        """Take in the booster's newest round."""
        model = self.booster.model
        if self.rows is None:
            model.add_round(model.rounds[-1], self.data.table, self.scores, self.booster.pool)
        else:
            self.scores = self.booster.scores.take(self.rows, axis=1)

    def measure(self) -> dict[str, float]:
        figures = {"validation_loss": mean_loss(self.heads, self.scores)}
        if self.metric is not None:
            figures["validation_score"] = self.metric(self.data, self.scores)
            if math.isnan(figures["validation_score"]):
                raise ValueError("scoring gave NaN on the validation rows, so no round can be best")
        return figures
