"""Prediction intervals for the regressors."""

from __future__ import annotations

from abc import ABC
from typing import Any, Self

import numpy as np

from cgboost.data.dataset import Dataset
from cgboost.estimators.base import Boosting, Given
from cgboost.estimators.parameters import LEVEL, check_parameters, random_key
from cgboost.model import links
from cgboost.model.calibration import Calibration, base_log_spread
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats


class Intervals(Boosting, ABC):
    _calibration: Calibration | None

    def _forget_held_out(self) -> None:
        self._calibration = None

    def _note_held_out(self, data: Dataset, rows: Array, raw: Floats, pool: Pool) -> None:
        if len(raw) == 1:
            from cgboost.boosting import spread

            key = random_key(self.random_state)
            used = spread.calibration_rows(len(rows), key)
            self._calibration = spread.calibrate(
                data.take(rows[used]),
                raw[:, used],
                self._model.link,
                self._features.schema.n_levels,
                key,
                pool,
            )

    def calibrate(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Base `predict_interval` on these rows, which the model must not have learned from."""
        self._check_one_output("calibrate")
        check_parameters(self.get_params(deep=False), {"loss": self._rules()["loss"]})
        data, _ = self._read(Given(X, y, sample_weight, offset, groups), learns=False)
        with self._pool_for(data.table) as pool:
            raw = self._model.scores(data.table, data.offset, pool)
            self._note_held_out(data, np.arange(data.table.n_rows), raw, pool)
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Floats:
        """For each row, the low and high ends of a range meant to hold its target.

        Over rows like the held-out ones, about `coverage` of the targets fall inside.
        """
        self._check_one_output("predict_interval")
        check_parameters({"coverage": coverage}, {"coverage": LEVEL})
        if self._calibration is None:
            raise ValueError(
                "the fit held out no rows or was cut short, so its errors are unknown; call "
                "calibrate(X, y) with rows that it did not learn from, or let a fit with "
                "n_estimators='auto' finish"
            )
        margins = self._calibration.margins(coverage)
        table, offsets = self._read_new(X, offset)
        with self._pool_for(table) as pool:
            raw = self._model.scores(table, offsets, pool).T
            log_spread = self._calibration.spread.scores(table, None, pool).T
        link = self._model.link
        ends = links.response(raw, link) + margins * np.exp(log_spread + base_log_spread(raw, link))
        return np.maximum(ends, 0.0) if link == "log" else ends

    def _check_one_output(self, method: str) -> None:
        self._check_fitted()
        if self._model.n_outputs != 1:
            raise ValueError(
                f"{method} is for a model of one target, but this one gives "
                f"{self._model.n_outputs} columns; fit a model for each"
            )
