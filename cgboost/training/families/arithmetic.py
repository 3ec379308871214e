"""Sums, products and ratios of two columns, of which a screening fit picks the best."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.features.arithmetic import Arithmetic
from cgboost.features.derived import loops
from cgboost.runtime.arrays import Floats
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.survey import Survey, rounded

_MOST_COLUMNS, _LEAST_VALUES = 9, 5
_LEAST_KEPT, _MOST_KEPT, _KEPT_SHARE = 4, 12, 0.25
_LIKE_SPREADS = 0.3, 3  # Columns whose spreads have such a ratio may share a unit.
_NO_LIMITS = np.array([[-np.inf, np.inf]] * 2)


@dataclass(frozen=True)
class ArithmeticSpec(Spec):
    factor: float = 1.0  # multiplies the second column

    name, kinds, n_columns = "arithmetic", loops.OPERATIONS, range(2, 3)
    uses_target, is_screened, on_cluster = False, True, True

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        spreads, sample = dict[int, float](), survey.sample
        for column in survey.ranked:
            values = sample[:, column][np.isfinite(sample[:, column])]
            if len(np.unique(values)) >= _LEAST_VALUES and not survey.schema.n_levels[column]:
                spreads[column] = _spread(values.astype(np.float64))
                if len(spreads) == _MOST_COLUMNS:
                    break
        pairs = combinations(spreads, 2)
        if not (tried := [spec for pair in pairs for spec in cls._of(pair, spreads, survey)]):
            return []
        gains = survey.screen([spec._formula(_NO_LIMITS) for spec in tried])
        n_kept = min(_MOST_KEPT, max(_LEAST_KEPT, int(_KEPT_SHARE * len(tried))))
        return [tried[i] for i in np.argsort(-gains, kind="stable")[:n_kept] if gains[i] > 0]

    @classmethod
    def _of(cls, pair: tuple[int, int], spreads: dict[int, float], survey: Survey) -> list[Self]:
        first, second = (survey.schema.columns[column].kind for column in pair)
        if first in DATE_KINDS or second in DATE_KINDS:
            return [cls("sum", pair, -1.0)] if first == second else []
        formulas = [cls("product", pair), cls("ratio", pair)]
        if all(1e-100 < spreads[column] < 1e100 for column in pair):
            factor = rounded(spreads[pair[0]] / spreads[pair[1]])
            factors = [factor, -factor] + [-1.0] * (_LIKE_SPREADS[0] < factor < _LIKE_SPREADS[1])
            formulas += [cls("sum", pair, each) for each in dict.fromkeys(factors)]
        return formulas

    def _formula(self, limits: Floats) -> Arithmetic:
        return Arithmetic(self.columns, (self.kind,), self.factor, limits)

    def learn(self, learning: LearningRows) -> Learned:
        limits = [
            learning.limits(i, learning.columns.finite(i)[learning.rows], self.columns)
            for i in self.columns
        ]
        return Learned(self._formula(np.array(limits)))


def _spread(values: Floats) -> float:
    """The standard deviation, without overflow."""
    largest = float(np.abs(values).max())
    values = values / largest
    return largest * math.sqrt(np.square(values - values.mean()).mean())


FAMILY = ArithmeticSpec
