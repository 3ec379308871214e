"""From the user's rows to SHAP values of the user's columns."""

from __future__ import annotations

import os
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cgboost.boosting.progress import ProgressBar
from cgboost.data import vectors
from cgboost.data.columns.schema import Source
from cgboost.data.columns.shown import shown_values
from cgboost.data.table import Table, dense
from cgboost.explain import TOLERANCE
from cgboost.explain.shap.columns import ColumnGame
from cgboost.explain.shap.shapley import expected_scores, shap_values
from cgboost.model import dump, reference
from cgboost.model.explanation import Explanation
from cgboost.model.fitted import Model
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count

_CELLS_AT_A_TIME = 2**22
_GUESSED: WeakKeyDictionary[Model[Any], reference.Reference] = WeakKeyDictionary()
_ASSUMED_MEMORY = 2**37  # on Windows, which itself refuses at once what it cannot provide


def importances(model: Model[Any]) -> Floats:
    features = model.features
    if not features.derived and not model.forest.later:
        return features.by_column(dump.gain_shares(model.forest, features.count))
    return _reference(model).importances.copy()


def _reference(model: Model[Any]) -> reference.Reference:
    if model.reference is None and model not in _GUESSED:
        _GUESSED[model] = reference.guess(reference.Scorer(model.features, model.forest), Pool(1))
    return model.reference or _GUESSED[model]


class Explainer:
    """A model and the background, if any, that its scores are compared with.

    With `derived`, it explains the features that the trees see, and not the user's columns.
    """

    def __init__(
        self, model: Model[Any], background: Any, derived: bool, n_jobs: int | None, verbose: Any
    ) -> None:
        self.model, self.derived, self.n_jobs, self.verbose = model, derived, n_jobs, verbose
        columns = None if background is None else self._read_background(background)
        # The background's features are kept as bare values, which can be pickled.
        self._background = None if columns is None else model.features.table(columns).values
        self._game: ColumnGame | None = None
        may_combine = not derived and any(len(it.columns) > 1 for it in model.features.derived)
        with self._pool(0) as pool:
            if (
                may_combine
                and (it := reference.Scorer(model.features, model.forest)).combines_columns
            ):
                rows = _reference(model).background if columns is None else it.rows(columns)
                self._game = ColumnGame(it, rows, pool)
                self.expected_scores = self._game.scores.mean(axis=1)
            else:
                if columns is None and model.forest.later:  # No training row is a later one.
                    scorer = reference.Scorer(model.features, model.forest)
                    self._background = scorer.table(_reference(model).background, pool).values
                self.expected_scores = expected_scores(model.forest, self._background_table(), pool)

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
        n_rows *= 1 if self._game is None else 100
        n_rows += 0 if self._background is None else self._background.shape[0] // 4
        return Pool(thread_count(self.n_jobs, n_rows * len(self.model.forest.rounds) * 4))

    def explain(self, X: Any, offset: Any, interactions: bool, tolerance: float) -> Explanation:
        vectors.check_aligned(X, {"offset": offset})
        model, features, source = self.model, self.model.features, Source(X)
        columns = self._columns(source, interactions)
        offsets = model.read_offset(columns.values, offset)
        base_values = np.tile(self.expected_scores, (columns.n_rows, 1))
        if offsets is not None:
            base_values += offsets.T
        data = shown_values(model.schema, source, columns, model.owner)
        with self._pool(columns.n_rows) as pool:
            if self.derived:
                table, names = features.table(columns, pool), features.names
                values, errors = self._by_feature(table, interactions, pool), None
                made = dense(table.values)[:, len(features.inputs) :]
                data = np.hstack([data[:, features.inputs], made])
            else:
                values, errors = self._by_column(columns, interactions, tolerance, pool)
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
            None if errors is None else errors[..., outputs],
            model.task.heads[0].are_classes,
        )

    def values(self, X: Any, interactions: bool) -> Floats:
        """Only the values, which no offset affects, for the columns of X in their own order."""
        source, schema = Source(X), self.model.schema
        columns = self._columns(source, interactions)
        with self._pool(columns.n_rows) as pool:
            values, _ = self._by_column(columns, interactions, TOLERANCE, pool)
        places = list(schema.match(source, self.model.owner))
        if places != list(range(source.n_columns)):
            values = _summed(values, np.array(places), source.n_columns)
        return values[..., 0] if self.model.forest.n_outputs == 1 else values

    def _columns(self, source: Source, interactions: bool) -> Table:
        """Reads the rows, unless their values could not be held."""
        width = self.model.features.count if self.derived else self.model.schema.n_columns
        shape = (source.n_rows, *[width] * (1 + interactions))
        n_bytes = 8 * source.n_rows * self._row_size(width, interactions) * (1 + bool(self._game))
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

    def _by_column(
        self, columns: Table, interactions: bool, tolerance: float, pool: Pool
    ) -> tuple[Floats, Floats | None]:
        """The values, and their standard errors unless all are exact."""
        features, n_rows, game = self.model.features, columns.n_rows, self._game
        if features.are_the_columns:
            return self._by_feature(columns, interactions, pool), None
        axes = [features.schema.n_columns] * (1 + interactions)
        values = np.zeros((n_rows, *axes, self.model.forest.n_outputs))
        if game is not None:
            return values, self._play(game, columns, values, tolerance, pool)
        # Features may far outnumber columns, so theirs are found for a part of the rows at a time.
        # The parts grow with the result, since each reads the background again.
        row_size = self._row_size(max(features.count, axes[0]), interactions)
        size = max(max(_CELLS_AT_A_TIME, values.size // 8) // row_size, 1)
        for start in range(0, n_rows, size):
            part = slice(start, start + size)
            table = features.table(columns.take(part) if size < n_rows else columns, pool)
            values[part] = _summed(
                self._by_feature(table, interactions, pool), features.sources, axes[0]
            )
        return values, None

    def _play(
        self, game: ColumnGame, columns: Table, values: Floats, tolerance: float, pool: Pool
    ) -> Floats:
        """Fills in `values`, and returns their standard errors."""
        errors, interactions = np.empty_like(values), values.ndim == 4
        size, bar, is_done = game.rows_at_a_time(interactions), ProgressBar(self.verbose), False

        def show(share_done: float) -> None:
            if bar.is_wanted:
                bar.show("Explain", share_done, "")

        try:
            for start in range(0, columns.n_rows, size):
                part, tick = slice(start, start + size), partial(show, start / columns.n_rows)
                rows = game.scorer.rows(columns.take(part))
                values[part], errors[part] = game.explain(rows, interactions, tolerance, pool, tick)
            is_done = True
        finally:
            bar.close(is_done)
        return errors


def _summed(values: Floats, columns: Array, n_columns: int) -> Floats:
    """Along each axis of features, every entry is added to that of its column."""
    for axis in range(1, values.ndim - 1):
        sums = np.zeros((n_columns, *np.delete(values.shape, axis)))
        for column, own in zip(columns, np.moveaxis(values, axis, 0), strict=True):
            sums[column] += own
        values = np.moveaxis(sums, 0, axis)
    return values if values.ndim == 3 else (values + values.swapaxes(1, 2)) / 2


def _memory() -> int:
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
