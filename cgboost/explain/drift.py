"""Compares new rows with those that a model was fitted on."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from cgboost.explain.shap.explainer import importances
from cgboost.model.fitted import Model
from cgboost.model.profile import LEAST_ROWS, MOST_COLUMNS
from cgboost.runtime.arrays import Array


def drift(model: Model[Any], X: Any) -> dict[str, Array]:
    if model.profile is None:
        raise ValueError(
            "this model has no record of its training rows. A finished fit by cgboost 0.3 or later "
            f"keeps one of a dense table of {LEAST_ROWS} rows or more and up to {MOST_COLUMNS:,} "
            "columns"
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The result says it all.
        columns = model.columns(X)
    if not columns.n_rows:
        raise ValueError("X has no rows to compare with the training rows")
    names = np.array(model.schema.shown_names, object)
    found = {"column": names, "importance": importances(model)}
    found |= model.profile.drift(model.schema, columns)
    is_read = [not column.is_ignored for column in model.schema.columns]
    return {name: values[is_read] for name, values in found.items()}
