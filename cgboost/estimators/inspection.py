"""Looking inside a fitted forest: SHAP values, importances, leaves and nodes."""

from __future__ import annotations

from abc import ABC
from typing import Any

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
        return dump.gain_shares(self._forest, self._schema.n_columns)

    def explain(self, X: Any, *, offset: Any = None) -> Explanation:
        """Exact SHAP values of each row's raw score. An offset counts towards the base value."""
        forest, source, owner = self._forest, Source(X), type(self).__name__
        table = self._schema.read(source, None, owner)
        offsets = vectors.read_offset(offset, "offset", table.n_rows, forest.n_outputs)
        with Pool(thread_count(self.n_jobs, table.n_rows * len(forest.rounds) * 8)) as pool:
            values, base_values = shap_values(forest, table, offsets, pool)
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
        table, _ = self._read_new(X, None)
        with self._pool_for(table) as pool:
            leaves = self._forest.leaves(table, pool)
        n_outputs = self._model.n_outputs
        if n_outputs == 1:
            return leaves
        return leaves.reshape(table.n_rows, leaves.shape[1] // n_outputs, n_outputs)

    def dump(self) -> dict[str, Array]:
        """Every node of every tree, as a dict of columns that `pandas.DataFrame` accepts."""
        return dump.node_columns(self._forest, self._schema)
