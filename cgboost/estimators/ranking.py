"""The ranking task: scores that put each query's rows in order of relevance."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cgboost.boosting.validation import Metric
from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.estimators.base import Given
from cgboost.estimators.documentation import documented
from cgboost.estimators.keywords import advising
from cgboost.estimators.parameters import LOSS, Rule, check_parameters, integer, one_of
from cgboost.estimators.saving import published
from cgboost.estimators.single import SingleRow
from cgboost.estimators.trees import TreeBoosting
from cgboost.losses.base import Loss
from cgboost.losses.objective import Targets
from cgboost.losses.ranking import GainQueries, LambdaRank, Pairwise
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostRanker(TreeBoosting, SingleRow):
    """Gradient-boosted exact trees that rank the rows of each query."""

    loss: str | Loss = "lambdarank"
    ndcg_at: int = 10

    _groups_name: ClassVar[str] = "qid"
    _own_scorers: ClassVar[tuple[str, ...]] = ("ndcg",)

    @advising
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        qid_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Args:
            X: The table, with a row for each candidate of each query.
            y: Each row's relevance: 0 or more, and higher for rows that should come first.
            sample_weight: A weight of 0 drops the row. A query weighs the mean of its rows'
                weights, and within it a pair counts as the product of its two rows' weights.
            qid: Each row's query, as labels of any type, in any order. Required.
            offset: Added to each row's score, such as an earlier ranker's. Pass it to predict too.
            X_val: Rows to validate on. The fit keeps the round that does best on them.
            y_val: Their relevance.
            qid_val: Their queries.
            sample_weight_val: Their weights.
            offset_val: Their offsets.
        """
        _require_queries(qid, "qid", "X")
        if X_val is not None:
            _require_queries(qid_val, "qid_val", "X_val")
        return self._fit(
            Given(X, y, sample_weight, offset, qid),
            Given(X_val, y_val, sample_weight_val, offset_val, qid_val, "_val"),
        )

    def _from_raw(self, raw: Floats) -> Floats:
        return raw[:, 0]

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """A score for each row. Within a query, a higher score ranks first."""
        return self._from_raw(self._raw(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """The scores after each round."""
        return map(self._from_raw, self._staged_raw(X, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """The mean over queries of NDCG at `ndcg_at`, with gains of 2**relevance - 1.

        Tied scores count as the average over their orders; a query with no relevant row counts 0.
        """
        _require_queries(qid, "qid", "X")
        check_parameters({"ndcg_at": self.ndcg_at}, self._rules())
        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight, "qid": qid})
        scores = self.predict(X, offset=offset)
        n_rows = len(scores)
        if not n_rows:
            raise ValueError("X has no rows; score needs at least one query")
        relevance = self._read_target(vectors.read_column(y, "y", n_rows), "y")[0]
        weights = vectors.read_weights(sample_weight, "sample_weight", n_rows)
        queries = vectors.read_groups(qid, "qid", n_rows)
        return self._ndcg(
            Targets(relevance, vectors.normalised(weights, n_rows), 1, queries), scores
        )

    def _ndcg(self, targets: Targets, scores: Floats) -> float:
        return GainQueries(targets, self.ndcg_at, Pool(1)).ndcg(scores)

    def _metric(self, X: Any) -> Metric | None:
        if self.scoring == "ndcg":
            return lambda data, scores: self._ndcg(
                Targets(data.y[0], data.weights, 1, data.groups), scores[0]
            )
        if not callable(self.scoring) or "qid" not in inspect.signature(self.scoring).parameters:
            return super()._metric(X)

        def with_queries(data: Dataset, scores: Floats) -> float:
            bound = copy.copy(self)
            bound.scoring = functools.partial(self.scoring, qid=data.groups)
            metric = TreeBoosting._metric(bound, X)
            assert metric is not None
            return metric(data, scores)

        return with_queries

    def _rules(self) -> dict[str, Rule]:
        names = one_of("lambdarank", "pairwise")
        return super()._rules() | {"loss": names | LOSS, "ndcg_at": integer(1)}

    def _learn_target(self, y: Array) -> None:
        """Relevance needs no encoding."""

    def _read_target(self, y: Array, name: str) -> Floats:
        relevance = vectors.as_numbers(vectors.as_flat(y, name), name)
        if relevance.min() < 0:
            raise ValueError(
                f"{name} holds a negative relevance, {relevance.min():g}; relevance must be 0 or "
                f"more, so shift {name} up until its least relevant rows are 0"
            )
        return relevance.reshape(1, -1)

    def _target_as_given(self, y: Floats) -> Array:
        return np.asarray(y[0])

    def _make_losses(self) -> list[Loss]:
        if isinstance(self.loss, Loss):
            return [self.loss]
        return [LambdaRank(self.ndcg_at) if self.loss == "lambdarank" else Pairwise()]

    def _link_for(self, loss: Loss) -> str:
        return "identity"  # a link changes no order


def _require_queries(qid: Any, name: str, table: str) -> None:
    if qid is None:
        raise ValueError(
            f"{name} is missing: rows are ranked within their query, so pass {name}= with a "
            f"query id for each row of {table}"
        )
