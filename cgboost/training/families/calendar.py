"""The parts of a date that come round again, such as its weekday."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.features.calendar import Calendar
from cgboost.features.derived import loops
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.survey import Survey

_DAY = 86_400
# A part helps only if the table has seen it come round again.
_LEAST_DAYS = {"hour": 2, "weekday": 14, "day": 60, "month": 400, "day_of_year": 400}
_MOST_DATES = 8


@dataclass(frozen=True)
class CalendarSpec(Spec):
    name, kinds = "calendar", loops.PARTS
    uses_target, on_cluster, is_additive = False, True, True

    @classmethod
    def needed(cls, survey: Survey) -> list[Self]:
        dates = [
            i
            for i, each in enumerate(survey.schema.columns)
            if each.kind in DATE_KINDS and not each.is_coded and survey.is_free[i]
        ]
        return [cls(part, (i,)) for i in dates[:_MOST_DATES] for part in _useful_parts(survey, i)]

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        return []

    def learn(self, learning: LearningRows) -> Learned:
        return Learned(Calendar(self.columns, (self.kind,)))


def _useful_parts(survey: Survey, column: int) -> list[str]:
    steps = [loops.Copy([column]), *(loops.Calendar([column], part) for part in loops.PARTS)]
    values = loops.Program(steps, survey.schema.n_columns).run(survey.problem.columns.matrix)
    values = values[:, np.isfinite(values[0])]
    ends = np.array([values.max(axis=1, initial=-np.inf), -values.min(axis=1, initial=np.inf)])
    seconds, *ranges = survey.problem.host.peers.max(ends).sum(axis=0).tolist()
    pairs = zip(loops.PARTS, ranges, strict=True)
    return [part for part, spread in pairs if spread > 0 and seconds >= _LEAST_DAYS[part] * _DAY]


FAMILY = CalendarSpec
