"""A model's raw scores for rows that it did not learn from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.booster import mean_loss
from cgboost.boosting.recipe import bind
from cgboost.data.dataset import Dataset
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import shared_property
from cgboost.training.fitting.fold import HeldRows
from cgboost.training.problem import Problem
from cgboost.training.validation.folds import Holdout
from cgboost.training.validation.splitting import Split

MOST_ROWS = 20_000  # These fix the coverage of an interval to about a third of a point.


class Errors(NamedTuple):
    """Held-out rows with the plain features, all in one place, and their raw scores."""

    held: Dataset
    raw: Floats

    def shifted(self, shift: Floats) -> Errors:
        return Errors(self.held, self.raw + shift[:, None])


@dataclass(frozen=True, eq=False)
class OutOfFold:
    problem: Problem
    data: Dataset  # the problem's, or X_val's, with the plain features
    rows: Array  # in that
    raw: Floats  # shaped (outputs, rows)
    split: Split
    X: Any = None  # as the user gave it
    positions: Any = None  # in that, of the rows of `data`
    is_by_chance: bool = False  # The model is not clearly better than a constant.

    @classmethod
    def of_folds(
        cls, problem: Problem, holdouts: list[Holdout], scores: list[Floats], split: Split
    ) -> OutOfFold:
        data = problem.data if split.groups is None else problem.data._replace(groups=split.groups)
        rows, first = np.unique(np.concatenate([each.held for each in holdouts]), return_index=True)
        return cls(
            problem, data, rows, np.hstack(scores)[:, first], split, problem.X, problem.positions
        )

    @classmethod
    def of_table(cls, problem: Problem, held: HeldRows, raw: Floats, split: Split) -> OutOfFold:
        assert held.columns is not None
        data = held.data._replace(table=problem.model.features.plain.table(held.columns))
        return cls(problem, data, np.arange(raw.shape[1]), raw, split, held.X, held.positions)

    @property
    def whole(self) -> tuple[Errors, Array]:
        """With the rows' places in `data`. A cluster gathers only a sample."""
        if self.problem.host.is_cluster:
            return self.sample, np.arange(self.sample.raw.shape[1])
        return Errors(self.data.take(self.rows), np.ascontiguousarray(self.raw)), self.rows

    @shared_property
    def sample(self) -> Errors:
        problem = self.problem
        most = len(self.rows) if problem.rules.needs_whole_groups else MOST_ROWS
        return Errors(*problem.host.sample(self.data, self.rows, self.raw, most, problem.key))


def metrics(problem: Problem, errors: Errors) -> dict[str, Any]:
    heads = bind(problem.model.task.heads, problem.losses, errors.held, problem.pool)
    loss = mean_loss(heads, np.ascontiguousarray(errors.raw))
    found = problem.rules.metrics(*errors, problem.pool)
    return {**found, "loss": loss}
