"""A model's raw scores for rows that it did not learn from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.booster import mean_loss
from cgboost.boosting.recipe import bind
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import shared_property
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
    rows: Array  # in that; `problem.positions` has the problem's rows' places in the user's X
    raw: Floats  # shaped (outputs, rows)
    split: Split

    @classmethod
    def of_folds(
        cls, problem: Problem, holdouts: list[Holdout], scores: list[Floats], split: Split
    ) -> OutOfFold:
        data = problem.data if split.groups is None else problem.data._replace(groups=split.groups)
        rows, first = np.unique(np.concatenate([each.held for each in holdouts]), return_index=True)
        return cls(problem, data, rows, np.hstack(scores)[:, first], split)

    @classmethod
    def of_table(
        cls, problem: Problem, data: Dataset, columns: Table, raw: Floats, split: Split
    ) -> OutOfFold:
        data = data._replace(table=problem.model.features.plain.table(columns))
        return cls(problem, data, np.arange(columns.n_rows), raw, split)

    @shared_property
    def sample(self) -> Errors:
        problem = self.problem
        most = len(self.rows) if problem.rules.needs_whole_groups else MOST_ROWS
        return Errors(*problem.host.sample(self.data, self.rows, self.raw, most, problem.key))


def metrics(problem: Problem, errors: Errors) -> dict[str, Any]:
    heads = bind(problem.model.task.heads, problem.losses, errors.held, problem.pool)
    loss = mean_loss(heads, np.ascontiguousarray(errors.raw))
    found = problem.rules.metrics(*errors, problem.pool)
    return {**found, "loss": loss, "rows": errors.held.table.n_rows}


def by_use(problem: Problem, uses: list[tuple[Split, Errors]]) -> dict[str, Any]:
    """The first use's figures, and then any other's under its name."""
    found: dict[str, Any] = {}
    for index, (split, errors) in enumerate(uses):
        own = metrics(problem, errors) | {"method": split.method}
        found |= {f"{split.use}_" * bool(index) + name: figure for name, figure in own.items()}
    return found | ({} if uses[0][0].time is None else {"use": uses[0][0].use})
