"""What a fit leaves: the model, which is the only way from X to scores, and the fit's log.

None of it changes once an estimator holds it. A call that takes the model once therefore answers
wholly from one fit, even while another thread fits again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from cgboost.data import vectors
from cgboost.data.columns.row import read_row
from cgboost.data.columns.schema import Schema, Source
from cgboost.data.table import Table
from cgboost.features.features import Features
from cgboost.model.calibration import Calibration, Forecast
from cgboost.model.ensemble import Ensemble
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.model.profile import Profile
from cgboost.model.reference import Reference
from cgboost.model.survival import Baseline
from cgboost.model.tasks import Task
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count

Settings: TypeAlias = dict[str, Any]
AnyTask = TypeVar("AnyTask", bound=Task, covariant=True)

_READ_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32))
_CELLS_AT_A_TIME = 2**19


@dataclass(frozen=True, eq=False)
class Model(Generic[AnyTask]):
    """Raw scores here are shaped (rows, outputs)."""

    owner: str  # the estimator's name, for messages
    features: Features
    offsets: Offsets
    task: AnyTask
    ensemble: Ensemble[Any]
    calibration: Calibration | None = None
    forecast: Forecast | None = None  # replaces `calibration` for rows after the training period
    baseline: Baseline | None = None  # of a survival model
    reference: Reference | None = None  # if it has derived features
    profile: Profile | None = None  # of the training rows
    tallies: Floats | None = None  # if it is additive, the weight in each cell of `terms.cells_of`
    known: tuple[Any, Floats] | None = None  # for a scorer: a table whose raw scores are at hand

    @property
    def schema(self) -> Schema:
        return self.features.schema

    @property
    def link(self) -> str:
        return self.ensemble.link

    @property
    def forest(self) -> Forest:
        assert isinstance(self.ensemble, Forest)
        return self.ensemble

    def columns(self, X: Any) -> Table:
        """The user's columns as numbers, from which `features` makes what the trees see."""
        source = X if isinstance(X, Source) else Source(X)
        table = self.schema.read(source, None, self.owner)
        return self.schema.with_cells(table, source, None, self.features.text_columns, self.owner)

    def read(self, X: Any, offset: Any) -> tuple[Table, Floats | None]:
        """The columns, and the offset, which is shaped (outputs, rows)."""
        vectors.check_aligned(X, {"offset": offset})
        columns = self.columns(X)
        return columns, self.read_offset(columns.values, offset)

    def scores(self, columns: Table, offset: Floats | None, pool: Pool) -> Floats:
        """Shaped (outputs, rows). Derived features are made for a part of the rows at a time."""
        n_rows = columns.n_rows
        size = max(_CELLS_AT_A_TIME // self.features.count, 1024)
        if n_rows <= size or not self.features.derived or columns.cells:
            return self.ensemble.scores(self.features.table(columns, pool), offset, pool)
        parts = [slice(start, start + size) for start in range(0, n_rows, size)]
        return np.hstack(
            [
                self.scores(columns.take(rows), offset if offset is None else offset[:, rows], pool)
                for rows in parts
            ]
        )

    def read_offset(self, values: Any, offset: Any) -> Floats | None:
        """`values` are those of the user's columns, and `offset` is the argument."""
        self.offsets.check_argument(offset)
        if self.offsets.columns:
            return self.offsets.read(self.schema, values, self.ensemble.n_outputs)
        return vectors.read_offset(offset, "offset", values.shape[0], self.ensemble.n_outputs)

    def pool_for(self, table: Table, n_jobs: int | None) -> Pool:
        return Pool(thread_count(n_jobs, table.n_rows * len(self.ensemble.rounds) // 64))

    def raw(self, X: Any, offset: Any, n_jobs: int | None) -> Floats:
        if self.known is not None and X is self.known[0] and offset is None:
            return self.known[1].copy()
        if offset is None and self._is_one_ready_row(X):
            return self.ensemble.row_scores(
                self.features.table(Table(X)), self.read_offset(X, None)
            )
        columns, offsets = self.read(X, offset)
        with self.pool_for(columns, n_jobs) as pool:
            return self.scores(columns, offsets, pool).T

    def _is_one_ready_row(self, X: Any) -> bool:
        schema = self.features.schema
        return (
            type(X) is np.ndarray
            and X.shape == (1, schema.n_columns)
            and X.dtype in _READ_IN_PLACE
            and X.flags.aligned
            and schema.is_numeric
            and schema.names is None
        )

    def raw_one(self, row: Any, offset: Any) -> Floats:
        """For one row of Python values, without the costs that only a batch repays."""
        features = self.features
        columns = read_row(features.schema, row, features.text_columns, self.owner)
        offsets = self.read_offset(columns.values, None if offset is None else [offset])
        return self.ensemble.row_scores(features.table(columns), offsets)

    def staged_raw(self, X: Any, offset: Any) -> Iterator[Floats]:
        columns, offsets = self.read(X, offset)
        stages = self.ensemble.staged_scores(self.features.table(columns), offsets)
        return (scores.T for scores in stages)

    def predictions(self, raw: Floats) -> Array:
        return self.task.predictions(raw, self.ensemble.link)

    def predict(self, X: Any, offset: Any, n_jobs: int | None) -> Array:
        return self.predictions(self.raw(X, offset, n_jobs))

    def interval(self, X: Any, offset: Any, coverage: float, n_jobs: int | None) -> Floats:
        if self.calibration is None:
            raise ValueError(
                "the fit held out no rows or was cut short, so its errors are unknown; call "
                "calibrate(X, y) with rows that it did not learn from, or let a fit with "
                "n_estimators='auto' finish"
            )
        columns, offsets = self.read(X, offset)
        with self.pool_for(columns, n_jobs) as pool:
            raw, plain = self.scores(columns, offsets, pool).T, self.features.plain.table(columns)
            margins = self.calibration.margins(coverage)
            ends = self.calibration.ends(plain, raw, self.link, margins, pool)
            if self.forecast is None:
                return ends
            later, widening = self.forecast.later_rows(columns)
            if len(later):
                ahead = self.forecast.calibration
                margins = ahead.margins(coverage) * widening
                ends[later] = ahead.ends(plain.take(later), raw[later], self.link, margins, pool)
        return ends

    def leaves(self, X: Any, n_jobs: int | None) -> Array:
        """The leaf that each row ends in, shaped (rows, rounds), or (rows, rounds, outputs)."""
        table, forest = self.features.table(self.columns(X)), self.forest
        with self.pool_for(table, n_jobs) as pool:
            leaves = forest.leaves(table, pool)
        if forest.n_outputs == 1:
            return leaves
        return leaves.reshape(table.n_rows, len(forest.rounds), forest.n_outputs)


class HeldScores(NamedTuple):
    """The raw scores that rows of X got from models that did not learn from them."""

    n_rows: int  # of X
    positions: Array
    raw: Floats  # shaped (positions, outputs)
    stand_ins: Array | None  # for each row, the one that it was merged into
    fit: Floats  # each tenth's mean prediction and mean target, if there is one output

    def of_all_rows(self, response: Callable[[Floats], Floats]) -> Floats:
        values = response(self.raw)
        found = np.full((self.n_rows, *values.shape[1:]), np.nan)
        found[self.positions] = values
        return found if self.stand_ins is None else found[self.stand_ins]


@dataclass(frozen=True, eq=False)
class FitLog:
    """How the model came about. No prediction needs it, but a warm start does."""

    settings: Settings = field(default_factory=dict)
    trials: list[dict[str, Any]] = field(default_factory=list)
    history: dict[str, Floats] = field(default_factory=dict)
    step_sizes: Floats = field(default_factory=lambda: np.empty((0, 1)))  # (rounds, heads)
    metrics: dict[str, Any] = field(default_factory=dict)  # on held-out rows
    errors: dict[str, float] = field(default_factory=dict)  # the standard errors of those
    held_out: HeldScores | None = None  # It is the user's data, so no file or pickle has it.


class Fitted(NamedTuple):
    model: Model[Any]
    log: FitLog
