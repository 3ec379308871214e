"""Predicting for one row, without the costs that only a batch repays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from cgboost.data.row import read_row
from cgboost.estimators.base import Boosting
from cgboost.runtime.arrays import Array, Floats

_READ_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32))


class SingleRow(Boosting, ABC):
    @abstractmethod
    def _from_raw(self, raw: Floats) -> Array:
        """Predictions from raw scores, which are shaped (rows, outputs)."""

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """What `predict` gives for one row: a dict by column name, or a sequence in column order.

        The result is a Python number or label; with many targets or quantile levels, an array.
        """
        predicted = self._from_raw(self._raw_one(row, offset))
        is_plain = predicted.ndim == 1 and predicted.dtype.kind not in "mM"
        return predicted.item() if is_plain else predicted[0]

    def _raw_one(self, row: Any, offset: Any) -> Floats:
        self._check_fitted()
        values = read_row(self._schema, row, type(self).__name__)
        offsets = self._read_offset(values, None if offset is None else [offset])
        return self._model.row_scores(self._features.row(values), offsets)

    def _raw(self, X: Any, offset: Any) -> Floats:
        self._check_fitted()
        if (
            type(X) is np.ndarray
            and X.shape == (1, self._schema.n_columns)
            and X.dtype in _READ_IN_PLACE
            and X.flags.aligned
            and self._schema.is_numeric
            and self._schema.names is None
            and offset is None
        ):
            return self._model.row_scores(self._features.row(X), self._read_offset(X, None))
        return super()._raw(X, offset)
