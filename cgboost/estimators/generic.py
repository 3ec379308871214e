"""The estimators that boost any base learner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgboost.boosting.learner import Learner
from cgboost.boosting.predictors import PredictorLearner
from cgboost.boosting.recipe import Recipe
from cgboost.boosting.template import Template
from cgboost.boosting.trees import TreeLearner
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.estimators.classification import Classification
from cgboost.estimators.defaults import Settings
from cgboost.estimators.documentation import documented
from cgboost.estimators.exporting import Exporting
from cgboost.estimators.parameters import NONE, SHARE, Rule, random_key, with_methods
from cgboost.estimators.regression import Regression
from cgboost.estimators.saving import published
from cgboost.model.mixture import ClassPrior, Mixture, RegressionPrior
from cgboost.runtime._elementary import exp
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Rows
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

# Nothing else holds this tree back from giving rows of negligible weight a leaf, and so undoing the
# weights. Its hessians are the weights, so the floor is a hundredth of an unweighted row.
_DEFAULT_TREE = TreeSettings(
    max_depth=3, max_leaf_nodes=None, min_samples_leaf=1, min_hessian_leaf=0.01
)
_ESTIMATOR = with_methods("fit", "predict")
_MAX_INDICATORS = 2**28  # 2 GiB of float64
_FALLBACK_SHARE = 0.01  # of the mean target, where a log link meets a prediction of 0 or less


@dataclass(kw_only=True, repr=False, eq=False)
class GenericBoosting(Exporting, ABC):
    base_learner: Any = None
    subsample: float = 1.0

    @abstractmethod
    def _fit_prior(
        self, init: Template, data: Dataset, link: str, key: int
    ) -> RegressionPrior | ClassPrior: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        for part in self.base_learner, self.init:
            if _ESTIMATOR.accepts(part):  # it gets the table, so it must say that it can read it
                theirs = hasattr(part, "__sklearn_tags__") and part.__sklearn_tags__().input_tags
                tags.input_tags.allow_nan &= theirs and theirs.allow_nan
                tags.input_tags.sparse &= theirs and theirs.sparse
        return tags

    def _rules(self) -> dict[str, Rule]:
        rules = super()._rules()
        return rules | {
            "base_learner": NONE | _ESTIMATOR,
            "init": rules["init"] | _ESTIMATOR,
            "subsample": SHARE,
        }

    def _method(self) -> str:
        return "line_search"

    def _empty_model(self, data: Dataset, rows: Rows | None, link: str) -> Mixture:
        model = Mixture(np.zeros(self._count_outputs()), link, [])
        model.n_levels = self._features.schema.n_levels
        if not isinstance(self.init, str):
            init = Template(self.init, "init")
            seen = data if rows is None else data.take(self._with_every_class(data, rows))
            seen = seen._replace(table=self._table_for(init, seen))
            model.prior = self._fit_prior(init, seen, link, random_key(self.random_state))
        return model

    def _with_every_class(self, data: Dataset, rows: Rows) -> Array:
        """`init` must meet every class. A fold never validates on those that it lacks."""
        if (classes := self._strata(data)) is None:
            return rows
        return np.union1d(rows, np.flatnonzero(~np.isin(classes, classes[rows])))

    def _table_for(self, template: Template, data: Dataset) -> Table:
        n_levels = self._features.schema.n_levels
        if data.table.n_rows * int(n_levels.sum()) > _MAX_INDICATORS:
            largest = self._schema.label(self._features.inputs[n_levels.argmax()])
            raise ValueError(
                f"{template.parameter} gets a column for each level, and {data.table.n_rows:,} "
                f"rows of {n_levels.sum():,} levels pass the limit of {_MAX_INDICATORS:,} cells; "
                f"drop or encode {largest}, which has the most"
            )
        return data.table.with_indicators(n_levels)

    def _learner_factory(
        self, data: Dataset, pool: Pool
    ) -> Callable[[Settings, Recipe], Learner[Any]]:
        if self.base_learner is not None:
            template = Template(self.base_learner, "base_learner")
            table = self._table_for(template, data)
            return lambda _, recipe: PredictorLearner(template, table)
        columns = kernels.SortedTable(data.table.matrix, self._features.schema.n_levels, pool)
        return lambda _, recipe: TreeLearner(columns, _DEFAULT_TREE, recipe, data.weights, pool)


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GenericBoostingRegressor(GenericBoosting, Regression):
    """Gradient boosting of any base learner, by line search, for regression.

    `base_learner` is any object with `fit` and `predict`.
    `init` may be a regressor to fit to the target first.
    """

    def _fit_prior(self, init: Template, data: Dataset, link: str, key: int) -> RegressionPrior:
        if init.is_classifier:
            raise ValueError(f"init must be a regressor, not the classifier {self.init!r}")
        targets = data.y
        if data.offset is not None:  # it is added back, so the prior must not learn it too
            offset = data.offset if len(data.offset) == len(targets) else data.offset.mean(axis=0)
            targets = targets * exp(-offset) if link == "log" else targets - offset
        means = np.array([data.weights.mean(target) for target in targets])
        return RegressionPrior(
            [init.fit_copy(data.table.values, y, data.weights.values, key) for y in targets],
            np.maximum(_FALLBACK_SHARE * means, 1e-150),
        )


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GenericBoostingClassifier(GenericBoosting, Classification):
    """Gradient boosting of any base learner, by line search, for two or more classes.

    `base_learner` is any object with `fit` and `predict`.
    `init` may be a classifier with `predict_proba` to fit to y first.
    """

    def _fit_prior(self, init: Template, data: Dataset, link: str, key: int) -> ClassPrior:
        if not hasattr(self.init, "predict_proba"):
            raise ValueError(f"init must be a classifier with predict_proba, not {self.init!r}")
        if data.offset is not None:
            raise ValueError(
                "a classifier as init cannot be fitted around an offset; use init='constant', "
                "and add that classifier's raw scores to the offset"
            )
        labels = self._target_as_given(data.y)
        classifier = init.fit_copy(data.table.values, labels, data.weights.values, key)
        return ClassPrior(classifier, len(self.classes_))
