"""What a model with derived features keeps of its training rows, to explain itself by column."""

from __future__ import annotations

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
        is_used[[line.feature for line in forest.lines]] = True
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

    def scores(self, rows: Floats, pool: Pool) -> Floats:
        """Shaped (outputs, rows)."""
        n_columns = self.features.schema.n_columns
        values = self.features.without_text(Table(rows[:, :n_columns]), pool)
        values[self.from_text] = rows[:, n_columns:].T
        return self.forest.scores(Table(values.T), None, pool)


def learn(scorer: Scorer, rows: Floats, key: int, pool: Pool) -> Reference:
    """`rows` are a sample of the training rows, in a random order."""
    scores = scorer.scores(rows, pool)
    importances = _importances(scorer, rows, scores, pool)
    return Reference(_background(scorer, rows, scores, importances, key, pool), importances)


def guess(scorer: Scorer, pool: Pool) -> Reference:
    """For a model that has none, such as an unfinished one. Thresholds stand in for the rows."""
    features, nodes = scorer.features, joined_nodes(scorer.forest.trees)
    numbers = dict(zip(features.inputs.tolist(), range(features.count), strict=False))
    numbers |= enumerate(scorer.from_text, features.schema.n_columns)
    rows = np.full((MOST_ROWS, len(scorer.owners)), np.nan)
    for place in np.flatnonzero(scorer.owners >= 0).tolist():
        own, words = (
            nodes[nodes["feature"] == numbers.get(place, -2)],
            random_words(place, MOST_ROWS),
        )
        if n_levels := int(scorer.n_levels[place]):
            rows[:, place] = words % n_levels
        elif len(own := own[np.isfinite(own["threshold"])]):
            drawn = own["threshold"][by_weight(own["weight"], MOST_ROWS, place)]
            rows[:, place] = np.nextafter(drawn, np.where(words & 1, np.inf, -np.inf))
    return learn(scorer, rows, 0, pool)


def by_weight(weights: Floats, n_drawn: int, key: int) -> Array:
    """Positions in a random order, each about as often as its weight says."""
    ends = np.cumsum(weights / weights.max())
    drawn = np.searchsorted(ends, (np.arange(n_drawn) + 0.5) * (ends[-1] / n_drawn))
    return np.asarray(drawn[np.argsort(random_words(key, n_drawn))])


def _importances(scorer: Scorer, rows: Floats, scores: Floats, pool: Pool) -> Floats:
    """Each column's share of the squared change in the scores when it comes from another row."""
    used, changes = (
        np.unique(scorer.owners[scorer.owners >= 0]),
        np.zeros(scorer.features.schema.n_columns),
    )
    n_rows = max(_SCORES_FOR_IMPORTANCES // max(len(used), 1), _LEAST_ROWS)
    rows, scores = rows[:n_rows].copy(), scores[:, :n_rows]
    unit = np.ptp(scores) or 1.0
    for column in used:
        kept = rows[:, own := scorer.owners == column]
        rows[:, own] = np.roll(kept, 1, axis=0)
        changes[column] = np.square((scorer.scores(rows, pool) - scores) / unit).sum()
        rows[:, own] = kept
    return np.asarray(changes / (changes.sum() or 1.0))


def _background(
    scorer: Scorer, rows: Floats, scores: Floats, importances: Floats, key: int, pool: Pool
) -> Floats:
    """Each row takes each cell from any of some similar rows, so that columns stay related.

    Its numbers are then replaced by the column's quantiles, so that none is somebody's own.
    """
    n_rows, n_made = len(rows), max(min(_N_ROWS, len(rows) // 4), 1)
    orders = np.argsort(rows, axis=0, kind="stable")
    ordered, middles = (
        np.take_along_axis(rows, orders, 0),
        (2 * np.arange(n_made) + 1) * n_rows // (2 * n_made),
    )
    near = np.argsort(-importances, kind="stable")[:_NEAR_COLUMNS]
    ranks = np.array([np.searchsorted(ordered[:, column], rows[:, column]) for column in near])
    seeds = np.argsort(scores[0], kind="stable")[middles]
    distances = np.abs(ranks[:, seeds, None] - ranks[:, None]).sum(axis=0)
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
    low, middle, high = (ordered[np.clip(middles + step, 0, n_rows - 1)] for step in (-1, 0, 1))
    with np.errstate(invalid="ignore"):
        quantiles = np.where(low == high, middle, low / 3 + middle / 3 + high / 3)
    is_number = scorer.n_levels == 0
    is_number[: scorer.features.schema.n_columns] = [
        not it.is_coded for it in scorer.features.schema.columns
    ]

    def draw(number: int) -> Floats:
        picks = random_words(derive_key(key, number), quantiles.size) % neighbours.shape[1]
        donors = np.take_along_axis(neighbours, picks.astype(np.intp).reshape(n_made, -1), 1)
        made = np.take_along_axis(rows, donors, 0)
        places = made.argsort(axis=0, kind="stable").argsort(axis=0)
        made = np.where(is_number, np.take_along_axis(quantiles, places, 0), made)
        return np.where(scorer.owners >= 0, made, np.nan)

    def bias(made: Floats) -> float:
        return float(np.abs(scorer.scores(made, pool).mean(axis=1) - scores.mean(axis=1)).sum())

    return min(map(draw, range(_N_DRAWS)), key=bias)
