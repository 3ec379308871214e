"""Reads at one go the columns of a frame that can draw no warning and no error.

A frame's library takes longer to hand over a column than a model takes to predict a row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.sources.entries import TableWriter

if TYPE_CHECKING:
    from cgboost.data.sources.frames import Frame

_MOST_ROWS = 4096  # a longer column repays its own call, and is better not copied twice
_NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


class PlainColumns:
    def __init__(self, columns: Sequence[Column]) -> None:
        read = [(position, each) for position, each in enumerate(columns) if not each.is_ignored]
        self.numbers = [i for i, each in read if each.kind == "number" and not each.is_coded]
        self.texts = [(i, each.codes) for i, each in read if each.kind == "text"]

    def write(self, frame: Frame, places: Sequence[int], table: TableWriter) -> set[int]:
        """Returns the positions that it has written. `places` are the columns' in the frame."""
        if frame.n_rows > _MOST_ROWS or table.is_sparse:
            return set()
        # Beside text, pandas leaves each value of a row as it is.
        if frame.n_rows == 1 and frame.is_pandas and self.texts:
            return self._write_row(frame.first_row(), places, table)
        written: set[int] = set()
        for chosen, values in frame.numbers([places[i] for i in self.numbers]):
            positions = [self.numbers[i] for i in chosen]
            table.write_many(positions, values)
            written.update(positions)
        return written

    def _write_row(self, row: list[object], places: Sequence[int], table: TableWriter) -> set[int]:
        found = {i: value for i in self.numbers if type(value := row[places[i]]) in _NUMBER_TYPES}
        for position, codes in self.texts:
            if type(value := row[places[position]]) is str and value in codes:
                found[position] = codes[value]
        try:
            table.write_many(list(found), np.array([*found.values()], np.float64))
        except OverflowError:  # the column's own reader words the refusal
            return set()
        return set(found)
