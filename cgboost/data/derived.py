"""Features that a model makes from the user's columns. `training/derivation/` learns them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cgboost.data.cells import Cells
from cgboost.data.scalars import Plain
from cgboost.runtime.arrays import Floats
from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.data import _derive as loops
else:
    loops = load_kernels("cgboost.data._derive")

__all__ = ["Arithmetic", "Calendar", "Derived", "Score", "Statistics", "TextScore", "loops"]

_MOST_NAMED = 3  # columns in the name of a feature that reads more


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
        """How an importance or a SHAP value is divided among `columns`."""
        return np.full(len(self.columns), 1 / len(self.columns))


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

    uses_target = False

    def step(self) -> loops.Step:
        [operation] = self.captions
        return loops.Arithmetic(self.columns, operation, self.factor)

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

    def step(self) -> loops.Step:
        return loops.Lookup(self.columns, self.keys, self.values)


@dataclass(frozen=True, eq=False)
class Score(Derived):
    """A linear model of the target or, if it has centres, a kernel model. See `scores.pxi`.

    `columns` has an entry for each term, so a categorical column comes once for each level used.
    """

    origins: Floats
    scales: Floats
    weights: Floats
    centres: Floats | None = None
    coefficients: Floats | None = None

    def step(self) -> loops.Step:
        projection = self.columns, self.origins, self.scales, self.weights
        if self.centres is None or self.coefficients is None:
            return loops.Projection(*projection)
        return loops.Kernel(*projection, self.centres, self.coefficients)

    @property
    def shares(self) -> Floats:
        sizes = np.sqrt(np.square(self.weights).sum(axis=1))
        sizes = np.where(self.scales == 0, sizes / 4, sizes)  # an indicator varies much less
        return np.asarray(sizes / sizes.sum()) if sizes.any() else super().shares


@dataclass(frozen=True, eq=False)
class TextScore(Derived):
    """Reads a column's own values, since the codes of rare ones are pooled.

    With a separator it adds up the values of a text's words. Without one it looks up the whole
    value, which serves a column of more levels than the trees can tell apart.
    """

    separator: str | None
    vocabulary: list[Plain]
    values: Floats  # a row for each entry of the vocabulary; any other value scores 0

    def step(self) -> loops.Step:
        shape, values = (len(self.vocabulary), len(self.captions)), self.values
        are_words = bool(self.separator) and all(type(word) is str for word in self._places)
        if len(self.columns) != 1 or not (self.separator is None or are_words):
            raise ValueError("a text score needs one column, and words if it has a separator")
        if values.shape != shape or values.dtype != np.float64 or not np.isfinite(values).all():
            raise ValueError(f"values must be finite numbers of shape {shape}")
        return loops.Step(self.columns, len(self.captions))

    @cached_property
    def _places(self) -> dict[Plain, int]:
        return {entry: place for place, entry in enumerate(self.vocabulary)}

    def of(self, cells: Cells) -> Floats:
        """The features, shaped (features, rows)."""
        distinct, codes = cells.coded()
        scores = np.zeros((len(distinct) + 1, len(self.captions)))
        if self.separator is None:
            places = np.fromiter((self._places.get(each, -1) for each in distinct), np.intp)
            scores[:-1][places >= 0] = self.values[places[places >= 0]]
        else:
            texts, values = list(map(str, distinct)), np.ascontiguousarray(self.values)
            scores[:-1] = loops.word_scores(texts, self.separator, self._places, values)
        return np.asarray(scores[codes].T)
