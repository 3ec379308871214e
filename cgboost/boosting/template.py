"""Fits copies of a user's estimator, by scikit-learn's conventions but without needing it."""

from __future__ import annotations

import copy
import inspect
import sys
from typing import Any

from cgboost.model.mixture import lent
from cgboost.runtime._random import derive_key
from cgboost.runtime.arrays import Array, Floats


class Template:
    """`parameter` is the name that the estimator was given under, for messages."""

    def __init__(self, estimator: Any, parameter: str) -> None:
        self.estimator, self.parameter = estimator, parameter
        self.weight_keyword = _weight_keyword(estimator)

    @property
    def is_classifier(self) -> bool:
        estimator = self.estimator
        if hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function"):
            return True
        # Asking for tags imports scikit-learn.
        if "sklearn" in sys.modules and hasattr(estimator, "__sklearn_tags__"):
            return bool(estimator.__sklearn_tags__().estimator_type == "classifier")
        return getattr(estimator, "_estimator_type", None) == "classifier"

    def fit_copy(self, X: Any, y: Array, weights: Floats | None, key: int) -> Any:
        keywords = {}
        if weights is not None:
            if self.weight_keyword is None:
                raise TypeError(
                    f"{self.parameter} must take sample_weight in fit, and "
                    f"{type(self.estimator).__name__} does not. Weights are needed for "
                    "sample_weight, for class_weight and for a base learner that is a classifier"
                )
            keywords[self.weight_keyword] = weights.copy()
        clone = getattr(self.estimator, "__sklearn_clone__", None)
        fresh = copy.deepcopy(self.estimator) if clone is None else clone()
        _seed(fresh, key)
        fresh.fit(lent(X), y.copy(), **keywords)
        return fresh


def _weight_keyword(estimator: Any) -> str | None:
    if isinstance(getattr(estimator, "steps", None), list):  # a pipeline weights its last step
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    parameters = inspect.signature(estimator.fit).parameters.values()
    takes_weights = any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
    return "sample_weight" if takes_weights else None


def _seed(estimator: Any, key: int) -> None:
    """Replace each `random_state` of None, nested ones too."""
    if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
        for index, (name, value) in enumerate(sorted(estimator.get_params().items())):
            if name.rpartition("__")[2] == "random_state" and value is None:
                estimator.set_params(**{name: derive_key(key, index) % 2**31})
    elif getattr(estimator, "random_state", 0) is None:
        estimator.random_state = key % 2**31
