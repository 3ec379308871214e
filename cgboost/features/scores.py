"""Linear and kernel models of many columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cgboost.data.table import Table
from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats

_PATH = (0.1127, 5 / 18), (0.5, 8 / 18), (0.8873, 5 / 18)  # Gauss's points on a line, and weights


@dataclass(frozen=True, eq=False)
class Score(Derived):
    """A linear model of the target or, if it has centres, a kernel model. See `scores.pxi`.

    `columns` has an entry for each term, so a categorical column comes once for each level used.
    """

    origins: Floats
    scales: Floats
    limits: Floats
    bands: Floats | None
    means: Floats  # of the terms, in the training rows
    weights: Floats
    centres: Floats | None = None
    coefficients: Floats | None = None
    unit: float = 1.0  # about how large a number's term is

    name = "score"

    def step(self) -> loops.Step:
        if self.means.shape != (len(self.columns),) or not (np.abs(self.means) <= 3).all():
            raise ValueError("a score needs a mean for each term, from -3 to 3")
        if not 0 < self.unit <= 1:
            raise ValueError("a score needs a unit above 0, and at most 1")
        projection = self.columns, self.origins, self.scales, self.limits, self.bands, self.weights
        if self.centres is None or self.coefficients is None:
            return loops.Projection(*projection)
        return loops.Kernel(*projection, self.centres, self.coefficients)

    @property
    def shares(self) -> Floats:
        # A number is scaled by the range between its quartiles, which leaves it a variance of 1/2.
        variances = np.where(
            self.scales == 0, np.abs(self.means * (1 - self.means)), self.unit**2 / 2
        )
        sizes = np.square(self.weights).sum(axis=1) * variances
        return np.asarray(sizes / sizes.sum()) if sizes.any() else super().shares

    @property
    def is_joint(self) -> bool:
        return False

    def pulls(self, columns: Table) -> Floats:
        """Each term's distance from its mean, times the score's mean slope along the way."""
        step = loops.Terms(self.columns, self.origins, self.scales, self.limits, self.bands)
        moves = loops.Program([step], columns.matrix.n_columns).run(columns.matrix).T - self.means
        if self.centres is None or self.coefficients is None:
            return np.asarray(self.weights.T[:, None] * moves)
        slopes = np.zeros((len(self.captions), len(moves), self.centres.shape[1]))
        lengths = np.square(self.centres).sum(axis=1) + loops.KERNEL_FLOOR
        for share, weight in _PATH:
            points = (self.means + share * moves) @ self.weights
            squares = np.square(points).sum(axis=1)[:, None] - 2 * points @ self.centres.T + lengths
            nearness = weight / np.sqrt(squares)
            for slope, own in zip(slopes, self.coefficients.T, strict=True):
                slope += points * (nearness @ own)[:, None] - nearness @ (
                    own[:, None] * self.centres
                )
        return np.asarray(slopes @ self.weights.T * moves)
