"""The estimators that boost any base learner."""

from __future__ import annotations

from abc import ABC
from dataclasses import dataclass
from typing import Any

from cgboost.estimators.base import Boosting
from cgboost.estimators.classification import Classification
from cgboost.estimators.parameters import ESTIMATOR, SHARE, Rule, documented
from cgboost.estimators.protocol import published
from cgboost.estimators.regression import Regression


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class GenericBoosting(Boosting, ABC):
    base_learner: Any = None
    subsample: float = 1.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        for part in self.base_learner, self.init:
            if ESTIMATOR.accepts(part):  # it gets the table, so it must say that it can read it
                theirs = hasattr(part, "__sklearn_tags__") and part.__sklearn_tags__().input_tags
                tags.input_tags.allow_nan &= theirs and theirs.allow_nan
                tags.input_tags.sparse &= theirs and theirs.sparse
        return tags

    def _rules(self) -> dict[str, Rule]:
        rules = super()._rules()
        return rules | {"init": rules["init"] | ESTIMATOR, "subsample": SHARE}


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GenericBoostingRegressor(GenericBoosting, Regression):
    """Gradient boosting of any base learner, by line search, for regression.

    `base_learner` is any object with `fit` and `predict`.
    `init` may be a regressor to fit to the target first.
    """


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GenericBoostingClassifier(GenericBoosting, Classification):
    """Gradient boosting of any base learner, by line search, for two or more classes.

    `base_learner` is any object with `fit` and `predict`.
    `init` may be a classifier with `predict_proba` to fit to y first.
    """
