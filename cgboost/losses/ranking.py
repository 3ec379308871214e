"""Losses on the order of the rows within each query."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from cgboost.losses._queries import Rankings
from cgboost.losses.base import Loss
from cgboost.losses.objective import Objective, Targets
from cgboost.losses.search import minimise
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights

_LN2 = 0.6931471805599453
_MAX_NEWTON_STEP = 10.0


class Queries(ABC):
    """Groups the rows of positive weight by query. Each subclass adds a loss on their order."""

    rankings: Rankings

    def __init__(self, targets: Targets) -> None:
        y, n_rows = targets.y, len(targets.y)
        weights = np.ones(n_rows) if targets.weights.values is None else targets.weights.values
        groups = np.zeros(n_rows, np.intp) if targets.groups is None else targets.groups
        # Sorting by weight too makes a query's sum of weights the same for any order of rows.
        rows = np.lexsort((weights, groups)).astype(np.int64)
        self.rows = rows[weights[rows] > 0]
        starts = np.flatnonzero(np.diff(groups[self.rows], prepend=-1))
        self.bounds = np.append(starts, len(self.rows)).astype(np.int64)
        self.sizes = np.diff(self.bounds)
        self.relevance = y[self.rows]
        heaviest = weights[self.rows[self.bounds[1:] - 1]]
        relative = weights[self.rows] / heaviest.repeat(self.sizes)  # equal weights come to 1
        query_of_row = np.arange(len(starts)).repeat(self.sizes)
        mean = np.bincount(query_of_row, relative) / self.sizes
        self.shares = relative / mean.repeat(self.sizes)
        self.weights = Weights.of(mean * heaviest)

    @abstractmethod
    def differentiate(self, scores: Floats, gradient: Floats, hessian: Floats) -> float:
        """Fill in the derivatives for the pairs that the last sort chose, and return the loss."""


class GainQueries(Queries):
    """Computes NDCG, and LambdaMART's derivatives."""

    def __init__(self, targets: Targets, cut: int, pool: Pool) -> None:
        super().__init__(targets)
        longest = int(self.sizes.max())
        self.cut = min(cut, longest)
        self.discounts = _LN2 / log(np.arange(2.0, longest + 2))
        gains = self._gains()
        best = Rankings(self.rows, self.bounds, gains, self.shares, pool)
        best.sort(np.ascontiguousarray(targets.y))
        ideal = best.dcg(self.discounts, self.cut)
        gains /= np.where(ideal > 0, ideal, 1.0).repeat(self.sizes)
        self.rankings = Rankings(self.rows, self.bounds, gains, self.shares, pool)

    def _gains(self) -> Floats:
        """Each row's 2**relevance - 1, divided by 2**(its query's highest) to avoid overflow."""
        highest = np.maximum.reduceat(self.relevance, self.bounds[:-1]).repeat(self.sizes)
        power = self.relevance * _LN2
        rest = np.where(power < 1e-5, power * (1 - power / 2), 1 - exp(-power))
        return np.asarray(exp((self.relevance - highest) * _LN2) * rest)

    def ndcg(self, scores: Floats) -> float:
        """The weighted mean of the queries' NDCG under these scores."""
        self.rankings.sort(np.ascontiguousarray(scores))
        return self._sorted_ndcg()

    def _sorted_ndcg(self) -> float:
        return min(self.weights.mean(self.rankings.dcg(self.discounts, self.cut)), 1.0)

    def differentiate(self, scores: Floats, gradient: Floats, hessian: Floats) -> float:
        self.rankings.lambdas(scores, self.discounts, gradient, hessian)
        return 1 - self._sorted_ndcg()


class PairQueries(Queries):
    """The logistic loss of each pair of rows that differ in relevance."""

    def __init__(self, targets: Targets, pool: Pool) -> None:
        super().__init__(targets)
        self.rankings = Rankings(self.rows, self.bounds, self.relevance, self.shares, pool)
        self.queries_per_row = self.weights.total / targets.weights.total

    def differentiate(self, scores: Floats, gradient: Floats, hessian: Floats) -> float:
        losses = self.rankings.pairwise(scores, gradient, hessian)
        return self.weights.mean(losses) * self.queries_per_row


class RankingObjective(Objective):
    loss: RankingLoss
    hessian: Floats
    max_move = 30.0

    def __init__(self, loss: RankingLoss, targets: Targets, pool: Pool) -> None:
        super().__init__(loss, targets, pool)
        self.queries = loss._queries(targets, pool)
        # Rows of weight 0 are in no query, and keep these zeros.
        self.gradient, self.hessian = np.zeros((2, 1, len(self.y)))

    def evaluate(self, raw: Floats) -> float:
        return _evaluate(self.queries, raw, self.gradient[0], self.hessian[0])

    def value_at(self, raw: Floats, weights: Weights) -> float:
        queries = self.queries
        if weights is not self.weights:
            queries = self.loss._queries(self.targets._replace(weights=weights), self.pool)
        return _evaluate(queries, raw, *np.zeros((2, len(self.y))))

    def gradient_at(self, raw: Floats) -> Floats:
        gradient, hessian = np.zeros((2, len(self.y)))
        _evaluate(self.queries, raw, gradient, hessian)
        return np.asarray(gradient[None])

    def best_start(self, offset: Floats | None) -> Floats:
        return np.zeros(1)  # a constant changes no order

    def best_step(self, raw: Floats, direction: Floats, weights: Weights) -> float:
        """The step at which the slope turns upwards, with the pairs and their weights as at `raw`.

        Every training row counts, even one that `weights` leaves out of this round's sample,
        because sampling would break up the pairs.
        """
        longest = float(np.abs(direction).max())
        if longest == 0:
            return 0.0
        unit = direction[0] / longest
        self.queries.rankings.sort(np.ascontiguousarray(raw[0]), unit)
        gradient, hessian = np.zeros((2, len(self.y)))

        def slope(moves: Floats) -> Floats:
            self.queries.differentiate(raw[0] + moves[0] * unit, gradient, hessian)
            return np.array([self.weights.mean(gradient * unit)])

        return float(minimise(slope, 1, self.max_move)[0]) / longest

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        # A pair that is far out of order has a slope but next to no curvature.
        return np.clip(newton_steps, -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP) * rate


def _evaluate(queries: Queries, raw: Floats, gradient: Floats, hessian: Floats) -> float:
    scores = np.ascontiguousarray(raw[0])
    queries.rankings.sort(scores)
    return queries.differentiate(scores, gradient, hessian)


class RankingLoss(Loss):
    """A loss on the order of each query's rows.

    `value` and `gradient` treat all the rows as one query. `value` gives each row the query's loss.
    """

    @abstractmethod
    def _queries(self, targets: Targets, pool: Pool) -> Queries: ...

    def _bind(self, targets: Targets, pool: Pool) -> Objective:
        return RankingObjective(self, targets, pool)

    def _one_query(self, y: Floats) -> Objective:
        return self._bind(Targets(y, Weights.unit(len(y))), Pool(1))

    def value(self, y: Floats, raw: Floats) -> Floats:
        return np.full(len(y), self._one_query(y).evaluate(raw.reshape(1, len(y))))

    def gradient(self, y: Floats, raw: Floats) -> Floats:
        return np.asarray(self._one_query(y).gradient_at(raw.reshape(1, len(y)))[0])


class LambdaRank(RankingLoss):
    """LambdaMART. Its value is 1 - NDCG, which is flat, so its gradients come from pairs."""

    def __init__(self, ndcg_at: int = 10) -> None:
        self.ndcg_at = ndcg_at

    def _queries(self, targets: Targets, pool: Pool) -> Queries:
        return GainQueries(targets, self.ndcg_at, pool)

    def _in_words(self, mean: float) -> str:
        return f"NDCG@{self.ndcg_at} {1 - mean:.4f}"


class Pairwise(RankingLoss):
    """RankNet's logistic loss on pairs."""

    def _queries(self, targets: Targets, pool: Pool) -> Queries:
        return PairQueries(targets, pool)
