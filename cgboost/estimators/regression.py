"""The regression task: targets, losses and predictions."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cgboost import losses
from cgboost.data import vectors
from cgboost.estimators.base import Given
from cgboost.estimators.intervals import Intervals
from cgboost.estimators.parameters import LOSS, Rule, is_list, one_of
from cgboost.estimators.supervised import Supervised
from cgboost.model import links
from cgboost.runtime.arrays import Array, Floats

_WITHOUT_OPTIONS = {
    loss.name: loss
    for loss in (losses.SquaredError, losses.AbsoluteError, losses.Poisson, losses.Gamma)
}
_OPTIONS = {"quantile": "quantile", "huber_quantile": "huber", "tweedie_power": "tweedie"}


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class Regression(Supervised, Intervals, ABC):
    """A regressor, whatever it boosts."""

    loss: str | losses.Loss = "squared_error"
    quantile: Any = 0.5
    huber_quantile: float = 0.9
    tweedie_power: float = 1.5

    _estimator_type: ClassVar[str] = "regressor"  # what scikit-learn read before its 1.6

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = not (self.loss == "quantile" and is_list(self.quantile))
        loss_name = getattr(self.loss, "name", self.loss)
        tags.target_tags.positive_only = loss_name in ("poisson", "gamma", "tweedie")
        return tags

    def _rules(self) -> dict[str, Rule]:
        names = one_of(*_WITHOUT_OPTIONS, "huber", "quantile", "tweedie")
        return super()._rules() | {"loss": names | LOSS}

    def _check_settings(self, held_out: Given) -> None:
        super()._check_settings(held_out)
        for parameter, name in _OPTIONS.items():
            value = getattr(self, parameter)
            is_default = not is_list(value) and value == getattr(Regression, parameter)
            if not is_default and self.loss != name:
                raise ValueError(
                    f"{parameter}={value!r} would do nothing with loss={self.loss!r}; set "
                    f"loss={name!r}, or leave {parameter} out"
                )

    def _learn_target(self, y: Array) -> None:
        self._target_shape = y.shape[1:]
        self._levels = self._listed_levels()
        if self._levels == [] or (self._levels and self._target_shape not in ((), (1,))):
            raise ValueError(
                f"a list for quantile needs at least one level and one target, but has "
                f"{len(self._levels)} levels and y has shape {y.shape}"
            )

    def _listed_levels(self) -> list[float] | None:
        if self.loss == "quantile" and is_list(self.quantile):
            return [float(level) for level in self.quantile]
        return None

    def _read_target(self, y: Array, name: str) -> Floats:
        target = vectors.as_columns(vectors.as_numbers(y, name))
        if target.shape[1] != np.prod(self._target_shape):
            raise ValueError(
                f"{name} has {target.shape[1]} columns, but the model has "
                f"{np.prod(self._target_shape, dtype=int)} targets"
            )
        return np.ascontiguousarray(target.T)

    def _target_as_given(self, y: Floats) -> Array:
        return y.T.reshape(-1, *self._target_shape)

    def _make_losses(self) -> list[losses.Loss]:
        if self._levels != self._listed_levels():
            raise ValueError(
                f"warm_start cannot change the list of quantile levels from {self._levels} to "
                f"{self._listed_levels()}; fit without warm_start"
            )
        if self._levels is not None:
            return [losses.Quantile(level) for level in self._levels]
        loss = self.loss
        if loss == "quantile":
            loss = losses.Quantile(self.quantile)
        elif loss == "huber":
            loss = losses.Huber(self.huber_quantile)
        elif loss == "tweedie":
            loss = losses.Tweedie(self.tweedie_power)
        elif isinstance(loss, str):
            loss = _WITHOUT_OPTIONS[loss]()
        return [loss] * int(np.prod(self._target_shape))

    def _link_for(self, loss: losses.Loss) -> str:
        return links.checked(loss.link, links.REGRESSION_LINKS)

    def _from_raw(self, raw: Floats) -> Floats:
        if self._levels is not None:
            # Sorting levels that cross never raises their summed pinball loss.
            return np.sort(raw, axis=1)[:, np.argsort(np.argsort(self._levels))]
        return links.response(raw, self._model.link).reshape(len(raw), *self._target_shape)

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """A prediction for each row; with many targets or quantile levels, a column for each."""
        return self._from_raw(self._raw(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """The predictions after each round."""
        return map(self._from_raw, self._staged_raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², averaged over targets. With many quantile levels, that of the most central."""
        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight})
        predicted = self.predict(X, offset=offset)
        n_rows = len(predicted)
        if self._levels is not None:
            predicted = predicted[:, np.abs(np.subtract(self._levels, 0.5)).argmin()]
        target = self._read_target(vectors.read_column(y, "y", n_rows), "y").T
        weights = vectors.read_weights(sample_weight, "sample_weight", n_rows)
        error = np.average((target - predicted.reshape(target.shape)) ** 2, 0, weights)
        # Measured from one of its own values, a constant target has no spread even after rounding.
        target = target - target[0 if weights is None else weights.argmax()]
        spread = np.average((target - np.average(target, 0, weights)) ** 2, 0, weights)
        unexplained = np.divide(error, spread, out=np.sign(error), where=spread > 0)
        return float(1 - unexplained.mean())
