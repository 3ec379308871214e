"""The estimators that boost exact trees."""

from __future__ import annotations

from abc import ABC
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cgboost.estimators.base import Boosting
from cgboost.estimators.classification import Classification
from cgboost.estimators.parameters import documented
from cgboost.estimators.protocol import published
from cgboost.estimators.regression import Regression
from cgboost.explain.shap.explainer import Explainer
from cgboost.model import dump
from cgboost.model.explanation import Explanation
from cgboost.runtime.arrays import Array, Floats

if TYPE_CHECKING:
    from cgboost.model.rating import Effects


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class TreeBoosting(Boosting, ABC):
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
    derived_features: Any = "auto"
    text_features: Any = "auto"
    blend: Any = "auto"

    @property
    def derived_features_(self) -> list[str]:
        """The names of the features that the model makes from the columns."""
        features = self._model.features
        return features.names[len(features.inputs) :]

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits and lines."""
        model = self._model
        return model.features.by_column(dump.gain_shares(model.forest, model.features.count))

    def explain(
        self,
        X: Any,
        *,
        offset: Any = None,
        derived: bool = False,
        interactions: bool = False,
        background: Any = None,
    ) -> Explanation:
        """SHAP values of each row's raw score. An offset counts towards the base value.

        A derived feature's value is shared out among the columns that it reads. With `derived`,
        each feature that the trees see has its own exact value instead. With `interactions`, each
        pair of columns has a value. `background` is a table of rows to compare with, in place of
        the trees' training weights.
        """
        for name, flag in ("derived", derived), ("interactions", interactions):
            if not isinstance(flag, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {flag!r}")
        explainer = Explainer(self._model, background, self.n_jobs)
        return explainer.explain(X, offset, bool(derived), bool(interactions))

    def shap_explainer(self, background: Any = None) -> Any:
        """A `shap.Explainer` of this fit, to use in place of `shap.TreeExplainer(model)`."""
        explainer = Explainer(self._model, background, self.n_jobs)
        from cgboost.explain.shap.shap_explainer import ShapExplainer

        return ShapExplainer(explainer)

    def effects(self) -> Effects:
        """An additive model as rating tables, in a dict from each column's name to its table.

        A table lists ranges or levels, with the `effect` that each adds to the raw score and, under
        a log link, the `factor` that it multiplies the prediction by. The result's `base_value`,
        one row of each table and any offset make up the whole model. To get an additive model, fit
        with `interaction_cst="no_interactions"`.
        """
        model = self._model
        from cgboost.explain.tables.effects import tabulate

        return tabulate(model, self.n_jobs)

    def apply(self, X: Any) -> Array:
        """The leaf that each row ends in, shaped (rows, rounds), or (rows, rounds, outputs)."""
        return self._model.leaves(X, self.n_jobs)

    def dump(self) -> dict[str, Array]:
        """Every node and line, as a dict of columns that `pandas.DataFrame` accepts."""
        model = self._model
        return dump.node_columns(model.forest, model.features)


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostRegressor(TreeBoosting, Regression):
    """Gradient-boosted exact trees for regression."""


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostClassifier(TreeBoosting, Classification):
    """Gradient-boosted exact trees for two or more classes, or for many labels."""
