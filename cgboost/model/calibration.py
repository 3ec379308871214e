"""Prediction intervals from the errors on held-out rows (normalised conformal prediction)."""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cgboost.data.table import Table, dense
from cgboost.model import links
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

_LEAST_VARIANCE = 1e-12  # of a share, whose prediction may round to 0 or 1
_LAST_MARGINS: WeakKeyDictionary[Forest, tuple[float, Floats]] = WeakKeyDictionary()


class Calibration(NamedTuple):
    spread: Forest  # the log of a row's expected error, up to a constant; may have no rounds
    errors: Floats  # held-out errors over their spread, ascending
    weights: Floats  # of those rows, averaging 1
    reads_score: bool = False  # the spread's last feature is the model's raw score
    is_count: bool = False  # the targets were whole numbers, and so are the ends
    is_nonnegative: bool = False  # no target was below 0, and so no end is
    least_size: float = 0.0  # if above 0, errors start out in proportion to predictions above it

    def ends(self, table: Table, raw: Floats, link: str, margins: Floats, pool: Pool) -> Floats:
        """The low and high end of each row's interval. `raw` is shaped (rows, 1)."""
        if self.reads_score:
            table = with_score(table, raw[:, 0])
        predicted = links.response(raw, link)
        spread = np.exp(self.spread.scores(table, None, pool).T)
        ends = predicted + margins * spread * base_spread(
            predicted, link, self.is_count, self.least_size
        )
        if self.is_count:
            ends[:, 0] = np.minimum(np.ceil(ends[:, 0] - 0.5), np.floor(predicted[:, 0]))
            ends[:, 1] = np.maximum(np.floor(ends[:, 1] + 0.5), np.ceil(predicted[:, 0]))
        if link == "identity" and not self.is_nonnegative:
            return np.asarray(ends)
        return np.asarray(ends.clip(0.0, 1.0 if link == "logit" else None))

    def margins(self, coverage: float) -> Floats:
        """They take a pass over every held-out row, so the last are kept."""
        if (last := _LAST_MARGINS.get(self.spread)) is None or last[0] != coverage:
            last = _LAST_MARGINS[self.spread] = coverage, self._margins(coverage)
        return last[1]

    def _margins(self, coverage: float) -> Floats:
        """The errors that cut off half of the remainder on each side, counting in the new row."""
        n_rows, tail = len(self.errors), (1 - coverage) / 2
        needed = math.ceil(1 / tail - 1 - 1e-9)
        if n_rows < needed:
            raise ValueError(
                f"coverage={coverage} needs at least {needed} held-out rows, but the model has "
                f"{n_rows}; ask for less, or call calibrate(X, y) with more rows"
            )
        # Rows are met in proportion to their weight, so this is the new one's on average.
        new_weight = np.square(self.weights).mean()
        reach = (1 - tail) * (n_rows + new_weight) - 1e-9
        high, from_top = (
            min(int(np.searchsorted(np.cumsum(weights), reach)), n_rows - 1)
            for weights in (self.weights, self.weights[::-1])
        )
        # An interval always holds its prediction, which only adds to the coverage.
        return np.array([min(self.errors[-1 - from_top], 0.0), max(self.errors[high], 0.0)])


class Forecast(NamedTuple):
    """Errors from forward validation, for rows whose time is past every training row's."""

    column: int
    last_time: float
    calibration: Calibration
    horizon: float  # how far ahead those errors were made, on average
    drift: float  # the share of their variance that whole periods had in common

    def later_rows(self, columns: Table) -> tuple[Array, Floats]:
        """The rows, and how much wider each one's interval is, shaped (rows, 1).

        Beyond the horizon, the drift's variance grows with the distance, as a random walk's does.
        """
        distances = columns.finite(self.column) - self.last_time
        rows = np.flatnonzero(distances > 0)
        beyond = np.maximum(distances[rows, None] / self.horizon - 1, 0)
        return rows, np.sqrt(1 + self.drift * beyond)


def with_score(table: Table, raw: Floats) -> Table:
    return Table(np.column_stack([dense(table.values), raw]))


def base_spread(predicted: Floats, link: str, is_count: bool, least_size: float) -> Floats | float:
    """Under a log link, errors start out like a count's: as the root of the prediction.

    A whole number is calibrated as if it were spread evenly over the unit around it. That adds a
    variance of 1/12, and gives the errors of rare and of common events nearly the same quantiles.
    Under a logit link, errors start out like those of a share of trials.
    """
    if least_size:
        return np.maximum(predicted, least_size)
    if link == "logit":
        return np.sqrt(predicted * (1 - predicted) + _LEAST_VARIANCE)
    return np.sqrt(predicted + is_count / 12) if link == "log" else 1.0
