"""Sums, products and ratios of two columns."""

from __future__ import annotations

from dataclasses import dataclass

from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Arithmetic(Derived):
    """Its caption is the operation. `factor` multiplies the second column first."""

    factor: float
    limits: Floats  # the low and the high end that each column is clipped to

    name, uses_target = "arithmetic", False

    def step(self) -> loops.Step:
        [operation] = self.captions
        return loops.Arithmetic(self.columns, operation, self.factor, self.limits)

    def names(self, column_names: list[str]) -> list[str]:
        first, second = (column_names[column] for column in self.columns)
        sign = {"product": "*", "ratio": "/"}.get(self.captions[0], "-" if self.factor < 0 else "+")
        factor = abs(self.factor) if sign in "+-" else self.factor
        return [f"{first} {sign} {second if factor == 1 else f'({factor:g} * {second})'}"]
