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
from cgboost.runtime.arrays import Floats, Rows
from cgboost.runtime.peers import shared_property
from cgboost.training import constraints
from cgboost.training.problem import Problem
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

# These describe a screening fit, which tells the features that matter from the rest.
_MOST_ROWS, _N_TREES, _LEAST_ROUNDS, _DEPTH, _LEAF = 6_000, 40, 5, 5, 10
_RECIPE = {"learning_rate": 0.25, "subsample": 0.7}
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
        problem, pool = self.problem, self.pool
        data = self._data._replace(table=features.table(self._data.table, pool))
        recipe = problem.recipe(_RECIPE)._replace(method="newton")
        leaf = max(1, min(_LEAF, data.table.n_rows // 20))
        share = round(min(2 / features.count**0.5, 1.0), 3)
        settings = TreeSettings(
            _DEPTH, None, leaf, l2_regularization=problem.row_hessian, max_features=share
        )
        table = kernels.SortedTable(data.table.matrix, features.n_levels, pool)
        forest = Forest(np.zeros(self.n_outputs), problem.model.link, [])
        learner = TreeLearner(table, settings, recipe, data.weights, pool)
        booster = Booster(forest, learner, recipe, data, pool)
        for _ in range(max(_N_TREES // self.n_outputs, _LEAST_ROUNDS)):
            booster.advance()
        return dump.gain_shares(forest, features.count)


def rounded(value: float) -> float:
    """To as many digits as are worth showing in `settings_`."""
    return float(f"{value:.3g}")
