"""What a model with derived features keeps of its training rows, to explain itself by column."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from cgboost.data.table import Table
from cgboost.features.features import Features
from cgboost.model.forest import Forest
from cgboost.model.tree import joined_nodes
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.arrays import Array, Floats

_N_ROWS, _NEIGHBOURS, _N_DRAWS, _NEAR_COLUMNS = 32, 8, 8, 12  # for the background
_LEAST_SHARERS = 3
_SCORES_FOR_IMPORTANCES, _LEAST_ROWS, MOST_ROWS = 16_000, 64, 2_000


class Reference(NamedTuple):
    background: Floats  # made-up rows like the training rows, as a `Scorer` reads them
    importances: Floats  # of the user's columns


class Scorer:
    """Scores rows of bare numbers, whose columns can be mixed freely.

    A row has the user's columns, and then the features that are made from text.
    """

    def __init__(self, features: Features, forest: Forest) -> None:
        self.features, self.forest, n_columns = features, forest, features.schema.n_columns
        nodes, is_used = joined_nodes(forest.trees), np.zeros(features.count, bool)
        is_used[nodes["feature"][nodes["left"] >= 0]] = True
        is_used[[it.feature for line in forest.lines for it in (line, line.period) if it]] = True
        read = [each.columns for each, span in features.spans if is_used[span].any()]
        self.combines_columns = any(len({*each}) > 1 for each in read)
        used = {*features.inputs[is_used[: len(features.inputs)]]}.union(*read)
        spans = [span for each, span in features.spans if each.reads_cells]
        self.from_text = [feature for span in spans for feature in range(span.start, span.stop)]
        columns = [*range(n_columns), *features.sources[self.from_text].tolist()]
        # The column that each number belongs to, or -1 if the model does not use it.
        self.owners = np.array([column if column in used else -1 for column in columns], np.int64)
        self.n_levels = np.pad(features.schema.n_levels, (0, len(self.from_text)))

    def rows(self, columns: Table) -> Floats:
        made = [
            it.of(columns.cells[it.columns[0]]).T for it in self.features.derived if it.reads_cells
        ]
        return np.ascontiguousarray(np.hstack([columns.values, *made]), np.float64)

    def table(self, rows: Floats, pool: Pool) -> Table:
        if not self.features.derived:
            return self.features.table(Table(rows))
        n_columns = self.features.schema.n_columns
        values = self.features.without_text(Table(rows[:, :n_columns]), pool)
        values[self.from_text] = rows[:, n_columns:].T
        return Table(values.T)

    def scores(self, rows: Floats, pool: Pool) -> Floats:
        """Shaped (outputs, rows)."""
        return self.forest.scores(self.table(rows, pool), None, pool)


class _Sample(NamedTuple):
    rows: Floats
    weights: Floats
    scores: Floats


def learn(
    scorer: Scorer, rows: Floats, weights: Floats, key: int, pool: Pool, effort: float = 1.0
) -> Reference:
    """`rows` are a sample of the training rows, in a random order."""
    sample = _Sample(np.where(scorer.owners >= 0, rows, np.nan), weights, scorer.scores(rows, pool))
    importances = _importances(scorer, sample, int(effort * _SCORES_FOR_IMPORTANCES), pool)
    return Reference(_background(scorer, sample, importances, key, pool), importances)


def guess(scorer: Scorer, pool: Pool) -> Reference:
    """For a model that has none, such as an unfinished one. Thresholds stand in for the rows."""
    features, nodes = scorer.features, joined_nodes(scorer.forest.trees)
    numbers = dict(zip(features.inputs.tolist(), range(features.count), strict=False))
    numbers |= enumerate(scorer.from_text, features.schema.n_columns)
    rows = np.full((MOST_ROWS, len(scorer.owners)), np.nan)
    for place in np.flatnonzero(scorer.owners >= 0).tolist():
        own = nodes[nodes["feature"] == numbers.get(place, -2)]
        words = random_words(place, MOST_ROWS)
        if n_levels := int(scorer.n_levels[place]):
            rows[:, place] = words % n_levels
        elif len(own := own[np.isfinite(own["threshold"])]):
            drawn = own["threshold"][_spaced(own["weight"], MOST_ROWS)][np.argsort(words)]
            rows[:, place] = np.nextafter(drawn, np.where(words & 1, np.inf, -np.inf))
    return learn(scorer, rows, np.ones(MOST_ROWS), 0, pool)


def _spaced(weights: Floats, n_wanted: int) -> Array:
    """The positions at evenly spaced quantiles of the weight."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends, (np.arange(n_wanted) + 0.5) * (ends[-1] / n_wanted)))


def _importances(scorer: Scorer, sample: _Sample, n_scores: int, pool: Pool) -> Floats:
    """Each column's share of the squared change in the scores when it comes from another row."""
    (rows, weights, scores), used = sample, np.unique(scorer.owners[scorer.owners >= 0])
    changes, unit = np.zeros(scorer.features.schema.n_columns), np.ptp(scores) or 1.0
    most = max(n_scores // max(len(used), 1), _LEAST_ROWS)
    weights = weights * np.roll(weights, 1)
    for column in used:
        own = np.flatnonzero(scorer.owners == column)
        others = np.roll(cells := np.ascontiguousarray(rows[:, own]), 1, axis=0)
        # Only rows that change are scored, so that a rare value is not missed.
        changed = np.flatnonzero((others.view(np.int64) != cells.view(np.int64)).any(axis=1))
        if len(scored := changed[:most]):
            mixed = rows[scored]
            mixed[:, own] = others[scored]
            squares = np.square((scorer.scores(mixed, pool) - scores[:, scored]) / unit)
            changes[column] = (squares * weights[scored]).sum() * len(changed) / len(scored)
    return np.asarray(changes / (changes.sum() or 1.0))


def _background(
    scorer: Scorer, sample: _Sample, importances: Floats, key: int, pool: Pool
) -> Floats:
    """Each row takes each cell from any of some similar rows, so that columns stay related.

    Its numbers are then replaced by the column's quantiles, so that none is somebody's own.
    """
    rows, weights, scores = sample
    n_made, used = min(_N_ROWS, len(rows) // 4), np.flatnonzero(scorer.owners >= 0)
    near = np.argsort(-importances, kind="stable")[:_NEAR_COLUMNS]
    ranks = np.array([np.searchsorted(np.sort(own), own) for own in rows.T[near]])
    seeds = (order := np.argsort(scores[0], kind="stable"))[_spaced(weights[order], n_made)]
    distances = np.abs(ranks[:, seeds, None] - ranks[:, None]).sum(axis=0)
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
    columns = scorer.features.schema.columns
    numbers = [at for at in used.tolist() if at >= len(columns) or not columns[at].is_coded]
    quantiles = np.array([_quantiles(rows[:, at], weights, n_made) for at in numbers])
    counts = Counter(row.tobytes() for row in rows)
    mean = (scores * weights).sum(axis=1) / weights.sum()

    def draw(number: int) -> Floats:
        picks = random_words(derive_key(key, number), n_made * rows.shape[1]) % _NEIGHBOURS
        donors = np.take_along_axis(neighbours, picks.astype(np.intp).reshape(n_made, -1), 1)
        made = np.take_along_axis(rows, donors, 0)
        places = made[:, numbers].argsort(axis=0, kind="stable").argsort(axis=0)
        made[:, numbers] = np.take_along_axis(quantiles.reshape(-1, n_made).T, places, 0)
        # Levels alone may spell out a row that only one or two people have.
        made = made[[not 0 < counts[row.tobytes()] < _LEAST_SHARERS for row in made]]
        return made if len(made) else np.full((1, rows.shape[1]), np.nan)

    def bias(made: Floats) -> float:
        return float(np.abs(scorer.scores(made, pool).mean(axis=1) - mean).sum())

    return min(map(draw, range(_N_DRAWS)), key=bias)


def _quantiles(values: Floats, weights: Floats, n_wanted: int) -> Floats:
    """Each is an uneven mean of three rows' values, unless those are alike."""
    order = np.argsort(values, kind="stable")
    middles = _spaced(weights[order], n_wanted).clip(1, len(values) - 2)
    return mixed_neighbours(values[order], middles)


def mixed_neighbours(ordered: Floats, places: Array) -> Floats:
    """An uneven mix of three neighbours is nobody's value, even if they are evenly spaced."""
    low, middle, high = (ordered[places + step] for step in (-1, 0, 1))
    with np.errstate(invalid="ignore"):
        mixed = 0.3183 * low + 0.3297 * middle + 0.352 * high
    return np.asarray(np.where(low == high, middle, mixed))
