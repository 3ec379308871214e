"""Shapley values of the user's columns, for a model whose features combine them.

Such a model is taken as a whole, and only scored. A row gets exact values if those cost little more
than an estimate would. Otherwise it is sampled until its own standard errors are small enough.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cgboost.explain.shap._coalitions import Design, Games, count_coalitions, find_players
from cgboost.model.reference import Scorer
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

_CELLS_AT_A_TIME = 2**18
_LEAST_GAMES = 16  # pairs of them, for a standard error that can be trusted
# A row is exact at once if that takes so few scores, or so many times the least for an estimate.
_FEW_SCORES, _TIMES_THE_LEAST = 2_048, 4
_MOST_SCORES = 500_000  # An estimate stops here, and nothing dearer is made exact.
_TOGETHER = 2  # A column's pairs come from the same games, so their errors tend to add up.
_PAIR_TOLERANCE = 3  # times that of the values


class ColumnGame:
    def __init__(self, scorer: Scorer, background: Floats, pool: Pool) -> None:
        self.scorer, self.background = scorer, background
        self.scores = scorer.scores(background, pool)
        self.n_columns, self.n_outputs = scorer.features.schema.n_columns, len(self.scores)

    def rows_at_a_time(self, interactions: bool) -> int:
        width = self.n_columns ** (1 + interactions) * self.n_outputs
        return max(
            min(_CELLS_AT_A_TIME // max(width, self.n_columns * len(self.background)), 64), 1
        )

    def explain(
        self,
        rows: Floats,
        interactions: bool,
        tolerance: float,
        pool: Pool,
        tick: Callable[[], object],
    ) -> tuple[Floats, Floats]:
        """The values and their standard errors, with the outputs on the last axis."""
        batch = _Batch(self, rows, pool, tick)
        values, variances = batch.solve(1, tolerance)
        if interactions:
            shape, own = (*values.shape, self.n_columns), np.arange(self.n_columns)
            pairs, of_pairs = (
                it.reshape(shape) for it in batch.solve(2, _PAIR_TOLERANCE * tolerance)
            )
            pairs[..., own, own] = values - pairs.sum(axis=3)
            of_pairs[..., own, own] = variances + _TOGETHER * of_pairs.sum(axis=3)
            values, variances = pairs, of_pairs
        return np.moveaxis(values, 1, -1), np.moveaxis(np.sqrt(variances), 1, -1)


class _Batch:
    def __init__(
        self, game: ColumnGame, rows: Floats, pool: Pool, tick: Callable[[], object]
    ) -> None:
        self.game, self.rows, self.pool, self.tick = game, rows, pool, tick
        self.scores = game.scorer.scores(rows, pool)
        self.players = find_players(rows, game.background, game.scorer.owners, game.n_columns)
        self.sizes = self.players.sum(axis=2, dtype=np.int64)

    def solve(self, n_axes: int, tolerance: float) -> tuple[Floats, Floats]:
        """Values and variances, shaped (rows, outputs, columns or pairs of them).

        A round plays each game twice, and the differences give the variance.
        """
        n_others, design = len(self.game.background), Design.CHAIN if n_axes == 1 else Design.PAIRS
        exact_cost = count_coalitions(Design.EVERY, self.sizes).sum(axis=1)
        round_cost = np.maximum(2 * count_coalitions(design, self.sizes).sum(axis=1), 1)
        least = math.ceil(_LEAST_GAMES / n_others)
        is_cheap = exact_cost <= np.maximum(_FEW_SCORES, _TIMES_THE_LEAST * least * round_cost)
        is_possible = is_cheap | (exact_cost <= _MOST_SCORES)
        is_exact = is_cheap | (is_possible & (tolerance == 0))
        shape = len(self.rows), self.game.n_outputs, self.game.n_columns**n_axes
        sums, squares, done = np.zeros(shape), np.zeros(shape), np.zeros(len(self.rows), np.int64)
        wanted, most = np.where(is_exact, 0, least), np.maximum(_MOST_SCORES // round_cost, least)
        while (wanted > done).any():
            self._play(design, n_axes, done, wanted, sums, squares)
            done = wanted
            allowed = np.maximum(tolerance * np.abs(sums).sum(axis=(1, 2)), 1e-300)
            excess = np.minimum(np.sqrt(squares).sum(axis=(1, 2)), 1e3 * allowed) / allowed
            needed = np.minimum(np.ceil(done * excess**2), most).astype(np.int64)
            is_exact |= is_possible & ((needed - done) * round_cost >= exact_cost)
            # The first rounds misjudge the need, so it is approached in steps.
            wanted = np.where(is_exact, done, np.clip(needed, done, 4 * done))
        sums[is_exact] = squares[is_exact] = 0
        self._play(Design.EVERY, n_axes, 0 * done, is_exact.astype(np.int64), sums, squares)
        n_games = n_others * np.where(is_exact, 1.0, 2.0 * done)[:, None, None]
        # So few games may miss a rare order, so each estimate counts one with a usual spread too.
        squares += (squares > 0) * squares.mean(axis=2, keepdims=True) * 2 / n_games
        return sums / n_games, squares / n_games**2

    def _play(
        self, design: Design, n_axes: int, done: Array, wanted: Array, sums: Floats, squares: Floats
    ) -> None:
        """Adds each row's rounds from `done` up to `wanted`."""
        n_others, n_draws = len(self.game.background), 1 if design == Design.EVERY else 2
        counts = (wanted - done) * n_others
        rows = np.repeat(np.arange(len(counts)), counts)
        rounds, others = np.divmod(
            np.arange(len(rows)) - (counts.cumsum() - counts)[rows], n_others
        )
        games = np.column_stack([rows, others, n_draws * (done[rows] + rounds)])
        cells = count_coalitions(design, self.sizes[rows, others]) + sums.shape[2]
        groups = (n_draws * self.game.n_outputs * cells).cumsum() // _CELLS_AT_A_TIME
        for own in np.split(games, np.flatnonzero(np.diff(groups)) + 1) if len(games) else ():
            drawn = np.repeat(own, n_draws, axis=0)
            drawn[:, 2] += np.arange(len(drawn)) % n_draws
            values = self._values(design, drawn, n_axes).reshape(len(own), n_draws, *sums.shape[1:])
            places, starts = np.unique(own[:, 0], return_index=True)
            sums[places] += np.add.reduceat(values.sum(axis=1), starts)
            squares[places] += np.add.reduceat(np.square(values[:, 0] - values[:, -1]), starts)

    def _values(self, design: Design, drawn: Array, n_axes: int) -> Floats:
        game, players = self.game, self.players[drawn[:, 0], drawn[:, 1]]
        games = Games(design, self.rows, game.background, game.scorer.owners, drawn, players)
        scores = np.zeros((game.n_outputs, games.n_coalitions + 1))
        size = max(_CELLS_AT_A_TIME // max(game.scorer.features.count, self.rows.shape[1]), 512)
        for start in range(0, games.n_coalitions, size):
            stop = min(start + size, games.n_coalitions)
            scores[:, start:stop] = game.scorer.scores(
                games.mixed_rows(start, stop, self.pool), self.pool
            )
            self.tick()
        return games.values(scores, self.scores, game.scores, n_axes)
