"""A weighted sum of many columns, which trees can only approach in small steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.scores import ScoreSpec, fit_ridge
from cgboost.training.families.survey import Survey

_PENALTIES = (1e-4, 1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0)
_LIGHT_PENALTIES = (1e-10, 1e-7, 1e-4, 1e-3, 1e-2)
_NEARLY_EXACT, _CLEAR_GAIN = 0.1, 0.7  # of the target's variance, and of the squashed terms' error


@dataclass(frozen=True)
class LinearSpec(ScoreSpec):
    name, kinds, least_rows = "linear", ("linear",), 20
    most_columns, most_indicators = 200, 128

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        return cls.of_columns(survey.ranked, survey)

    def learn(self, learning: LearningRows) -> Learned:
        """Squashed terms would bend a rule that is nearly exact, so that gets straight ones."""
        squashed, error = self._fit(learning, False)
        if error < _NEARLY_EXACT:
            straight, own_error = self._fit(learning, True)
            if own_error < _CLEAR_GAIN * error:
                return straight
        return squashed

    def _fit(self, learning: LearningRows, is_straight: bool) -> tuple[Learned, float]:
        terms = self.terms(learning, len(self.columns) + 32, is_straight)
        penalties = (_LIGHT_PENALTIES, 0.0) if is_straight else (_PENALTIES, terms.penalties)
        ridge = fit_ridge(terms.values / terms.sizes, terms.rows, *penalties)
        score = terms.score(ridge.coefficients / terms.sizes[:, None])
        misses = ridge.scores - terms.rows.targets
        error = float(np.square(misses - misses.mean(axis=0)).mean())
        return Learned(score, terms.positions, ridge.scores.T), error


FAMILY = LinearSpec
