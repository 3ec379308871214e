"""From the user's rows to SHAP values of the user's columns."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from cgboost.data import vectors
from cgboost.data.columns.schema import Source
from cgboost.data.columns.shown import shown_values
from cgboost.data.table import Table, dense
from cgboost.explain.shap.shapley import expected_scores, shap_values
from cgboost.explain.shap.sharing import Sharing
from cgboost.model.explanation import Explanation
from cgboost.model.fitted import Model
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.cpus import thread_count

_CELLS_AT_A_TIME = 2**22
_LEAST_ROW_SIZE = 512  # cells, which sharing out a kernel score takes
_ASSUMED_MEMORY = 2**37  # on Windows, which itself refuses at once what it cannot provide


class Explainer:
    """A model and the background, if any, that its scores are compared with."""

    def __init__(self, model: Model[Any], background: Any, n_jobs: int | None) -> None:
        self.model, self.n_jobs = model, n_jobs
        columns = None if background is None else self._read_background(background)
        # The background's features are kept as bare values, which can be pickled.
        self._background = None if columns is None else model.features.table(columns).values
        self._sharing = Sharing(model, columns)
        others = self._background_table()
        with self._pool(0) as pool:
            self.expected_scores = expected_scores(model.forest, others, pool)

    def _read_background(self, background: Any) -> Table:
        try:
            columns = self.model.columns(background)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"background must be a table of rows like those of X: {error}") from error
        if not columns.n_rows:
            raise ValueError("background has no rows; give it at least one, or leave it out")
        # A copy, since the table may be the user's own array.
        return columns.take(np.arange(columns.n_rows))

    def _background_table(self) -> Table | None:
        return None if self._background is None else Table(self._background)

    def _pool(self, n_rows: int) -> Pool:
        n_rows += 0 if self._background is None else self._background.shape[0] // 4
        return Pool(thread_count(self.n_jobs, n_rows * len(self.model.forest.rounds) * 4))

    def explain(self, X: Any, offset: Any, derived: bool, interactions: bool) -> Explanation:
        vectors.check_aligned(X, {"offset": offset})
        model, features, source = self.model, self.model.features, Source(X)
        columns = self._columns(source, derived, interactions)
        offsets = model.read_offset(columns.values, offset)
        base_values = np.tile(self.expected_scores, (columns.n_rows, 1))
        if offsets is not None:
            base_values += offsets.T
        data = shown_values(model.schema, source, columns, model.owner)
        with self._pool(columns.n_rows) as pool:
            if derived:
                table, names = features.table(columns, pool), features.names
                values = self._by_feature(table, interactions, pool)
                made = dense(table.values)[:, len(features.inputs) :]
                data = np.hstack([data[:, features.inputs], made])
            else:
                values = self._by_column(columns, interactions, pool)
                names = model.schema.shown_names
        has_many = model.forest.n_outputs > 1
        outputs = slice(None) if has_many else 0
        return Explanation(
            values[..., outputs],
            base_values[:, outputs],
            data,
            names,
            model.task.output_names if has_many else None,
            model.link,
            None if offsets is None else offsets.T[:, outputs].copy(),
            tuple(model.schema.shown_names[position] for position in model.offsets.columns),
        )

    def values(self, X: Any, interactions: bool) -> Floats:
        """Only the columns' values, which no offset affects."""
        columns = self._columns(Source(X), False, interactions)
        with self._pool(columns.n_rows) as pool:
            values = self._by_column(columns, interactions, pool)
        return values[..., 0] if self.model.forest.n_outputs == 1 else values

    def _columns(self, source: Source, derived: bool, interactions: bool) -> Table:
        """Reads the rows, unless their values could not be held."""
        width = self.model.features.count if derived else self.model.schema.n_columns
        shape = (source.n_rows, *[width] * (1 + interactions))
        n_bytes = 8 * source.n_rows * self._row_size(width, interactions)
        if n_bytes > _memory() / 2:
            remedy = " or leave out interactions=True" * interactions
            raise ValueError(
                f"the explanation of X would hold {' x '.join(f'{n:,}' for n in shape)} values for "
                f"each output and take {n_bytes / 1e9:,.0f} GB, which is over half of this "
                f"machine's memory; explain fewer rows at a time{remedy}"
            )
        return self.model.columns(source)

    def _row_size(self, width: int, interactions: bool) -> int:
        return width * (width if interactions else 1) * self.model.forest.n_outputs

    def _by_feature(self, table: Table, interactions: bool, pool: Pool) -> Floats:
        return shap_values(self.model.forest, table, self._background_table(), interactions, pool)

    def _by_column(self, columns: Table, interactions: bool, pool: Pool) -> Floats:
        features, n_rows = self.model.features, columns.n_rows
        if features.are_the_columns:
            return self._by_feature(columns, interactions, pool)
        axes = [features.schema.n_columns] * (1 + interactions)
        result = np.empty((n_rows, *axes, self.model.forest.n_outputs))
        # Features may far outnumber columns, so theirs are found for a part of the rows at a time.
        # The parts grow with the result, since each reads the background again.
        row_size = max(self._row_size(max(features.count, axes[0]), interactions), _LEAST_ROW_SIZE)
        size = max(max(_CELLS_AT_A_TIME, result.size // 8) // row_size, 1)
        for start in range(0, n_rows, size):
            rows = slice(start, start + size)
            part = columns.take(rows) if size < n_rows else columns
            table = features.table(part, pool)
            values = self._by_feature(table, interactions, pool)
            result[rows] = self._sharing.by_column(values, part, table, interactions, pool)
        return result


def _memory() -> int:
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
