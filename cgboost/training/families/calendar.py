"""The parts of a date that come round again, such as its weekday."""

from __future__ import annotations

import datetime as dt
import functools
import re
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.features.calendar import Calendar
from cgboost.features.derived import loops
from cgboost.runtime.arrays import Floats
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.survey import Survey
from cgboost.training.plan import is_auto

_DAY = 86_400
# A part helps only if the table has seen it come round again.
_LEAST_DAYS = {
    "hour": 2,
    "weekday": 14,
    "day": 60,
    "month": 400,
    "day_of_year": 400,
    "month_end": 150,
}
_WEEK, _LAST_CHANGE = 7 * _DAY, 130 * 365 * _DAY  # A zone's offsets are known from 1970 to 2099.
_LEAST_GAIN = 0.02  # the share of a screening fit's that a month's end must have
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
        zone = _zone(learning.schema.columns[self.columns[0]].zone)
        return Learned(Calendar(self.columns, (self.kind,), zone))


@functools.cache
def _zone(name: str | None) -> Floats | None:
    """Its offsets are stored, so that neither a model nor ONNX needs a database of zones."""
    if name is None:
        return None
    zone: Any
    if fixed := re.search(r"[-+]\d\d:?\d\d$", name):
        zone = dt.datetime.strptime(fixed[0], "%z").tzinfo
    else:
        try:
            zone = ZoneInfo(name)
        except (LookupError, ValueError, OSError):
            return None  # It is a fixed offset, such as CEST, so UTC's hours do as well.

    def offset(seconds: int) -> float:
        return float(zone.utcoffset(dt.datetime.fromtimestamp(seconds, zone)).total_seconds())

    changes = [(0, offset(0))]
    for start in range(0, _LAST_CHANGE, _WEEK):
        if (new := offset(start + _WEEK)) != changes[-1][1]:
            first = bisect_left(range(start, start + _WEEK), True, key=lambda it: offset(it) == new)
            changes.append((start + first, new))
    return np.array(changes, np.float64)


def _useful_parts(survey: Survey, column: int) -> list[str]:
    zone = _zone(survey.schema.columns[column].zone)
    steps = [loops.Copy([column]), *(loops.Calendar([column], part, zone) for part in loops.PARTS)]
    values = loops.Program(steps, survey.schema.n_columns).run(survey.problem.columns.matrix)
    values = values[:, np.isfinite(values[0])]
    ends = np.array([values.max(axis=1, initial=-np.inf), -values.min(axis=1, initial=np.inf)])
    seconds, *ranges = survey.problem.host.peers.max(ends).sum(axis=0).tolist()
    pairs = zip(loops.PARTS, ranges, strict=True)
    parts = [part for part, spread in pairs if spread > 0 and seconds >= _LEAST_DAYS[part] * _DAY]
    # Few targets heed a month's end, and it would take draws from the other features.
    if "month_end" in parts and not (
        is_auto(survey.problem.plan["n_estimators"])
        and survey.screen([Calendar((column,), ("month_end",), zone)])[0] > _LEAST_GAIN
    ):
        parts.remove("month_end")
    return parts


FAMILY = CalendarSpec
