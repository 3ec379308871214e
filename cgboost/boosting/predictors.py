"""Any object with `fit` and `predict` as the learner."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgboost.boosting.learner import Bag
from cgboost.boosting.template import Template
from cgboost.data.table import Table
from cgboost.losses.objective import Objective
from cgboost.model.mixture import Term
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import exact_sum


class PredictorLearner:
    may_reverse = True

    def __init__(self, template: Template, table: Table) -> None:
        self.template, self.table, self.votes = template, table, template.is_classifier

    def fit(self, objective: Objective, raw: Floats, output: int, bag: Bag, key: int) -> Term:
        X, target, weights = (
            self.table.values,
            -objective.gradient[output],
            objective.weights.values,
        )
        if bag.rows is not None:
            X, target = X[bag.rows], target[bag.rows]
            weights = None if weights is None else weights[bag.rows]
        if weights is not None and np.all(weights == 1):
            weights = None
        if self.votes:
            return self._fit_voter(X, target, weights, key)
        return Term(self.template.fit_copy(X, target, weights, key), 1.0)

    def _fit_voter(self, X: Any, target: Floats, weights: Floats | None, key: int) -> Term:
        sizes = np.abs(target) if weights is None else np.abs(target) * weights
        if not sizes.all():  # a row with no gradient has no sign
            rows = np.flatnonzero(sizes)
            X, target, sizes = X[rows], target[rows], sizes[rows]
        signs = np.where(target > 0, 1, -1)
        if np.all(signs == signs[:1]):  # most classifiers refuse a single class
            return Term(None, float(signs[:1].sum()))
        # A mean of 1 keeps the classifier's own penalties in scale as the gradients shrink.
        sizes /= sizes.max()
        sizes *= len(sizes) / exact_sum(sizes)
        return Term(self.template.fit_copy(X, signs, sizes, key), 1.0)

    def add_last(self, member: Term, bag: Bag, scores: Floats) -> None:
        scores += member.output(self.table)

    def scaled(self, member: Term, factor: float) -> Term:
        return Term(member.predictor, member.factor * factor)
