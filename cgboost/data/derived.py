"""Features that a model makes from the user's columns. `training/derivation/` learns them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cgboost.data.cells import Cells
from cgboost.data.scalars import Plain
from cgboost.data.table import Table
from cgboost.data.words import Parted
from cgboost.runtime.arrays import Floats
from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.data import _derive as loops
else:
    loops = load_kernels("cgboost.data._derive")

__all__ = [
    "Arithmetic",
    "Calendar",
    "Derived",
    "LevelScore",
    "Score",
    "Statistics",
    "TextScore",
    "WordScore",
    "loops",
]

_MOST_NAMED = 3  # columns in the name of a feature that reads more
_PATH = (0.1127, 5 / 18), (0.5, 8 / 18), (0.8873, 5 / 18)  # Gauss's points on a line, and weights


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    """One or more features of the same columns, which are given by position."""

    columns: tuple[int, ...]
    captions: tuple[str, ...]  # one for each feature, such as "weekday" or "count"

    uses_target: ClassVar[bool] = True

    @abstractmethod
    def step(self) -> loops.Step:
        """Its compiled form. Making that checks every shape."""

    def names(self, column_names: list[str]) -> list[str]:
        shown = [column_names[column] for column in dict.fromkeys(self.columns)]
        arguments = ", ".join(shown[:_MOST_NAMED] + ["…"] * (len(shown) > _MOST_NAMED))
        return [f"{caption}({arguments})" for caption in self.captions]

    @property
    def shares(self) -> Floats:
        """How an importance is divided among `columns`."""
        return np.full(len(self.columns), 1 / len(self.columns))

    @property
    def is_joint(self) -> bool:
        """Whether it stands for an interaction of its columns, and not for their separate parts."""
        return True

    def pulls(self, columns: Table) -> Floats | None:
        """How far each of `columns` moves it from its value at their means, if that can be said.

        The result is shaped (features, rows, columns).
        """
        return None


@dataclass(frozen=True, eq=False)
class Calendar(Derived):
    """Its caption is the part of the time that it takes."""

    uses_target = False

    def step(self) -> loops.Step:
        return loops.Calendar(self.columns, *self.captions)


@dataclass(frozen=True, eq=False)
class Arithmetic(Derived):
    """Its caption is the operation. `factor` multiplies the second column first."""

    factor: float
    means: Floats  # of the two columns, in the training rows
    limits: Floats  # the low and the high end that each column is clipped to

    uses_target = False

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


@dataclass(frozen=True, eq=False)
class Statistics(Derived):
    """Figures of the training rows that had the same values in these columns."""

    keys: Floats
    values: Floats  # a row for each key, and a last one for any other
    edges: list[Floats | None]  # for each column of numbers, those that part it into ranges

    def step(self) -> loops.Step:
        return loops.Lookup(self.columns, self.edges, self.keys, self.values)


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

    def step(self) -> loops.Step:
        if self.means.shape != (len(self.columns),) or not (np.abs(self.means) <= 3).all():
            raise ValueError("a score needs a mean for each term, from -3 to 3")
        projection = self.columns, self.origins, self.scales, self.limits, self.bands, self.weights
        if self.centres is None or self.coefficients is None:
            return loops.Projection(*projection)
        return loops.Kernel(*projection, self.centres, self.coefficients)

    @property
    def shares(self) -> Floats:
        # A number is scaled by the range between its quartiles, which leaves it a variance of 1/2.
        variances = np.where(self.scales == 0, np.abs(self.means * (1 - self.means)), 0.5)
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


@dataclass(frozen=True, eq=False)
class TextScore(Derived):
    """Reads a column's own values, since the codes of rare ones are pooled."""

    vocabulary: list[Plain]
    values: Floats  # a row for each entry of the vocabulary

    def step(self) -> loops.Step:
        shape, values = (len(self.vocabulary), len(self.captions)), self.values
        if len(self.columns) != 1 or not set(map(type, self.vocabulary)) <= {str, int, float, bool}:
            raise ValueError("it needs one column, and a vocabulary of text or numbers")
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(f"values must be finite numbers of shape {shape}")
        return loops.Step(self.columns, len(self.captions))

    @cached_property
    def places(self) -> dict[Plain, int]:
        return {entry: place for place, entry in enumerate(self.vocabulary)}

    def of(self, cells: Cells) -> Floats:
        """The features, shaped (features, rows). They are 0 where nothing is known."""
        distinct, codes = cells.coded()
        parted, scores = (
            self._parted(distinct, cells),
            np.zeros((len(distinct) + 1, len(self.captions))),
        )
        places = np.array([self.places.get(word, -1) for word in parted.words], np.int32)
        values = np.ascontiguousarray(self.values)
        scores[:-1] = loops.sums_by_text(places[parted.entries], parted.starts, values)
        return np.asarray(scores[codes].T)

    @abstractmethod
    def _parted(self, distinct: list[Any], cells: Cells) -> Parted:
        """What to look up for each of the distinct values."""


@dataclass(frozen=True, eq=False)
class LevelScore(TextScore):
    """Looks up the whole value, for a column of more levels than the trees can tell apart."""

    def _parted(self, distinct: list[Any], cells: Cells) -> Parted:
        starts = np.arange(len(distinct) + 1, dtype=np.int64)
        return Parted(distinct, starts[:-1], starts)


@dataclass(frozen=True, eq=False)
class WordScore(TextScore):
    """The sum of the values of a text's known words, over the root of their number."""

    separator: str | None = None  # only in a model from format version 2, which has its own rule

    def step(self) -> loops.Step:
        if self.separator == "" or not all(type(word) is str for word in self.vocabulary):
            raise ValueError("a word score needs words, and a separator that is not empty")
        return super().step()

    def _parted(self, distinct: list[Any], cells: Cells) -> Parted:
        if self.separator is None and cells.parted is not None:
            return cells.parted()
        return Parted.of(map(str, distinct), self.separator)
