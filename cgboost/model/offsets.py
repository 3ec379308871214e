"""Where the part of a row's raw score that is given, and not learned, comes from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cgboost.data import vectors
from cgboost.data.columns.schema import Schema
from cgboost.data.messages import row_label
from cgboost.runtime._elementary import log
from cgboost.runtime.arrays import Floats


class Offsets(NamedTuple):
    offset_column: int | None = None  # positions among the user's columns
    exposure_column: int | None = None
    needs_argument: bool = False  # whether the fit was given an offset that was not all 0

    @classmethod
    def in_columns(cls, schema: Schema, offset: Any, exposure: Any) -> Offsets:
        """`offset` and `exposure` are the parameters: each a name, a position or None."""
        positions = []
        for parameter, column in ("offset_column", offset), ("exposure_column", exposure):
            position = None if column is None else schema.position(column, parameter)
            if position is not None and not is_quantity(schema, position):
                raise ValueError(
                    f"{parameter} must hold a number for each row, but {schema.label(position)} "
                    "holds categories, times or no values"
                )
            positions.append(position)
        offsets = cls(positions[0], positions[1])
        if len(set(offsets.columns)) < len(offsets.columns):
            raise ValueError("offset_column and exposure_column name the same column; keep one")
        return offsets

    @property
    def columns(self) -> list[int]:
        return [each for each in (self.offset_column, self.exposure_column) if each is not None]

    def check_argument(self, offset: Any, name: str = "offset") -> None:
        if offset is None and self.needs_argument:
            raise ValueError(
                f"this model was fitted with an offset, so pass {name}= for these rows too, or "
                f"{name}=0 for results without one. Where an argument cannot be passed, as in "
                "cross_val_predict, keep it in X and fit with offset_column or exposure_column"
            )
        if offset is not None and self.columns:
            parameter = "exposure_column" if self.offset_column is None else "offset_column"
            raise ValueError(
                f"{name} was passed, but this model takes its offset from {parameter}, and it "
                "might be counted twice; put the values that you want in that column"
            )

    def read(self, schema: Schema, values: Any, n_outputs: int) -> Floats:
        """The offset that the columns give, shaped (outputs, rows). `values` is a table's."""
        total = np.zeros(values.shape[0])
        for position in self.columns:
            column, label = values[:, [position]], schema.label(position)
            column = column if isinstance(column, np.ndarray) else column.toarray()
            numbers = vectors.as_numbers(column[:, 0], label)
            total += _log_exposure(numbers, label) if position == self.exposure_column else numbers
        return np.broadcast_to(total, (n_outputs, len(total)))


def is_quantity(schema: Schema, position: int) -> bool:
    column = schema.columns[position]
    return column.kind == "number" and not column.is_coded


def _log_exposure(exposure: Floats, label: str) -> Floats:
    if exposure.min(initial=1) <= 0:
        raise ValueError(
            f"the exposure in {label} is {exposure.min():g} at {row_label(exposure.argmin())}, "
            "which has no log; it must be above 0, so drop such rows"
        )
    return log(exposure)
