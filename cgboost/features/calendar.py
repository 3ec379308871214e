"""Parts of a time, such as its weekday."""

from __future__ import annotations

from dataclasses import dataclass

from cgboost.features.derived import Derived, loops


@dataclass(frozen=True, eq=False)
class Calendar(Derived):
    """Its caption is the part of the time that it takes."""

    name, uses_target, is_cyclic = "calendar", False, True

    def step(self) -> loops.Step:
        return loops.Calendar(self.columns, *self.captions)
