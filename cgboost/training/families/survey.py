"""What a family may know of a table when it proposes features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.trees import TreeLearner
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.features.derived import Derived
from cgboost.features.features import Features
from cgboost.model import dump
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import random_words
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import shared_property
from cgboost.training import constraints
from cgboost.training.families import evidence
from cgboost.training.problem import Problem
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

# These describe a screening fit, which tells the features that matter from the rest.
_MOST_ROWS, _N_TREES, _LEAST_ROUNDS, _DEPTH, _LEAF = 6_000, 40, 5, 5, 10
_RECIPE = {"learning_rate": 0.25, "subsample": 0.7}
_ROWS_TO_TELL, _MOST_TARGETS = 300, 8
_N_DECOYS, _OVER_DECOYS = 8, 1.8  # columns of noise, and the multiple of their gain that is clear
_PLAIN_COLUMNS = 24  # beside which derived features are screened


class Survey:
    """It sees only `rows`, or all. `order` is what a `Spec` that uses the target must be given.

    Every worker of a cluster gets the whole sample, and comes to the same results alone.
    """

    def __init__(
        self,
        problem: Problem,
        order: int | str | None,
        rows: Rows | None = None,
        gains: Floats | None = None,
        pool: Pool | None = None,
    ) -> None:
        self.problem, self.order, self.rows, self.pool = problem, order, rows, pool or problem.pool
        self.schema, self.n_outputs = problem.model.schema, problem.model.task.n_outputs
        parameters = problem.plan.parameters
        self.is_free = np.zeros(self.schema.n_columns, bool)
        self.is_free[problem.model.features.plain.inputs] = True
        monotone = constraints.monotone_directions(parameters.get("monotonic_cst"), self.schema, 2)
        if monotone is not None:
            self.is_free &= monotone == 0
        self.may_combine = parameters.get("interaction_cst") is None
        self.is_additive = constraints.is_additive(parameters.get("interaction_cst"))
        if gains is not None:
            self.gains = gains

    def allows(self, columns: tuple[int, ...]) -> bool:
        """Whether a feature of these columns would keep the user's constraints."""
        return bool(self.is_free[list(columns)].all()) and (len(columns) == 1 or self.may_combine)

    @shared_property
    def gains(self) -> Floats:
        """The importance of each of the user's columns."""
        features = self.problem.model.features.plain
        return features.by_column(self._screen(features))

    def without_noise(self) -> None:
        """From now on, no feature reads a column that lines and trees cannot tell from noise."""
        data, features, key = self._data, self.problem.model.features.plain, self.problem.key
        if (n_rows := data.table.n_rows) < _ROWS_TO_TELL:
            return
        values = features.table(data.table).values
        targets = np.array(self.problem.rules.to_learn(data.y, data.offset, data.weights)[0])
        if self.problem.model.task.heads[0].are_classes:
            targets = 1.0 * (targets[0] == np.arange(min(self.n_outputs, _MOST_TARGETS))[:, None])
        targets = targets[:_MOST_TARGETS] / (np.abs(targets).max() or 1.0)
        targets -= targets.mean(axis=1, keepdims=True)
        is_used = evidence.are_linked(values, features.n_levels, targets, self.pool)
        if not is_used.all():
            decoys = random_words(key, n_rows * _N_DECOYS).reshape(n_rows, -1) >> 40
            gains = self._gains(
                Table(np.hstack([values, decoys])), np.pad(features.n_levels, (0, _N_DECOYS))
            )
            is_used |= gains[:-_N_DECOYS] > _OVER_DECOYS * gains[-_N_DECOYS:].max()
        self.is_free[features.inputs[~is_used]] = False

    @property
    def ranked(self) -> list[int]:
        """The columns that a feature may read, from the most important down."""
        ranked = np.argsort(-self.gains, kind="stable")
        return [i for i in ranked[self.is_free[ranked]].tolist() if i != self.order]

    @property
    def sample(self) -> Floats:
        """Some of the rows, shaped (rows, columns), with a code for each level."""
        return np.asarray(self._data.table.values)

    def screen(self, derived: Sequence[Derived]) -> Floats:
        """The share of the gain that each of these features has in a short fit on all of them."""
        plain = self.problem.model.features.plain
        ranked = plain.inputs[np.argsort(-self.gains[plain.inputs], kind="stable")]
        features = Features(plain.schema, plain.roles, ranked[_PLAIN_COLUMNS:].tolist(), derived)
        return self._screen(features)[len(features.inputs) :]

    @shared_property
    def _data(self) -> Dataset:
        problem = self.problem
        rows = np.arange(problem.columns.n_rows) if self.rows is None else self.rows
        data = problem.data._replace(table=Table(problem.columns.values))
        return problem.host.sample(data, rows, np.empty((0, len(rows))), _MOST_ROWS, problem.key)[0]

    def _screen(self, features: Features) -> Floats:
        return self._gains(features.table(self._data.table, self.pool), features.n_levels)

    def _gains(self, table: Table, n_levels: Array) -> Floats:
        problem, pool, data = self.problem, self.pool, self._data._replace(table=table)
        recipe = problem.recipe(_RECIPE)._replace(method="newton")
        leaf = max(1, min(_LEAF, data.table.n_rows // 20))
        share = round(min(2 / len(n_levels) ** 0.5, 1.0), 3)
        settings = TreeSettings(
            _DEPTH, None, leaf, l2_regularization=problem.row_hessian, max_features=share
        )
        columns = kernels.SortedTable(table.matrix, n_levels, pool)
        forest = Forest(np.zeros(self.n_outputs), problem.model.link, [])
        learner = TreeLearner(columns, settings, recipe, data.weights, pool)
        booster = Booster(forest, learner, recipe, data, pool)
        for _ in range(max(_N_TREES // self.n_outputs, _LEAST_ROUNDS)):
            booster.advance()
        return dump.gain_shares(forest, len(n_levels))


def rounded(value: float) -> float:
    """To as many digits as are worth showing in `settings_`."""
    return float(f"{value:.3g}")
