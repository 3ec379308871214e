"""A weighted sum of many columns, which trees can only approach in small steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.scores import ScoreSpec, fit_ridge
from cgboost.training.families.survey import Survey

_PENALTIES = (1e-4, 1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True)
class LinearSpec(ScoreSpec):
    name, kinds, least_rows = "linear", ("linear",), 20
    most_columns, most_indicators = 200, 128

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        return cls.of_columns(survey.ranked, survey)

    def learn(self, learning: LearningRows) -> Learned:
        terms = self.terms(learning, len(self.columns) + 32)
        ridge = fit_ridge(terms.values / terms.sizes, terms.rows, _PENALTIES, terms.penalties)
        score = terms.score(ridge.coefficients / terms.sizes[:, None])
        return Learned(score, terms.positions, ridge.scores.T)


FAMILY = LinearSpec
