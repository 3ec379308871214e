"""A forecast for each of many series, from its level, its slope and its season."""

from __future__ import annotations

from dataclasses import dataclass

from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Series(Derived):
    """The last of `columns` is the time. The others name the series, as a statistic's do.

    A row starts from the latest origin before its time, so one inside the training period gets the
    level of its own day. An unknown series gets NaN.
    """

    edges: list[Floats | None]
    keys: Floats
    states: Floats  # a row for each series: its level and slope at each origin, the latest first
    seasons: Floats  # likewise: its factor and addend at each phase, counted from the last period
    # The last time and the length of a period; then, in periods, the distance between origins and
    # how far a slope is followed.
    clock: Floats

    name = "series"

    def step(self) -> loops.Step:
        return loops.Series(
            self.columns, self.edges, self.keys, self.states, self.seasons, self.clock
        )
