"""A weighted sum of many columns, which trees can only approach in small steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.families.descent import RowLoss, minimise
from cgboost.training.families.rows import Learned, LearningRows, algebra
from cgboost.training.families.scores import Ridge, ScoreSpec, ScoreTerms, fit_ridge
from cgboost.training.families.survey import Survey

_MOST_CELLS = 1_500_000  # rows times terms; further rows take no part
_PENALTIES = (1e-4, 1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0)
_LIGHT_PENALTIES = (1e-10, 1e-7, *_PENALTIES[:-2])
_FEW_ROWS, _MARGIN = 300, 1.0
_NEARLY_LINEAR, _NEARLY_EXACT = 0.5, 0.01  # errors, as shares of the target's variance
_CLEAR_GAIN = 0.7  # of the squashed terms' error
_N_STEPS, _LEAST_CURVATURE = 8, 0.1  # The second is a share of that at the start.


@dataclass(frozen=True)
class LinearSpec(ScoreSpec):
    name, kinds, least_rows = "linear", ("linear",), 8
    most_columns, most_indicators = 200, 128

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        return cls.of_columns(survey.ranked, survey)

    def learn(self, learning: LearningRows) -> Learned:
        """Squashed terms bend a straight rule, but make a bad cell or a skewed column harmless."""
        best = self._by_least_squares(learning)
        if best.error < _NEARLY_LINEAR and not learning.problem.rules.has_classes:
            exact = self._by_least_squares(learning, True, True)
            if exact.error < min(_CLEAR_GAIN * best.error, _NEARLY_EXACT):
                best = exact
            elif exact.error < best.error:
                straight = self._by_least_squares(learning, True)
                gain = 1 if learning.n_rows < _FEW_ROWS else _CLEAR_GAIN
                best = straight if straight.error < gain * best.error else best
        terms = best.terms
        ridge = best.ridge if learning.outputs is None else _refitted(best, learning)
        score = terms.score(ridge.coefficients / terms.sizes[:, None])
        return Learned(score, terms.positions, ridge.scores.T)

    def _by_least_squares(
        self, learning: LearningRows, is_straight: bool = False, is_exact: bool = False
    ) -> _Fit:
        """An exact rule needs no penalty to speak of, and holds beyond the training range."""
        n_indicators = min(
            int(learning.schema.n_levels[list(self.columns)].sum()), self.most_indicators
        )
        margin = _MARGIN * is_exact
        terms = self.terms(
            learning, _MOST_CELLS // (len(self.columns) + n_indicators + 16), is_straight, margin
        )
        penalties = (_LIGHT_PENALTIES, 0.0) if is_exact else (_PENALTIES, terms.penalties)
        ridge = fit_ridge(terms.values / terms.sizes, terms.rows, *penalties)
        misses = ridge.scores - terms.rows.targets
        return _Fit(terms, ridge, float(np.square(misses - misses.mean(axis=0)).mean()))


FAMILY = LinearSpec


class _Fit(NamedTuple):
    terms: ScoreTerms
    ridge: Ridge
    error: float


class _Dense:
    """Its first feature is a constant."""

    def __init__(self, values: Floats, pool: Pool) -> None:
        self.means, self.pool = values.mean(axis=0, keepdims=True), pool
        self.values = np.hstack([np.ones((len(values), 1)), values - self.means])
        self.transposed = np.ascontiguousarray(self.values.T)

    def times(self, coefficients: Floats) -> Floats:
        return algebra.product(coefficients.T, self.transposed, self.pool)

    def transposed_times(self, values: Floats) -> Floats:
        return algebra.product(values, self.values, self.pool).T


def _refitted(fit: _Fit, learning: LearningRows) -> Ridge:
    """Under the fit's own loss, whose curvature scales the penalty that least squares chose."""
    terms, pool = fit.terms, learning.pool
    design, loss = _Dense(terms.values / terms.sizes, pool), RowLoss(learning, terms.places)
    share = min(max(fit.error, _LEAST_CURVATURE), 1) if learning.problem.rules.has_classes else 1
    penalty, blocks = np.pad(fit.ridge.penalty, (1, 0)), terms.rows.blocks // 2
    inverse = algebra.inverse(algebra.gram(design.values, pool) + penalty, pool)
    penalty *= loss.curvature * share

    def fitted(is_used: Array) -> tuple[Floats, Floats]:
        return minimise(
            design,
            loss.of_rows(is_used),
            np.zeros((len(penalty), len(loss.start))),
            lambda it: algebra.product(penalty, it, pool),
            lambda n_steps: n_steps < _N_STEPS,
            lambda it: algebra.product(inverse, it, pool),
        )

    found, scores = fitted(blocks >= 0)
    for block in np.unique(blocks):
        scores[:, blocks == block] = fitted(blocks != block)[1][:, blocks == block]
    scores = scores.T - found[0] + algebra.product(design.means, found[1:], pool)
    return Ridge(loss.in_order(found[1:]), loss.in_order(scores), penalty)
