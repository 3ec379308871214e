"""Linear and kernel models of many columns."""

from __future__ import annotations

from dataclasses import dataclass

from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Score(Derived):
    """A linear model of the target or, if it has centres, a kernel model. See `scores.pxi`.

    `columns` has an entry for each term, so a categorical column comes once for each level used.
    """

    origins: Floats
    scales: Floats
    limits: Floats
    bands: Floats | None
    weights: Floats
    centres: Floats | None = None
    coefficients: Floats | None = None

    name = "score"

    def step(self) -> loops.Step:
        projection = self.columns, self.origins, self.scales, self.limits, self.bands, self.weights
        if self.centres is None or self.coefficients is None:
            return loops.Projection(*projection)
        return loops.Kernel(*projection, self.centres, self.coefficients)
