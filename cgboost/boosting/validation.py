"""Measures a model in training on rows that it does not learn from."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cgboost.boosting.ahead import AnyBooster
from cgboost.boosting.booster import mean_loss
from cgboost.boosting.recipe import BoundHead
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.model.ensemble import Ensemble
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats, Rows

# From the rows and their raw scores to a figure for which higher is better.
Metric: TypeAlias = Callable[[Dataset, Floats], float]


class Evaluator:
    """Says how good any raw scores for some held-out rows are."""

    def __init__(self, data: Dataset, heads: list[BoundHead], metric: Metric | None) -> None:
        self.data, self.heads, self.metric = data, heads, metric
        self.is_relative = False  # If so, its loss counts by its ratios, and not its differences.

    def measure(self, scores: Floats) -> dict[str, float]:
        figures = {"validation_loss": mean_loss(self.heads, scores)}
        if self.metric is not None:
            figures["validation_score"] = self.metric(self.data, scores)
            if math.isnan(figures["validation_score"]):
                raise ValueError("scoring gave NaN on the validation rows, so no round can be best")
        return figures


def pooled(evaluators: list[Evaluator], scores: list[Floats]) -> dict[str, float]:
    """The means of the folds' figures, by their weights."""
    total = sum(evaluator.data.weights.total for evaluator in evaluators)
    figures: dict[str, float] = {}
    for evaluator, each in zip(evaluators, scores, strict=True):
        for name, figure in evaluator.measure(each).items():
            figure = float(log(max(figure, 1e-300))) if evaluator.is_relative else figure
            figures[name] = figures.get(name, 0.0) + evaluator.data.weights.total / total * figure
    if evaluators and evaluators[0].is_relative:
        return {name: float(exp(figure)) for name, figure in figures.items()}
    return figures


def cost_of(figures: dict[str, float]) -> float:
    return (
        -figures["validation_score"]
        if "validation_score" in figures
        else figures["validation_loss"]
    )


class OwnRows:
    """Held-out rows of the booster's own table, which it is scoring already."""

    def __init__(self, evaluator: Evaluator, booster: AnyBooster, rows: Rows) -> None:
        self.evaluator, self.booster, self.rows = evaluator, booster, rows.astype(np.intp)
        self.catch_up()

    def catch_up(self) -> None:
        self.scores = self.booster.scores.take(self.rows, axis=1)


class OtherRows:
    """Held-out rows of another table. `scores` are the model's for them so far."""

    def __init__(
        self, evaluator: Evaluator, model: Ensemble[Any], table: Table, scores: Floats, pool: Pool
    ) -> None:
        self.evaluator, self.model, self.pool = evaluator, model, pool
        self.table, self.scores = table, scores

    def catch_up(self) -> None:
        self.model.add_round(self.model.rounds[-1], self.table, self.scores, self.pool)


Validation: TypeAlias = OwnRows | OtherRows
