"""Learns where a model's errors are large, from its predictions for held-out rows."""

from __future__ import annotations

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import Record, Stopping, boost
from cgboost.boosting.recipe import Recipe
from cgboost.boosting.trees import TreeLearner
from cgboost.boosting.validation import Evaluator, OwnRows
from cgboost.data.dataset import Dataset
from cgboost.data.vectors import normalised
from cgboost.losses.counts import Poisson
from cgboost.model import links
from cgboost.model.calibration import Calibration, base_spread, with_score
from cgboost.model.forest import Forest
from cgboost.model.tasks import Head
from cgboost.model.tree import Tree
from cgboost.runtime._elementary import exp
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.streams import Stream
from cgboost.runtime.weights import Weights
from cgboost.training.validation.folds import Shuffle, usable
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

_MIN_ROWS_FOR_TREES = 100
_TREES = TreeSettings(4, None, min_samples_leaf=20, l2_regularization=5.0, max_features=0.35)
_STOPPING = Stopping(max_rounds=100, patience=8)
_SOLVED = 0.002  # A mean error below this share of the target's own spread is next to none.
_ERROR_BITS = 9
_LEAST_SIZE = 0.01  # of the mean error: keeps the spread away from 0 where errors happen to be 0


def calibrate(
    held: Dataset,
    raw: Floats,
    link: str,
    n_levels: Array,
    key: int,
    pool: Pool,
    may_grow_trees: bool,
    has_periods: bool,
    least_size: float,
) -> Calibration:
    """`raw` is shaped (1, rows), from models that never learned from those rows.

    Without trees, as when time is short, every row gets the same spread. `has_periods` says that
    the groups of `held` are periods of time.
    """
    n_rows, y = held.table.n_rows, held.y[0]
    held = held._replace(weights=normalised(held.weights.values, n_rows, always=True))
    predicted = links.response(raw[0], link, exp)
    if is_count := link == "log" and bool(np.all(y == np.rint(y))):
        y = y + (random_words(derive_key(key, Stream.JITTER), n_rows) >> 11) / 2.0**53 - 0.5
    misses, unit = y - predicted, Weights.unit(n_rows)
    # What a fit leaves of an exact rule depends on where it stopped, so its sign cannot be trusted.
    if unit.mean(np.abs(misses)) < (least := _SOLVED * unit.mean(np.abs(y - unit.mean(y)))):
        misses = np.maximum(np.abs(misses), 2 * least) * (1 - 2 * (np.arange(n_rows) % 2))
    errors = misses / base_spread(predicted, link, is_count, least_size)
    spread, reads_score = Forest(np.zeros(1), "log", []), False
    mean_size = unit.mean(np.abs(errors))
    if may_grow_trees and n_rows >= _MIN_ROWS_FOR_TREES and mean_size > 0:
        sizes = np.maximum(np.abs(errors) / mean_size, _LEAST_SIZE)
        data = held._replace(y=sizes[None], offset=None)
        if reads_score := not held.table.matrix.is_sparse:
            data = data._replace(table=with_score(held.table, raw[0]))
            n_levels = np.append(n_levels, 0)
        errors = errors / exp(_fit_spread(spread, data, n_levels, key, pool))
    if has_periods:
        # The next period may be off in either direction, so half of the rows mirror their period's.
        assert held.groups is not None
        biases = np.bincount(held.groups, errors) / np.maximum(np.bincount(held.groups), 1)
        errors[1::2] -= 2 * biases[held.groups[1::2]]
    weights = np.ones(n_rows) if held.weights.values is None else held.weights.values
    order = np.lexsort((weights, errors))
    weights = weights[order] * (n_rows / held.weights.total)
    return Calibration(
        spread, _blurred(errors[order]), weights, reads_score, is_count, False, least_size
    )


def _blurred(errors: Floats) -> Floats:
    """Rounded outwards by up to 0.4%, since an exact error would give its row's target away."""
    fractions, powers = np.frexp(errors)
    rounded = np.copysign(np.ceil(np.abs(fractions) * 2**_ERROR_BITS), fractions)
    return np.asarray(np.ldexp(rounded, powers - _ERROR_BITS))


def _fit_spread(spread: Forest, data: Dataset, n_levels: Array, key: int, pool: Pool) -> Floats:
    """Fits `spread`, and returns each row's log spread from trees that did not see its error."""
    recipe = Recipe([Head(0, slice(0, 1))], [Poisson()], "newton", 0.2, 1.0, key, fits_start=False)
    columns = kernels.SortedTable(data.table.matrix, n_levels, pool)
    learner = TreeLearner(columns, _TREES, recipe, data.weights, pool)

    def booster(model: Forest, rows: Rows | None) -> Booster[Tree]:
        return Booster(model, learner, recipe, data, pool, rows)

    def evaluator(held: Dataset) -> Evaluator:
        return Evaluator(held, recipe.bind(held, pool), None)

    log_spread = np.zeros(data.table.n_rows)
    if folds := usable(Shuffle(data.table.n_rows, None, data.groups, key).folds(4, 4), None):
        boosters = [booster(Forest(np.zeros(1), "log", []), fold.train) for fold in folds]
        validations = [
            OwnRows(evaluator(data.take(fold.held)), each, fold.held)
            for each, fold in zip(boosters, folds, strict=True)
        ]
        record = Record()
        boost(boosters, validations, record, _STOPPING)
        boost([booster(spread, None)], [], Record(), Stopping(record.best_round))
        for fold, scores in zip(folds, record.best_scores, strict=True):
            log_spread[fold.held] = scores[0]
    return log_spread
