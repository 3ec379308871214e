"""Sums, products and ratios of two columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from cgboost.data.table import Table
from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Arithmetic(Derived):
    """Its caption is the operation. `factor` multiplies the second column first."""

    factor: float
    means: Floats  # of the two columns, in the training rows
    limits: Floats  # the low and the high end that each column is clipped to

    name, uses_target = "arithmetic", False

    def step(self) -> loops.Step:
        [operation] = self.captions
        if self.means.shape != (2,):
            raise ValueError("a formula needs two means")
        return loops.Arithmetic(self.columns, operation, self.factor, self.limits)

    @property
    def is_joint(self) -> bool:
        return self.captions != ("sum",)

    def pulls(self, columns: Table) -> Floats:
        """The two columns' Shapley values in the formula."""
        program = loops.Program([replace(self, columns=(0, 1)).step()], 2)
        values = columns.values[:, self.columns]
        both, first, second, neither = (
            program.run(Table(np.where(is_own, values, self.means)).matrix)
            for is_own in ([True, True], [True, False], [False, True], [False, False])
        )
        return (
            np.stack([first - second, second - first], axis=2) / 2 + (both - neither)[..., None] / 2
        )

    def names(self, column_names: list[str]) -> list[str]:
        first, second = (column_names[column] for column in self.columns)
        sign = {"product": "*", "ratio": "/"}.get(self.captions[0], "-" if self.factor < 0 else "+")
        factor = abs(self.factor) if sign in "+-" else self.factor
        return [f"{first} {sign} {second if factor == 1 else f'({factor:g} * {second})'}"]
