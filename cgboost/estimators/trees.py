"""The estimators that boost exact trees."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cgboost.estimators.classification import Classification
from cgboost.estimators.documentation import documented
from cgboost.estimators.exporting import Exporting
from cgboost.estimators.inspection import Inspection
from cgboost.estimators.regression import Regression
from cgboost.estimators.saving import published
from cgboost.model.forest import Forest

if TYPE_CHECKING:
    from cgboost.boosting.recipe import Recipe
    from cgboost.boosting.trees import TreeLearner
    from cgboost.data.dataset import Dataset
    from cgboost.estimators.defaults import Settings
    from cgboost.runtime._pool import Pool
    from cgboost.runtime.arrays import Rows


@dataclass(kw_only=True, repr=False, eq=False)
class TreeBoosting(Inspection, Exporting, ABC):
    method: str = "newton"
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | str = "auto"
    min_hessian_leaf: float = 0.0
    min_gain: float = 0.0
    l2_regularization: float | str = "auto"
    l1_regularization: float = 0.0
    max_features: float | str = "auto"
    monotonic_cst: Any = None
    interaction_cst: Any = None

    def _method(self) -> str:
        return self.method

    def _empty_model(self, data: Dataset, rows: Rows | None, link: str) -> Forest:
        return Forest(np.zeros(self._count_outputs()), link, [])

    def _learner_factory(
        self, data: Dataset, pool: Pool
    ) -> Callable[[Settings, Recipe], TreeLearner]:
        from cgboost.boosting.trees import TreeLearner
        from cgboost.estimators import constraints
        from cgboost.tree import kernels
        from cgboost.tree.settings import TreeSettings

        n_classes = self._count_outputs() // len(self._make_losses())
        features = self._features
        monotone = constraints.monotone_directions(self.monotonic_cst, self._schema, n_classes)
        interactions = constraints.interaction_groups(
            self.interaction_cst, self._schema, features.inputs
        )
        monotone = None if monotone is None else monotone[features.inputs]
        columns = kernels.SortedTable(
            data.table.matrix, features.schema.n_levels, pool, data.weights.peers
        )

        def make_learner(chosen: Settings, recipe: Recipe) -> TreeLearner:
            settings = TreeSettings(
                chosen["max_depth"],
                self.max_leaf_nodes,
                chosen["min_samples_leaf"],
                self.min_hessian_leaf,
                self.min_gain,
                chosen["l2_regularization"],
                self.l1_regularization,
                chosen["max_features"],
                monotone,
                interactions,
            )
            return TreeLearner(columns, settings, recipe, data.weights, pool)

        return make_learner


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostRegressor(TreeBoosting, Regression):
    """Gradient-boosted exact trees for regression."""


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostClassifier(TreeBoosting, Classification):
    """Gradient-boosted exact trees for two or more classes."""
