"""The two kinds of thing that are boosted: exact trees, and any predictor of the user's."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cgboost.boosting.learner import Learner
from cgboost.boosting.predictors import PredictorLearner
from cgboost.boosting.recipe import Recipe
from cgboost.boosting.template import Template
from cgboost.boosting.trees import TreeLearner
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.model.ensemble import Ensemble
from cgboost.model.fitted import Model, Settings
from cgboost.model.forest import Forest
from cgboost.model.mixture import ClassPrior, Mixture, RegressionPrior
from cgboost.model.tasks import ClassTask
from cgboost.runtime._elementary import exp
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Rows
from cgboost.runtime.scheduler import Memo
from cgboost.training import constraints
from cgboost.training.plan import Plan
from cgboost.training.tasks import rules_of
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

# Nothing else holds this tree back from giving rows of negligible weight a leaf, and so undoing the
# weights. Its hessians are the weights, so the floor is a hundredth of an unweighted row.
_DEFAULT_TREE = TreeSettings(
    max_depth=3, max_leaf_nodes=None, min_samples_leaf=1, min_hessian_leaf=0.01
)
_MAX_INDICATORS = 2**28  # 2 GiB of float64
_FALLBACK_SHARE = 0.01  # of the mean target, where a log link meets a prediction of 0 or less


class LearnerKind(ABC):
    """Does once whatever all the learners on a table can share."""

    def __init__(self, plan: Plan, model: Model[Any], data: Dataset) -> None:
        self.plan, self.model, self.data = plan, model, data
        self._sorted: Memo[None, kernels.SortedTable] = Memo()

    @abstractmethod
    def empty_ensemble(self, rows: Rows | None) -> Ensemble[Any]:
        """One with no rounds, that may learn from these rows (or all)."""

    @abstractmethod
    def learner(
        self, settings: Settings, recipe: Recipe, pool: Pool, independent: bool = False
    ) -> Learner[Any]:
        """An `independent` one may run while the table's other learners do."""

    def for_target(self, model: Model[Any], data: Dataset) -> Self:
        """The same table, for the model and the rows of one of the targets."""
        twin = copy.copy(self)
        twin.model = replace(model, features=self.model.features)
        twin.data = data._replace(table=self.data.table)
        return twin

    def _presorted(self, pool: Pool) -> kernels.SortedTable:
        """It waits for a learner, since a member without trees needs none."""
        n_levels, peers = self.model.features.n_levels, self.data.weights.peers
        matrix = self.data.table.matrix
        return self._sorted.get(None, lambda: kernels.SortedTable(matrix, n_levels, pool, peers))


def learner_kind(plan: Plan, model: Model[Any], data: Dataset) -> LearnerKind:
    kind = TreeKind if plan.has_trees else PredictorKind
    return kind(plan, model, data)


class TreeKind(LearnerKind):
    def __init__(self, plan: Plan, model: Model[Any], data: Dataset) -> None:
        super().__init__(plan, model, data)
        # A derived feature reads no monotone column, and under groups it reads only one column.
        schema, inputs = model.schema, model.features.sources
        n_classes = model.task.n_outputs if model.task.heads[0].are_classes else 2
        monotone = constraints.monotone_directions(plan["monotonic_cst"], schema, n_classes)
        self.monotone = None if monotone is None else monotone[inputs]
        self.interactions = constraints.interaction_groups(plan["interaction_cst"], model.features)

    def empty_ensemble(self, rows: Rows | None) -> Forest:
        return Forest(np.zeros(self.model.task.n_outputs), self.plan.link, [])

    def learner(
        self, settings: Settings, recipe: Recipe, pool: Pool, independent: bool = False
    ) -> TreeLearner:
        # A field of TreeSettings takes its value from the parameter of the same name.
        values = {**self.plan.parameters, **settings}
        shared = {name: values[name] for name in TreeSettings._fields if name in values}
        tree = TreeSettings(**shared, monotone=self.monotone, interactions=self.interactions)
        return TreeLearner(
            self._presorted(pool), tree, recipe, self.data.weights, pool, independent
        )


class PredictorKind(LearnerKind):
    def __init__(self, plan: Plan, model: Model[Any], data: Dataset) -> None:
        super().__init__(plan, model, data)
        self.predictor: PredictorLearner | None = None
        if plan["base_learner"] is not None:
            template = Template(plan["base_learner"], "base_learner")
            self.predictor = PredictorLearner(template, self._table_for(template, data))

    def learner(
        self, settings: Settings, recipe: Recipe, pool: Pool, independent: bool = False
    ) -> Learner[Any]:
        if self.predictor is not None:
            return self.predictor
        return TreeLearner(self._presorted(pool), _DEFAULT_TREE, recipe, self.data.weights, pool)

    def empty_ensemble(self, rows: Rows | None) -> Mixture:
        mixture = Mixture(np.zeros(self.model.task.n_outputs), self.plan.link, [])
        mixture.n_levels = self.model.features.n_levels
        if not isinstance(self.plan["init"], str):
            init = Template(self.plan["init"], "init")
            seen = self.data if rows is None else self.data.take(self._with_every_class(rows))
            seen, key = seen._replace(table=self._table_for(init, seen)), self.plan.draw_key()
            if rules_of(self.plan, self.model).has_classes:
                mixture.prior = _class_prior(init, seen, self.model.task, key)
            else:
                mixture.prior = _regression_prior(init, seen, self.plan.link, key)
        return mixture

    def _with_every_class(self, rows: Rows) -> Array:
        """`init` must meet every class. A fold never validates on those that it lacks."""
        if (classes := self.model.task.strata(self.data.y)) is None:
            return rows
        return np.union1d(rows, np.flatnonzero(~np.isin(classes, classes[rows])))

    def _table_for(self, template: Template, data: Dataset) -> Table:
        n_levels = self.model.features.n_levels
        if data.table.n_rows * int(n_levels.sum()) > _MAX_INDICATORS:
            raise ValueError(
                f"{template.parameter} gets a column for each level, and {data.table.n_rows:,} "
                f"rows of {n_levels.sum():,} levels pass the limit of {_MAX_INDICATORS:,} cells; "
                f"drop or encode {self.model.features.label(int(n_levels.argmax()))}, which has "
                "the most"
            )
        return data.table.with_indicators(n_levels)


def _regression_prior(init: Template, data: Dataset, link: str, key: int) -> RegressionPrior:
    if init.is_classifier:
        raise ValueError(f"init must be a regressor, not the classifier {init.estimator!r}")
    targets = data.y
    if data.offset is not None and link == "logit":
        raise ValueError(
            "under a logit link, init cannot be fitted around an offset; use init='constant'"
        )
    if data.offset is not None:  # it is added back, so the prior must not learn it too
        offset = data.offset if len(data.offset) == len(targets) else data.offset.mean(axis=0)
        targets = targets * exp(-offset) if link == "log" else targets - offset
    means = np.array([data.weights.mean(target) for target in targets])
    return RegressionPrior(
        [init.fit_copy(data.table.values, y, data.weights.values, key) for y in targets],
        np.maximum(_FALLBACK_SHARE * means, 1e-150),
    )


def _class_prior(init: Template, data: Dataset, task: ClassTask, key: int) -> ClassPrior:
    if len(task.heads) > 1:
        raise ValueError("with many labels, init must be 'constant' or 'zero', not an estimator")
    if not hasattr(init.estimator, "predict_proba"):
        raise ValueError(f"init must be a classifier with predict_proba, not {init.estimator!r}")
    if data.offset is not None:
        raise ValueError(
            "a classifier as init cannot be fitted around an offset; use init='constant', "
            "and add that classifier's raw scores to the offset"
        )
    classifier = init.fit_copy(data.table.values, task.as_given(data.y), data.weights.values, key)
    return ClassPrior(classifier, len(task.classes))
