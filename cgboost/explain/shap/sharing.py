"""Shares out each derived feature's SHAP values among its columns, row by row.

A feature's columns may pull it in opposite directions. Then its own value is small, but theirs are
not. So the upward and the downward pulls are taken as two players, whose Shapley values come from
the model's scores with the feature moved by each (the RevealCancel rule of Shrikumar et al., 2017).
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cgboost.data.table import Table
from cgboost.features.derived import Derived
from cgboost.model.fitted import Model
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats


class _Share(NamedTuple):
    feature: int
    columns: Array  # each one once
    weights: Floats  # shaped (rows, columns), and adding up to 1
    opposed: (
        Floats | float
    )  # what opposite pulls add, shaped (rows, columns, outputs); it sums to 0
    is_joint: bool  # whether the feature's main effect is an interaction of its columns
    outputs: slice = slice(None)  # those that `opposed` is for


class Sharing:
    """Pulls are measured from the training rows' means or, if there is one, the background's."""

    def __init__(self, model: Model[Any], background: Table | None) -> None:
        self.model = model
        self.centres = [
            0.0 if background is None else _mean_pulls(each, background)
            for each in model.features.derived
        ]

    def by_column(
        self, values: Floats, columns: Table, table: Table, interactions: bool, pool: Pool
    ) -> Floats:
        """`values` are those of the features in `table`, which was made from `columns`."""
        shares = list(self._shares(columns, table, pool))
        result = self._along(values, 1, shares)
        if not interactions:
            for share in shares:
                result[:, share.columns, share.outputs] += share.opposed
            return result
        result = self._along(result, 2, shares)
        for feature, places, weights, opposed, is_joint, outputs in shares:
            result[:, places, places, outputs] += opposed
            if not is_joint:  # its main effect goes back to the diagonal
                parts = weights[:, :, None] * values[:, feature, feature, None]
                result[:, places[:, None], places] -= weights[:, :, None, None] * parts[:, None]
                result[:, places, places] += parts
        return np.asarray((result + result.swapaxes(1, 2)) / 2)  # They differed by rounding.

    def _along(self, values: Floats, axis: int, shares: list[_Share]) -> Floats:
        features = self.model.features
        shape = (*values.shape[:axis], features.schema.n_columns, *values.shape[axis + 1 :])
        result = np.zeros(shape)
        of_columns, of_features = np.moveaxis(result, axis, 1), np.moveaxis(values, axis, 1)
        of_columns[:, features.inputs] = of_features[:, : len(features.inputs)]
        for share in shares:
            weights = np.expand_dims(share.weights, tuple(range(2, values.ndim)))
            of_columns[:, share.columns] += weights * of_features[:, share.feature, None]
        return result

    def _shares(self, columns: Table, table: Table, pool: Pool) -> Iterator[_Share]:
        scores = None
        for (each, span), centre in zip(self.model.features.spans, self.centres, strict=True):
            places, pulls = np.unique(each.columns), _pulls(each, columns)
            equal = np.full((columns.n_rows, len(places)), 1 / len(places))
            for index, feature in enumerate(range(span.start, span.stop)):
                if pulls is None:
                    yield _Share(feature, places, equal, 0.0, each.is_joint)
                    continue
                own = pulls[index] - (centre if isinstance(centre, float) else centre[index])
                own[~np.isfinite(pulls[index]).all(axis=1)] = 0
                if scores is None:
                    scores = self.model.forest.scores(table, None, pool).T
                weights = _proportions(np.abs(own), equal)
                outputs, forest = self._users.get(feature, (slice(None), None))
                opposed = (
                    0.0
                    if forest is None
                    else self._opposed(
                        forest, feature, own, weights, table, scores[:, outputs], pool
                    )
                )
                yield _Share(feature, places, weights, opposed, each.is_joint, outputs)

    @functools.cached_property
    def _users(self) -> dict[int, tuple[slice, Forest]]:
        """For each feature that is used, the outputs that it can move, and their forest.

        Each of many labels has features of its own, which need not score every label's trees.
        """
        whole, users = self.model.forest, dict[int, tuple[slice, Forest]]()
        if whole.n_outputs == 1:
            return dict.fromkeys(range(self.model.features.count), (slice(None), whole))
        for output in range(whole.n_outputs):
            own, forest = slice(output, output + 1), whole.of_output(output)
            split_on = np.unique(np.concatenate([tree.nodes["feature"] for tree in forest.trees]))
            for feature in {*split_on.tolist(), *(line.feature for line in forest.lines)}:
                users[feature] = (slice(None), whole) if feature in users else (own, forest)
        return users

    def _opposed(
        self,
        forest: Forest,
        feature: int,
        pulls: Floats,
        weights: Floats,
        table: Table,
        scores: Floats,
        pool: Pool,
    ) -> Floats:
        sides = np.maximum(pulls, 0), np.minimum(pulls, 0)
        up, down = (side.sum(axis=1) for side in sides)
        column = table.values[:, feature]
        actual, moved = column.copy(), []
        for without in up, down, up + down:
            column[:] = actual - without
            moved.append(forest.scores(Table(table.values), None, pool).T)
        column[:] = actual
        only_down, only_up, neither = moved
        effects = only_up - neither + scores - only_down, only_down - neither + scores - only_up
        opposed = np.zeros((*pulls.shape, scores.shape[1]))
        for side, effect in zip(sides, effects, strict=True):
            opposed += (_proportions(side, weights) - weights)[:, :, None] * (effect[:, None] / 2)
        return opposed


def _pulls(derived: Derived, columns: Table) -> Floats | None:
    """Shaped (features, rows, distinct columns). A row that has no finite answer has NaN."""
    with np.errstate(all="ignore"):
        if (pulls := derived.pulls(columns)) is None:
            return None
        order = np.argsort(derived.columns, kind="stable")
        starts = np.unique(np.take(derived.columns, order), return_index=True)[1]
        pulls = np.add.reduceat(pulls[:, :, order], starts, axis=2)
        return np.where((np.abs(pulls) < 1e290).all(axis=2, keepdims=True), pulls, np.nan)


def _mean_pulls(derived: Derived, background: Table) -> Floats | float:
    if (pulls := _pulls(derived, background)) is None:
        return 0.0
    counts = np.maximum(np.isfinite(pulls).sum(axis=1), 1)
    return np.asarray(np.nansum(pulls, axis=1) / counts)


def _proportions(parts: Floats, otherwise: Floats) -> Floats:
    totals = parts.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(parts, totals, out=otherwise.copy(), where=totals != 0))
