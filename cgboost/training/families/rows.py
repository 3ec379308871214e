"""The rows, and the form of the target, that derived features learn from.

A feature that has seen a row's target would let the trees cheat on that row. So the rows are dealt
into blocks, and each training row gets its value from other blocks alone. Held-out rows are in no
block, and get the value that a new row would.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.data.dataset import Dataset
from cgboost.features.derived import Derived, loops
from cgboost.model.fitted import Model
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import derive_key, words_at
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.dispatch import load_kernels
from cgboost.runtime.streams import Stream
from cgboost.runtime.weights import Weights
from cgboost.training.problem import Problem

if TYPE_CHECKING:
    from cgboost.runtime import _algebra as algebra
else:
    algebra = load_kernels("cgboost.runtime._algebra")

__all__ = ["LEAST_ROWS", "Learned", "LearningRows", "algebra"]

_EDGE_ROWS = 5_000
LEAST_ROWS = 3  # behind any figure that a model stores; fewer would give their targets away


class Learned(NamedTuple):
    derived: Derived
    rows: Array | None = None  # the training rows whose values differ from what `derived` gives
    values: Floats | None = None  # theirs, shaped (features, rows)


class LearningRows:
    """Arrays here have an entry for each of `rows`, which are positions in `columns`.

    `targets` is shaped (targets, rows), with a mean of 0 and a variance of 1. `weights` average 1.
    """

    def __init__(self, problem: Problem, rows: Rows | None, pool: Pool) -> None:
        model, data, self.columns = problem.model, problem.data, problem.columns
        self.problem, self.schema, self.key, self.pool = problem, model.schema, problem.key, pool
        self.rows = np.arange(self.columns.n_rows, dtype=np.uint32) if rows is None else rows
        self.peers = data.weights.peers
        self.numbers = self.rows if data.numbers is None else data.numbers[self.rows]
        self.groups = None if data.groups is None else data.groups[self.rows].astype(np.uint32)
        self.n_rows = self.peers.sum(len(self.rows))
        weights = np.ones(len(self.rows))
        if data.weights.values is not None:
            weights = data.weights.values[self.rows]
        targets, self.labels, outputs = _targets(model, data, self.rows)
        # The output behind each label, if a linear model should be fitted under the fit's own loss.
        self.outputs = (
            outputs if problem.has_link and len(outputs) == model.task.n_outputs else None
        )
        offset = None if data.offset is None else data.offset[:, self.rows]
        targets, factor = problem.rules.to_learn(targets, offset, Weights.of(weights, self.peers))
        weights = weights * factor
        self.weights = weights * (self.n_rows / Weights.of(weights, self.peers).total)
        self.own_targets = targets  # in their own units
        self.targets = _standardised(targets, Weights.of(self.weights, self.peers))
        self._blocks: dict[tuple[int | str | None, int], list[Array]] = {}

    def captions(self, word: str, most: int = loops.MAX_WIDTH) -> tuple[str, ...]:
        return tuple(word + label for label in self.labels[:most])

    def limits(
        self, column: int, values: Floats, beside: tuple[int, ...], margin: float = 0.0
    ) -> list[float]:
        """The range of these values, rounded outwards so as to show nobody's.

        A time has no limit `beside` another, since the two move on together.
        """
        values = values[np.isfinite(values)]
        ends = np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)], np.float64)
        below, high = self.peers.max(ends).tolist()
        dates = {it for it in beside if self.schema.columns[it].kind in DATE_KINDS}
        if (column in dates and len(dates) > 1) or high < -below:
            return [-math.inf, math.inf]
        span = high + below
        below, high = (each + margin * span if margin else each for each in (below, high))
        return [-_rounded_up(below, span), _rounded_up(high, span)]

    def blocks(self, order: int | str | None, n_blocks: int) -> list[Array]:
        """Places among `rows`. Rows that may depend on each other share a block."""
        if (order, n_blocks) not in self._blocks:
            numbers = self.block_numbers(order, n_blocks)
            self._blocks[order, n_blocks] = [np.flatnonzero(numbers == k) for k in range(n_blocks)]
        return self._blocks[order, n_blocks]

    def block_numbers(self, order: int | str | None, n_blocks: int) -> Array:
        if order is None:
            units = self.numbers if self.groups is None else self.groups
            draws = words_at(derive_key(self.key, Stream.BLOCKS), units) >> 32
            return np.asarray(draws % n_blocks)
        times = self.numbers if isinstance(order, str) else self.columns.values[self.rows, order]
        times = np.nan_to_num(times.astype(np.float64), nan=-np.inf)
        # The rows that set the edges are chosen by their numbers, so any cluster finds the same.
        step = np.uint64(self.n_rows // _EDGE_ROWS + 1)
        is_sampled = words_at(self.key, self.numbers) % step == 0
        sample = np.sort(np.concatenate(self.peers.gather(times[is_sampled])))
        if not len(sample) or sample[0] == sample[-1]:
            return self.block_numbers(None, n_blocks)
        edges = sample[np.arange(1, n_blocks) * len(sample) // n_blocks]
        return np.asarray(np.searchsorted(edges, times, side="right"))

    def shuffled(self, most: int) -> Array:
        """Up to this many places among `rows`, in a random order."""
        words = words_at(derive_key(self.key, Stream.ORDER), self.numbers)
        return np.argsort(words, kind="stable")[:most]


def _rounded_up(value: float, span: float) -> float:
    """By less than a sixtieth of its own size and of the span. Small whole numbers stay."""
    unit = math.ldexp(1.0, math.frexp(min(abs(value), span))[1] - 7)
    return math.ceil(value / unit) * unit if span and 1e-300 < abs(value) < 1e300 else value


def _targets(model: Model[Any], data: Dataset, rows: Rows) -> tuple[Floats, list[str], Array]:
    """Each target, or each class from the commonest down, with its label and its output."""
    y, task = data.y[: loops.MAX_WIDTH, rows], model.task
    if not task.heads[0].are_classes:
        return (
            y,
            ([""] if len(y) == 1 else [f"[{index}]" for index in range(len(y))]),
            np.arange(len(y)),
        )
    counts = data.weights.peers.sum(np.bincount(y[0].astype(np.intp), minlength=task.n_outputs))
    commonest, names = np.argsort(-counts, kind="stable")[: loops.MAX_WIDTH], task.output_names
    return (
        (y == commonest[:, None]).astype(np.float64),
        [f"[{names[k]}]" for k in commonest],
        commonest,
    )


def _standardised(targets: Floats, weights: Weights) -> Floats:
    centred = targets - np.array([weights.mean(row) for row in targets])[:, None]
    centred /= weights.largest(centred) or 1.0
    variance = math.fsum(weights.mean(row * row) for row in centred) / len(centred)
    return np.asarray(centred / (math.sqrt(variance) or 1.0))
