"""The `fit` that regressors and classifiers share."""

from __future__ import annotations

from abc import ABC
from typing import Any, Self

from cgboost.estimators.base import Boosting
from cgboost.estimators.keywords import advising
from cgboost.training.plan import Given


class Supervised(Boosting, ABC):
    @advising
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Args:
            X: The table. It is not changed, and a float array is not copied.
            y: The target.
            sample_weight: How much each row counts. A weight of 0 drops the row.
            offset: Added to each row's raw score, such as a log exposure. Pass it again to predict.
            groups: Rows with the same value stay on the same side of any validation split.
            X_val: Rows to validate on. The fit keeps the round that does best on them.
            y_val: Their target.
            sample_weight_val: Their weights.
            offset_val: Their offsets.
        """
        return self._fit(
            Given(X, y, sample_weight, offset, groups),
            Given(X_val, y_val, sample_weight_val, offset_val, suffix="_val"),
        )
