"""An additive model: a start, any lines, and a predictor for each output and round."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Generic, Self, TypeVar

import numpy as np

from cgboost.data.table import Table
from cgboost.model.line import Line
from cgboost.model.period import Period
from cgboost.model.predict import _route
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats

Predictor = TypeVar("Predictor")


class Ensemble(ABC, Generic[Predictor]):
    """Scores are shaped (outputs, rows). A round has one predictor for each output."""

    def __init__(
        self, start: Floats, link: str, rounds: list[list[Predictor]], lines: Iterable[Line] = ()
    ) -> None:
        self.start, self.link, self.rounds, self.lines = start, link, rounds, list(lines)

    @property
    def n_outputs(self) -> int:
        return len(self.start)

    @property
    def later(self) -> Period | None:
        """That of later rows, if they have trees of their own. The first lines then lift them."""
        return self.lines[0].period if self.lines else None

    @property
    def takes_new_levels(self) -> bool:
        return True

    def first(self, n_rounds: int) -> Self:
        """A copy with only that many rounds, which either of the two may then add to."""
        twin = copy.copy(self)
        twin.rounds = self.rounds[:n_rounds]
        return twin

    @abstractmethod
    def add_member(self, member: Predictor, table: Table, scores: Floats, pool: Pool) -> None:
        """Add the member's output to one output's scores."""

    def add_round(self, members: list[Predictor], table: Table, scores: Floats, pool: Pool) -> None:
        for member, own in zip(members, scores, strict=True):
            self.add_member(member, table, own, pool)

    def start_scores(self, table: Table, offset: Floats | None) -> Floats:
        scores = np.repeat(self.start[:, None], table.n_rows, axis=1)
        if offset is not None:
            scores += offset
        _route.add_lines(self.lines, table.matrix, scores)
        return scores

    def scores(self, table: Table, offset: Floats | None, pool: Pool) -> Floats:
        scores = self.start_scores(table, offset)
        for members in self.rounds:
            self.add_round(members, table, scores, pool)
        return scores

    def row_scores(self, table: Table, offset: Floats | None) -> Floats:
        """The scores of a dense table of one row, shaped (1, outputs)."""
        return self.scores(table, offset, Pool(1)).T

    def staged_scores(self, table: Table, offset: Floats | None) -> Iterator[Floats]:
        scores = self.start_scores(table, offset)
        for members in self.rounds:
            self.add_round(members, table, scores, Pool(1))
            yield scores.copy()
