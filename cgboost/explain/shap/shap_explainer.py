"""An explainer for code that was written for the `shap` package. Importing this needs it."""

from __future__ import annotations

from typing import Any

import numpy as np
import shap

from cgboost.explain import TOLERANCE
from cgboost.explain.shap.explainer import Explainer
from cgboost.runtime.arrays import Floats


class ShapExplainer(shap.Explainer):  # type: ignore[misc]
    """Stands in for `shap.TreeExplainer`, and gives the values that `explain` does.

    `y`, `approximate` and `check_additivity` are accepted for such code and change nothing.

    Attributes
    ----------
    expected_value : float or array of shape (outputs,)
        The mean raw score of the training rows or of the background, without any offset.
    """

    def __init__(self, explainer: Explainer) -> None:
        model, expected = explainer.model, explainer.expected_scores
        has_many = len(expected) > 1
        super().__init__(
            None,
            feature_names=model.schema.shown_names,
            output_names=model.task.output_names if has_many else None,
        )
        self._explainer = explainer
        self.expected_value = expected.copy() if has_many else expected[0]

    def __call__(
        self,
        X: Any,
        y: Any = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
        *,
        offset: Any = None,
    ) -> Any:
        """A `shap.Explanation` of the rows. Its base values include their offsets."""
        row = _as_table_of_one_row(X)
        rows = X if row is None else row
        explanation = self._explainer.explain(rows, offset, bool(interactions), TOLERANCE).to_shap()
        return explanation if row is None else explanation[0]

    def shap_values(
        self,
        X: Any,
        y: Any = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> Floats:
        """Shaped (rows, columns), or (rows, columns, outputs), in the order of X's columns."""
        return self._values(X, False, tree_limit)

    def shap_interaction_values(
        self, X: Any, y: Any = None, tree_limit: int | None = None
    ) -> Floats:
        """Shaped (rows, columns, columns), or (rows, columns, columns, outputs)."""
        return self._values(X, True, tree_limit)

    def _values(self, X: Any, interactions: bool, tree_limit: int | None) -> Floats:
        if tree_limit not in (None, -1):
            raise ValueError(
                f"tree_limit must be None or -1, for all the trees, not {tree_limit!r}"
            )
        if (row := _as_table_of_one_row(X)) is None:
            return self._explainer.values(X, interactions)
        return np.asarray(self._explainer.values(row, interactions)[0])


def rows_of_masker(background: Any) -> Any:
    """A masker of the `shap` package stands for the rows that it has kept."""
    if not isinstance(background, shap.maskers.Masker):
        return background
    if not hasattr(background, "data"):
        raise TypeError("background must be a table, or a masker of one such as Independent")
    names = getattr(background, "feature_names", None)
    return background.data if names is None else dict(zip(names, background.data.T, strict=True))


def _as_table_of_one_row(X: Any) -> Any:
    """shap takes a vector or a pandas Series as one row. For anything else this returns None."""
    if isinstance(X, np.ndarray):
        return X[None] if X.ndim == 1 and not X.dtype.names else None
    return X.to_frame().T if getattr(X, "ndim", None) == 1 and hasattr(X, "to_frame") else None
