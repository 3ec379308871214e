"""Finds rows that are not independent: those in time order, and runs of rows that are alike."""

from __future__ import annotations

import math

import numpy as np

from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table, dense
from cgboost.features.features import Features
from cgboost.runtime._random import random_words
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import Peers
from cgboost.training.plan import Plan, is_auto

_LEAST_STEPS = 8  # from one time to another
_MOST_REVERSALS = 0.26  # of those steps; shuffled rows reverse half, and series of four a quarter
_LEAST_ROWS_FOR_RUNS, _ROWS_SURVEYED, _COLUMNS_SURVEYED = 100, 50_000, 64
_STRAY_SHARE, _STRAY_GAP, _LEAST_ROWS_FOR_STRAYS = 0.003, 0.5, 50  # The gap is a share of the span.
_ROWS_IN_A_RUN, _MOST_RUNS = 60, 25


def time_column(
    plan: Plan, features: Features, columns: Table, peers: Peers
) -> tuple[int | None, bool]:
    """The column that says when a row is, if there is one, and whether the rows follow it."""
    schema, wanted = features.schema, plan["time_column"]
    if wanted is None:
        return None, False
    if not is_auto(wanted):
        position = schema.position(wanted, "time_column")
        column = schema.columns[position]
        if column.n_levels or column.is_ignored or column.kind == "empty":
            raise ValueError(
                f"time_column has {schema.label(position)}, which holds unordered categories or "
                "no values; it needs times, numbers or ordered categories"
            )
        return position, True
    found = []
    for position in features.inputs.tolist() if not schema.is_numeric else ():
        if schema.columns[position].kind in DATE_KINDS and not schema.n_levels[position]:
            times = columns.finite(position)
            steps = np.diff(times := times[~np.isnan(times)])
            n_up, n_down = peers.sum(np.array([(steps > 0).sum(), (steps < 0).sum()])).tolist()
            if (n_steps := n_up + n_down) >= _LEAST_STEPS:
                # The share of a few shuffled steps that reverse can be low by chance.
                is_ordered = min(n_up, n_down) <= _MOST_REVERSALS * n_steps - 0.5 * math.sqrt(
                    n_steps
                )
                found.append((is_ordered, float(peers.max(times.max(initial=-np.inf))), -position))
    is_ordered, _, position = max(found, default=(False, 0.0, 1))
    return -position if found else None, is_ordered


def strays(times: Floats, peers: Peers) -> Array:
    """Whether each time is among a very few that a long gap parts from all the others."""
    own = np.sort(times[~np.isnan(times)])
    most = math.ceil(_STRAY_SHARE * (n_rows := peers.sum(len(own))))
    if n_rows < _LEAST_ROWS_FOR_STRAYS:
        return np.zeros(len(times), bool)
    low = np.sort(np.concatenate(peers.gather(own[: most + 1])))[: most + 1]
    high = np.sort(np.concatenate(peers.gather(own[-most - 1 :])))[: -most - 2 : -1]
    gap = _STRAY_GAP * (high[-1] - low[-1]) or np.inf
    first, last = (
        it[np.flatnonzero(np.abs(np.diff(it, prepend=-np.inf)) > gap).max(initial=0)]
        for it in (low, high)
    )
    return np.asarray((times < first) | (times > last))


def runs(features: Features, data: Dataset, peers: Peers) -> Array | None:
    """A number for each row's stretch of the table, if neighbouring rows are alike.

    Neighbours must be alike in the target, and in some feature more than rows further apart are.
    Merely sorted rows are as alike at a distance.
    """
    n_rows, n_own = peers.sum(data.table.n_rows), min(data.table.n_rows, _ROWS_SURVEYED)
    if n_rows < _LEAST_ROWS_FOR_RUNS:
        return None
    noise = 3 / math.sqrt(peers.sum(n_own))
    lag = max(min(n_rows // 50, n_own // 3), 20)
    of_target = _likeness(data.y[:1, :n_own].T, np.zeros(1, bool), lag, peers)[0, 0]
    if of_target < 0.1 + noise:
        return None
    surveyed = np.arange(0, features.count, features.count // _COLUMNS_SURVEYED + 1)
    values, are_levels = dense(data.table.values[:, surveyed]), features.n_levels[surveyed] > 0
    near, far = _likeness(values[:n_own], are_levels, lag, peers)
    are_sticky = near - far > 0.2 + noise
    # If the runs are a category's levels and the target varies within them, the user most likely
    # wants to predict for those same levels, which only shuffled folds can reward.
    is_by_level = of_target < 0.9 and (are_sticky & are_levels & _are_sorted(values, peers)).any()
    if not are_sticky.any() or is_by_level:
        return None
    n_runs = min(max(n_rows // _ROWS_IN_A_RUN // 5 * 5, 5), _MOST_RUNS)
    if data.numbers is not None:
        return data.numbers.astype(np.int64) * n_runs // n_rows
    jumps = _gaps(values[:, are_sticky], are_levels[are_sticky], np.arange(n_rows) - 1)
    jumps = (jumps / np.maximum(jumps.mean(axis=0, dtype=np.float64), 1e-300)).sum(axis=1)
    edges = [(3 * k + side) * n_rows // (3 * n_runs) for k in range(1, n_runs) for side in (-1, 1)]
    starts = [
        low + jumps[low:high].argmax() for low, high in zip(edges[::2], edges[1::2], strict=True)
    ]
    return np.searchsorted(starts, np.arange(n_rows), side="right")


def _gaps(values: Array, are_levels: Array, partners: Array) -> Floats:
    """How far each value is from that of the partner's row."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.nan_to_num(values - values[partners], nan=0.0, posinf=0.0, neginf=0.0))
    return np.asarray(np.where(are_levels, gaps > 0, np.sqrt(gaps)))  # the root tames outliers


def _likeness(values: Array, are_levels: Array, lag: int, peers: Peers) -> Floats:
    """For each column, at a lag of one row and of `lag`: 1 if equal, and 0 if as any two rows."""
    rows = np.arange(len(values))
    partners = np.roll(rows, 1), np.roll(rows, lag), np.argsort(random_words(0, len(rows)))
    sums = np.array(
        [_gaps(values, are_levels, each).sum(axis=0, dtype=np.float64) for each in partners]
    )
    sums = np.sum(peers.gather(sums), axis=0)
    return np.asarray(
        1 - np.divide(sums[:2], sums[2], out=np.ones_like(sums[:2]), where=sums[2] > 0)
    )


def _are_sorted(values: Array, peers: Peers) -> Array:
    """For each column, whether the rows of each value are nearly all next to each other."""
    changes = (values[1:] != values[:-1]).sum(axis=0)
    n_values = np.array([len(np.unique(column)) for column in values.T])
    return np.asarray(peers.sum(changes) <= 1.2 * peers.sum(n_values))
