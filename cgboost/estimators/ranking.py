"""The estimator whose scores put each query's rows in order of relevance."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.data.sources.source import Source
from cgboost.estimators.keywords import advising
from cgboost.estimators.parameters import LOSS, Rule, check_parameters, documented, one_of
from cgboost.estimators.protocol import published
from cgboost.estimators.trees import TreeBoosting
from cgboost.losses.base import Loss
from cgboost.losses.objective import Targets
from cgboost.losses.ranking import GainQueries, LambdaRank, Pairwise
from cgboost.model.fitted import Model
from cgboost.model.tasks import RankingTask
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.training.plan import Given


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostRanker(TreeBoosting):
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
        if self.group_column is None:
            _require_queries(qid, "qid", "X")
            if X_val is not None:
                _require_queries(qid_val, "qid_val", "X_val")
        return self._fit(
            Given(X, y, sample_weight, offset, qid),
            Given(X_val, y_val, sample_weight_val, offset_val, qid_val, "_val"),
        )

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """A score for each row. Within a query, a higher score ranks first."""
        return self._model.predict(X, offset, self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """The scores after each round."""
        model = self._model
        return map(model.predictions, model.staged_raw(X, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None
    ) -> float:
        """The mean over queries of NDCG at `ndcg_at`, with gains of 2**relevance - 1.

        Tied scores count as the average over their orders; a query with no relevant row counts 0.
        """
        if qid is None and self.group_column is not None:
            from cgboost.training.reading import groups_in_column

            qid = groups_in_column(self._plan(), self._model.schema, Source(X), Given(X, y))
        _require_queries(qid, "qid", "X")
        check_parameters({"ndcg_at": self.ndcg_at}, self._rules())
        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight, "qid": qid})
        scores = self.predict(X, offset=offset)
        n_rows = len(scores)
        if not n_rows:
            raise ValueError("X has no rows; score needs at least one query")
        relevance = RankingTask().encode(vectors.read_column(y, "y", n_rows), "y")[0]
        weights = vectors.read_weights(sample_weight, "sample_weight", n_rows)
        queries = vectors.read_groups(qid, "qid", n_rows)
        return self._ndcg(
            Targets(relevance, vectors.normalised(weights, n_rows), 1, queries), scores
        )

    def _ndcg(self, targets: Targets, scores: Floats) -> float:
        return GainQueries(targets, self.ndcg_at, Pool(1)).ndcg(scores)

    def _call_scoring(
        self, model: Model[Any], X: Any, data: Dataset, scores: Floats, **keywords: Any
    ) -> float:
        if self.scoring == "ndcg":
            return self._ndcg(Targets(data.y[0], data.weights, 1, data.groups), scores[0])
        if callable(self.scoring) and "qid" in inspect.signature(self.scoring).parameters:
            keywords["qid"] = data.groups
        return super()._call_scoring(model, X, data, scores, **keywords)

    @classmethod
    def _task_type(cls) -> type[RankingTask]:
        return RankingTask

    def _rules(self) -> dict[str, Rule]:
        return super()._rules() | {"loss": one_of("lambdarank", "pairwise") | LOSS}

    def _losses(self) -> list[Loss]:
        if isinstance(self.loss, Loss):
            return [self.loss]
        return [LambdaRank(self.ndcg_at) if self.loss == "lambdarank" else Pairwise()]


def _require_queries(qid: Any, name: str, table: str) -> None:
    if qid is None:
        raise ValueError(
            f"{name} is missing: rows are ranked within their query, so pass {name}= with a "
            f"query id for each row of {table}"
        )
