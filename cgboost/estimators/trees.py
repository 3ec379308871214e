"""The estimators that boost exact trees."""

from __future__ import annotations

from abc import ABC
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from cgboost.estimators.base import Boosting
from cgboost.estimators.classification import Classification
from cgboost.estimators.parameters import documented
from cgboost.estimators.protocol import published
from cgboost.estimators.regression import Regression
from cgboost.explain import TOLERANCE

if TYPE_CHECKING:
    from cgboost.model.explanation import Explanation
    from cgboost.model.rating import Effects
    from cgboost.runtime.arrays import Array, Floats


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
        """Each column's share of the gain of all splits and lines.

        With derived features, it is its share of the raw score's change when it is shuffled.
        """
        from cgboost.explain.shap.explainer import importances

        return importances(self._model)

    def explain(
        self,
        X: Any,
        *,
        offset: Any = None,
        derived: bool = False,
        interactions: bool = False,
        background: Any = None,
        tolerance: float = TOLERANCE,
    ) -> Explanation:
        """SHAP values of each row's raw score. An offset counts towards the base value.

        With `derived`, each feature that the trees see has a value, in place of each column. With
        `interactions`, each pair has one. `background` is a table of rows to compare with, in
        place of the training rows. If derived features combine columns, values may be estimated,
        until a row's `standard_errors` add up to `tolerance` times the sizes of its values.
        """
        from cgboost.explain.shap.explainer import Explainer

        for name, flag in ("derived", derived), ("interactions", interactions):
            if not isinstance(flag, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {flag!r}")
        if isinstance(tolerance, bool) or not (
            isinstance(tolerance, Real) and 0 <= float(tolerance) < 1e6
        ):
            raise ValueError(
                f"tolerance must be a number of at least 0, such as 0.01, not {tolerance!r}"
            )
        explainer = Explainer(self._model, background, bool(derived), self.n_jobs, self.verbose)
        return explainer.explain(X, offset, bool(interactions), float(tolerance))

    def shap_explainer(self, background: Any = None) -> Any:
        """A `shap.Explainer` of this fit, to use in place of `shap.TreeExplainer(model)`."""
        model = self._model
        from cgboost.explain.shap.explainer import Explainer
        from cgboost.explain.shap.shap_explainer import ShapExplainer, rows_of_masker

        rows = rows_of_masker(background)
        return ShapExplainer(Explainer(model, rows, False, self.n_jobs, self.verbose))

    def explain_words(self, X: Any) -> dict[str, Array]:
        """How much each word of each text moved its row's raw score, as columns that pandas reads.

        A word's `effect` is the score less what it would be without that word. The strongest come
        first. With many outputs there is a column for each, such as `effect[spam]`.
        """
        from cgboost.explain.words import word_effects

        return word_effects(self._model, X)

    def drift(self, X: Any) -> dict[str, Array]:
        """How each column of X differs from the training rows', as columns that pandas can read.

        It has `column`, `importance`, the shares that are `missing`, `unseen` and `out_of_range`
        beside those `_in_fit`, a population stability index `psi`, and `is_drifted`.
        """
        from cgboost.explain.drift import drift

        return drift(self._model, X)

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
        from cgboost.model import dump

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
