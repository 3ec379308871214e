"""Prediction intervals from the errors on held-out rows (normalised conformal prediction)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cgboost.data.table import Table
from cgboost.model import links
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats


class Calibration(NamedTuple):
    spread: Forest  # the log of a row's expected error, up to a constant; may have no rounds
    errors: Floats  # held-out errors over their spread, ascending
    weights: Floats  # of those rows, averaging 1

    def ends(self, table: Table, raw: Floats, link: str, coverage: float, pool: Pool) -> Floats:
        """The low and high end of each row's interval. `raw` is shaped (rows, 1)."""
        log_spread = self.spread.scores(table, None, pool).T + base_log_spread(raw, link)
        ends = links.response(raw, link) + self.margins(coverage) * np.exp(log_spread)
        return np.maximum(ends, 0.0) if link == "log" else ends

    def margins(self, coverage: float) -> Floats:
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


def base_log_spread(raw: Floats, link: str) -> Floats:
    """Under a log link, errors start out like a count's: as the root of the prediction."""
    return raw / 2 if link == "log" else np.zeros_like(raw)
