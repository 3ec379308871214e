"""Figures that are looked up by a cell's own value, or by its words."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.column import Column
from cgboost.data.columns.scalars import Plain
from cgboost.data.columns.words import Parted
from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class TextScore(Derived):
    """Reads a column's own values, since the codes of rare ones are pooled."""

    vocabulary: list[Plain]
    values: Floats  # a row for each entry of the vocabulary

    reads_cells = True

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
        """They are 0 where nothing is known."""
        distinct, codes = cells.coded()
        parted = self._parted(distinct, cells)
        scores = np.zeros((len(distinct) + 1, len(self.captions)))
        places = np.array([self.places.get(word, -1) for word in parted.words], np.int32)
        entries, values = places[parted.entries], np.ascontiguousarray(self.values)
        counts = np.diff(np.append(0, np.cumsum(entries >= 0))[parted.starts])[:, None]
        scores[:-1] = loops.sums_by_text(entries, parted.starts, values) / np.sqrt(counts.clip(1))
        return np.asarray(scores[codes].T)

    @abstractmethod
    def _parted(self, distinct: list[Any], cells: Cells) -> Parted:
        """What to look up for each of the distinct values."""


@dataclass(frozen=True, eq=False)
class LevelScore(TextScore):
    """Looks up the whole value, for a column of more levels than the trees can tell apart."""

    name = "levels"

    def table_rows(self, column: Column) -> list[Plain] | None:
        return self.vocabulary if column.is_coded else None

    def _parted(self, distinct: list[Any], cells: Cells) -> Parted:
        starts = np.arange(len(distinct) + 1, dtype=np.int64)
        return Parted(distinct, starts[:-1], starts)


@dataclass(frozen=True, eq=False)
class WordScore(TextScore):
    """The sum of the values of a text's known words, over the root of their number.

    Only a model from format version 2 has one.
    """

    separator: str

    name = "words"

    def table_rows(self, column: Column) -> None:
        return None

    def step(self) -> loops.Step:
        if not self.separator or not all(type(word) is str for word in self.vocabulary):
            raise ValueError("a word score needs words, and a separator that is not empty")
        return super().step()

    def _parted(self, distinct: list[Any], cells: Cells) -> Parted:
        return Parted.of(map(str, distinct), self.separator)
