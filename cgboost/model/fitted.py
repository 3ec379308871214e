"""What a fit leaves: the model, which is the only way from X to scores, and the fit's log.

None of it changes once an estimator holds it. A call that takes the model once therefore answers
wholly from one fit, even while another thread fits again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from cgboost.data import vectors
from cgboost.data.features import Features
from cgboost.data.row import read_row
from cgboost.data.schema import Schema, Source
from cgboost.data.shown import shown_values
from cgboost.data.table import Table
from cgboost.model.calibration import Calibration
from cgboost.model.ensemble import Ensemble
from cgboost.model.explanation import Explanation, shap_values
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import Task
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count

Settings: TypeAlias = dict[str, Any]
AnyTask = TypeVar("AnyTask", bound=Task, covariant=True)

_READ_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32))


@dataclass(frozen=True, eq=False)
class Model(Generic[AnyTask]):
    """Raw scores here are shaped (rows, outputs)."""

    owner: str  # the estimator's name, for messages
    features: Features
    offsets: Offsets
    task: AnyTask
    ensemble: Ensemble[Any]
    calibration: Calibration | None = None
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
        return self.schema.read(Source(X), None, self.owner)

    def read(self, X: Any, offset: Any) -> tuple[Table, Floats | None]:
        """The features, and the offset, which is shaped (outputs, rows)."""
        vectors.check_aligned(X, {"offset": offset})
        columns = self.columns(X)
        return self.features.table(columns), self.read_offset(columns.values, offset)

    def read_offset(self, values: Any, offset: Any) -> Floats | None:
        """`values` are those of the user's columns, and `offset` is the argument."""
        self.offsets.check_argument(offset)
        if self.offsets.columns:
            return self.offsets.read(self.schema, values, self.ensemble.n_outputs)
        return vectors.read_offset(offset, "offset", values.shape[0], self.ensemble.n_outputs)

    def pool_for(self, table: Table, n_jobs: int | None) -> Pool:
        return Pool(thread_count(n_jobs, table.n_rows * len(self.ensemble.rounds) // 16))

    def raw(self, X: Any, offset: Any, n_jobs: int | None) -> Floats:
        if self.known is not None and X is self.known[0] and offset is None:
            return self.known[1].copy()
        if offset is None and self._is_one_ready_row(X):
            return self.ensemble.row_scores(self.features.row(X), self.read_offset(X, None))
        table, offsets = self.read(X, offset)
        with self.pool_for(table, n_jobs) as pool:
            return self.ensemble.scores(table, offsets, pool).T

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
        values = read_row(self.features.schema, row, self.owner)
        offsets = self.read_offset(values, None if offset is None else [offset])
        return self.ensemble.row_scores(self.features.row(values), offsets)

    def staged_raw(self, X: Any, offset: Any) -> Iterator[Floats]:
        return (scores.T for scores in self.ensemble.staged_scores(*self.read(X, offset)))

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
        table, offsets = self.read(X, offset)
        with self.pool_for(table, n_jobs) as pool:
            raw = self.ensemble.scores(table, offsets, pool).T
            return self.calibration.ends(table, raw, self.link, coverage, pool)

    def explain(self, X: Any, offset: Any, n_jobs: int | None) -> Explanation:
        vectors.check_aligned(X, {"offset": offset})
        forest, source = self.forest, Source(X)
        columns = self.schema.read(source, None, self.owner)
        offsets = self.read_offset(columns.values, offset)
        with Pool(thread_count(n_jobs, columns.n_rows * len(forest.rounds) * 8)) as pool:
            values, base_values = shap_values(forest, self.features.table(columns), offsets, pool)
        values, names = self.features.by_column(values, 1), self.schema.shown_names
        data = shown_values(self.schema, source, columns, self.owner)
        if forest.n_outputs == 1:
            return Explanation(values[:, :, 0], base_values[:, 0], data, names)
        return Explanation(values, base_values, data, names, self.task.output_names)

    def leaves(self, X: Any, n_jobs: int | None) -> Array:
        """The leaf that each row ends in, shaped (rows, rounds), or (rows, rounds, outputs)."""
        table, forest = self.features.table(self.columns(X)), self.forest
        with self.pool_for(table, n_jobs) as pool:
            leaves = forest.leaves(table, pool)
        if forest.n_outputs == 1:
            return leaves
        return leaves.reshape(table.n_rows, len(forest.rounds), forest.n_outputs)


@dataclass(frozen=True, eq=False)
class FitLog:
    """How the model came about. No prediction needs it, but a warm start does."""

    settings: Settings = field(default_factory=dict)
    trials: list[dict[str, Any]] = field(default_factory=list)
    history: dict[str, Floats] = field(default_factory=dict)
    step_sizes: Floats = field(default_factory=lambda: np.empty((0, 1)))  # (rounds, heads)


class Fitted(NamedTuple):
    model: Model[Any]
    log: FitLog
