"""What the trees see: most of the user's columns as they are, then features derived from them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.columns.schema import Schema
from cgboost.data.table import Table
from cgboost.features.arithmetic import Arithmetic
from cgboost.features.calendar import Calendar
from cgboost.features.derived import Derived, loops
from cgboost.features.scores import Score
from cgboost.features.series import Series
from cgboost.features.statistics import Statistics
from cgboost.features.text import LevelScore, WordScore
from cgboost.features.tokens import TokenScore
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

TYPES: tuple[type[Derived], ...] = (
    Calendar,
    Arithmetic,
    Statistics,
    Series,
    Score,
    LevelScore,
    TokenScore,
    WordScore,
)


class Features:
    """Columns with `roles`, such as an offset, are no features. `dropped` ones only feed others."""

    def __init__(
        self,
        schema: Schema,
        roles: Collection[int] = (),
        dropped: Collection[int] = (),
        derived: Sequence[Derived] = (),
    ) -> None:
        self.schema, self.derived = schema, tuple(derived)
        self.roles, self.dropped = tuple(roles), tuple(dropped)
        self.are_the_columns = not (roles or dropped or derived)
        self.inputs = np.delete(np.arange(schema.n_columns), [*roles, *dropped])  # the plain ones
        self.count = len(self.inputs) + sum(len(each.captions) for each in derived)
        self.n_levels: Array = np.pad(schema.n_levels[self.inputs], (0, self.n_derived))
        self.text_columns = sorted({d.columns[0] for d in derived if d.reads_cells})
        steps = [each.step() for each in derived]
        if [step.width for step in steps] != [len(each.captions) for each in derived]:
            raise ValueError("a derived feature needs a caption for each of its outputs")
        plain = loops.Copy(self.inputs.tolist() if derived else [])
        self._program = loops.Program([plain, *steps], schema.n_columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.schema, self.roles, self.dropped, self.derived)

    @property
    def n_derived(self) -> int:
        return self.count - len(self.inputs)

    @cached_property
    def plain(self) -> Features:
        """Every column that has no role, and nothing derived."""
        return Features(self.schema, self.roles) if self.dropped or self.derived else self

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """What each feature holds."""
        return (*(self.schema.columns[i] for i in self.inputs), *[Column()] * self.n_derived)

    @cached_property
    def spans(self) -> list[tuple[Derived, slice]]:
        """Each of `derived`, and where its features are."""
        stops = len(self.inputs) + np.cumsum([len(each.captions) for each in self.derived])
        pairs = zip(self.derived, stops.tolist(), strict=True)
        return [(each, slice(stop - len(each.captions), stop)) for each, stop in pairs]

    @property
    def sources(self) -> Array:
        """For each feature, the first of the user's columns that it reads."""
        firsts = [each.columns[0] for each in self.derived for _ in each.captions]
        return np.append(self.inputs, np.array(firsts, self.inputs.dtype))

    @cached_property
    def terms(self) -> Array:
        """For each feature, the term of an additive model that it belongs to.

        That is its column's position. But a table of a date's ranges cannot hold a cycle, so each
        calendar part is a term of its own, numbered after the columns.
        """
        terms = self.sources
        for index, (each, span) in enumerate(self.spans):
            if each.is_cyclic and not self.schema.columns[each.columns[0]].is_coded:
                terms[span] = self.schema.n_columns + index
        return terms

    @property
    def names(self) -> list[str]:
        names = self.schema.shown_names
        derived = [name for each in self.derived for name in each.names(names)]
        return [names[position] for position in self.inputs.tolist()] + derived

    def label(self, feature: int) -> str:
        """How messages name the column behind a feature."""
        return self.schema.label(int(self.sources[feature]))

    def table(self, columns: Table, pool: Pool | None = None) -> Table:
        """`columns` must have the cells of `text_columns`."""
        if not self.derived:
            return columns if self.are_the_columns else Table(columns.values[:, self.inputs])
        values = self.without_text(columns, pool)
        for each, span in self.spans if self.text_columns else ():
            if each.reads_cells:
                values[span] = each.of(columns.cells[each.columns[0]])
        return Table(values.T)

    def without_text(self, columns: Table, pool: Pool | None) -> Floats:
        """Shaped (features, rows). Those that read cells are left unset."""
        return self._program.run(columns.matrix, pool)

    def by_column(self, importances: Floats) -> Floats:
        """Each column's, with an equal part of any feature's that reads it."""
        result = np.zeros(self.schema.n_columns)
        result[self.inputs] = importances[: len(self.inputs)]
        for each, span in self.spans:
            np.add.at(result, list(each.columns), importances[span].sum() / len(each.columns))
        return result
