"""Parts of a time, such as its weekday."""

from __future__ import annotations

from dataclasses import dataclass

from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Calendar(Derived):
    """Its caption is the part of the time that it takes."""

    zone: Floats | None = None  # the time from which each offset from UTC holds, and that offset

    name, uses_target, is_cyclic = "calendar", False, True

    def step(self) -> loops.Step:
        [part] = self.captions
        return loops.Calendar(self.columns, part, self.zone)
