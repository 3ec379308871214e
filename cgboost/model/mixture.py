"""An ensemble of any fitted predictors, which may start from a fitted estimator."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cgboost.data.table import Table
from cgboost.model import links
from cgboost.model.ensemble import Ensemble
from cgboost.model.predict import _route
from cgboost.model.predict.layouts import layouts_of
from cgboost.model.tree import Tree
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

_LEAST_SHARE = 1e-3  # a regressor may predict shares beyond 0 and 1
_LEAST_PROBABILITY = 2.0**-52


class Term(NamedTuple):
    """A multiple of a predictor's output. Without a predictor it is the constant `factor`."""

    predictor: Any
    factor: float

    def output(self, table: Table) -> Floats | float:
        if self.predictor is None:
            return self.factor
        return _ask(self.predictor, "predict", table, 1).ravel() * self.factor


class RegressionPrior(NamedTuple):
    regressors: list[Any]  # one for each target
    fallback: Floats  # for each target: what replaces a prediction that has no log

    def scores(self, table: Table, link: str) -> Floats:
        predicted = np.vstack([_ask(each, "predict", table, 1) for each in self.regressors])
        if link == "log":
            return np.asarray(np.log(np.where(predicted > 0, predicted, self.fallback[:, None])))
        if link == "logit":
            shares = np.stack([1 - predicted, predicted]).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
            return np.asarray(links.class_scores(np.log(shares), link)[0])
        return predicted


class ClassPrior(NamedTuple):
    classifier: Any
    n_classes: int

    def scores(self, table: Table, link: str) -> Floats:
        probabilities = _ask(self.classifier, "predict_proba", table, self.n_classes)
        logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        return links.class_scores(logs, link)


class Mixture(Ensemble[Term | Tree]):
    prior: RegressionPrior | ClassPrior | None = None
    n_levels: Array  # for each column, as in the schema

    @property
    def takes_new_levels(self) -> bool:
        """A predictor was fitted on a column for each level, and cannot be given more."""
        return self.prior is None and layouts_of(self).are_trees

    def start_scores(self, table: Table, offset: Floats | None) -> Floats:
        scores = super().start_scores(table, offset)
        if self.prior is not None:
            scores += self.prior.scores(table.with_indicators(self.n_levels), self.link)
        return scores

    def scores(self, table: Table, offset: Floats | None, pool: Pool) -> Floats:
        if not (layouts := layouts_of(self)).are_trees:
            return super().scores(table, offset, pool)
        scores = self.start_scores(table, offset)
        layouts.add_to_rows(table, scores, pool)
        return scores

    def add_member(self, member: Term | Tree, table: Table, scores: Floats, pool: Pool) -> None:
        if isinstance(member, Tree):
            _route.add_tree(member, table.matrix, scores, pool)
        else:
            scores += member.output(table.with_indicators(self.n_levels))


def lent(values: Any) -> Any:
    """Values for other people's code, which must not edit what may be the user's own array."""
    if not isinstance(values, np.ndarray):
        return values.copy()
    view = values.view()
    view.flags.writeable = False
    return view


def _ask(predictor: Any, method: str, table: Table, width: int) -> Floats:
    """A predictor's answer, shaped (width, rows)."""
    if not table.n_rows:
        return np.empty((width, 0))
    name = f"{type(predictor).__name__}.{method}"
    answer = np.asarray(getattr(predictor, method)(lent(table.values)), np.float64)
    if answer.shape[:1] != (table.n_rows,) or answer.size != table.n_rows * width:
        raise ValueError(
            f"{name} returned shape {answer.shape}; it must give {width} for each of the "
            f"{table.n_rows} rows"
        )
    if not np.isfinite(answer).all():
        raise ValueError(f"{name} returned NaN or infinity; boosting needs finite predictions")
    return answer.reshape(table.n_rows, width).T
