"""Looking inside a fitted forest: SHAP values, importances, leaves and nodes."""

from __future__ import annotations

from abc import ABC
from typing import Any

import numpy as np

from cgboost.data import vectors
from cgboost.data.schema import Source
from cgboost.data.shown import shown_values
from cgboost.estimators.base import Boosting
from cgboost.model import dump
from cgboost.model.explanation import Explanation, shap_values
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count


class Inspection(Boosting, ABC):
    @property
    def _forest(self) -> Forest:
        self._check_fitted()
        assert isinstance(self._model, Forest)
        return self._model

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        forest, features = self._forest, self._features
        return features.by_column(dump.gain_shares(forest, len(features.inputs)), 0)

    def explain(self, X: Any, *, offset: Any = None) -> Explanation:
        """Exact SHAP values of each row's raw score. An offset counts towards the base value."""
        forest, source, owner = self._forest, Source(X), type(self).__name__
        table = self._schema.read(source, None, owner)
        vectors.check_aligned(X, {"offset": offset})
        offsets = self._read_offset(table.values, offset)
        with Pool(thread_count(self.n_jobs, table.n_rows * len(forest.rounds) * 8)) as pool:
            values, base_values = shap_values(forest, self._features.table(table), offsets, pool)
        values = self._features.by_column(values, 1)
        data = shown_values(self._schema, source, table, owner)
        names = dump.feature_names(self._schema)
        if forest.n_outputs == 1:
            return Explanation(values[:, :, 0], base_values[:, 0], data, names)
        return Explanation(values, base_values, data, names, self._output_names())

    def _output_names(self) -> list[str]:
        labels = getattr(self, "classes_", getattr(self, "_levels", None))
        return [str(each) for each in (range(self._model.n_outputs) if labels is None else labels)]

    def apply(self, X: Any) -> Array:
        """The leaf that each row ends in, shaped (rows, rounds), or (rows, rounds, outputs)."""
        columns = self._read_columns(X)
        table = self._features.table(columns)
        with self._pool_for(table) as pool:
            leaves = self._forest.leaves(table, pool)
        n_outputs = self._model.n_outputs
        if n_outputs == 1:
            return leaves
        return leaves.reshape(table.n_rows, leaves.shape[1] // n_outputs, n_outputs)

    def dump(self) -> dict[str, Array]:
        """Every node of every tree, as a dict of columns that `pandas.DataFrame` accepts."""
        nodes = dump.node_columns(self._forest, self._features.schema)
        columns = np.append(self._features.inputs, -1).astype(np.int32)[nodes["feature"]]
        names = np.array([*dump.feature_names(self._schema), None], object)[columns]
        return nodes | {"feature": columns, "feature_name": names}
