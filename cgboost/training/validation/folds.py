"""Splits the training rows into rows to learn from and rows to validate on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgboost.runtime._random import random_words
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import ALONE, Peers
from cgboost.training.plan import Given

_N_FOLDS = 5
_ENOUGH_HELD_ROWS, _ENOUGH_RARE_ROWS = 4_000, 300
_MOST_HELD_ROWS = 100_000
# The shares of the rows, in time order, between which each forward fold holds out.
_FORWARD_SPANS: list[tuple[float, float]] = [(0.9, 1), (0.75, 0.9), (0.55, 0.75)]
# Many series give enough rows in a short time, so their folds can look as far ahead as users do.
_NEAR_SPANS = [(1 - (k + 1) / 16, 1 - k / 16) for k in range(5)]
_LATE_SHARES, _LEAST_CHANGED_ROWS = (0.08, 0.04, 0.02, 0.01), 10
_CHANGED_WEIGHT = 0.3  # The changed rows count as this share of the table.
_CLEAR_CHANGE = 4.0  # times the usual one
_LEAST_EARLY_SHARE = 0.25  # of a class's rows, that lie in the first two thirds unless it is late
_LEAST_LATE_ROWS, _LEAST_LATE_SHARE = 4, 1 / 600  # The share is a hundredth of the latest fold.


@dataclass(frozen=True, eq=False)
class Holdout:
    """The rows of one fold."""

    train: Rows
    held: Rows
    emphasis: float = 1.0  # on the held rows, when models are compared


class Shuffle:
    """Rows, or whole groups, in a shuffled order that keeps each class's together.

    Taking every so-many-th is then a stratified sample.
    """

    def __init__(self, n_rows: int, classes: Array | None, groups: Array | None, key: int) -> None:
        units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.n_units = int(units.max()) + 1
        strata = np.zeros(self.n_units)
        if classes is not None:  # a group counts as the rarest class in it
            labels = classes.astype(np.intp)
            commonness = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
            strata.fill(np.inf)
            np.minimum.at(strata, units, commonness[labels].astype(float))
        order = np.lexsort((random_words(key, self.n_units), strata))
        self.places = np.argsort(order)[units]

    def folds(self, n_folds: int, n_used: int) -> list[Holdout]:
        return [_fold(self.places % n_folds == k) for k in range(n_used)]

    def hold_out(self, share: float) -> list[Holdout]:
        share = max(share, 1.5 / self.n_units)
        return [_fold(np.floor((self.places + 1) * share) > np.floor(self.places * share))]


def _fold(is_held: Array) -> Holdout:
    return Holdout(_rows(~is_held), _rows(is_held))


def _rows(mask: Array) -> Rows:
    return np.flatnonzero(mask).astype(np.uint32)


def automatic_folds(
    shuffle: Shuffle, n_rows: int, n_outputs: int, effort: float, n_rarest: int
) -> list[Holdout]:
    """Five folds, but only as many of them as hold out enough rows, and enough of a rare class."""
    if n_rows > _N_FOLDS * _MOST_HELD_ROWS:
        return shuffle.hold_out(_MOST_HELD_ROWS / n_rows)
    n_folds = min(_N_FOLDS, shuffle.n_units)
    # Each output's trees cost, and inform.
    n_enough = _ENOUGH_HELD_ROWS * effort / math.sqrt(n_outputs)
    share = max(n_enough / n_rows, _ENOUGH_RARE_ROWS * effort / n_rarest / n_outputs)
    return shuffle.folds(n_folds, min(n_folds, math.ceil(share * n_folds)))


def dealt_folds(shuffle: Shuffle, wanted: float, unit: str) -> list[Holdout]:
    """`wanted` is a share to hold out, or a number of folds."""
    if wanted > shuffle.n_units:
        raise ValueError(
            f"validation={wanted} asks for more folds than the {shuffle.n_units} {unit} "
            "that there are"
        )
    return shuffle.hold_out(wanted) if wanted < 1 else shuffle.folds(int(wanted), int(wanted))


def is_splitter(validation: Any) -> bool:
    return hasattr(validation, "split") and not isinstance(validation, str)


def splitter_folds(splitter: Any, given: Given, is_kept: Array) -> list[Holdout]:
    # A splitter cannot count the rows of a lazy frame, and miscounts a dict of columns.
    is_countable = hasattr(given.X, "shape") or isinstance(given.X, Sequence)
    X = given.X if is_countable else np.zeros((len(is_kept), 1))
    return _from_splits(splitter.split(X, given.y, given.groups), is_kept)


def splitter_folds_by_time(splitter: Any, times: Floats) -> list[Holdout]:
    """For a splitter that takes the rows to be in time order."""
    order = np.argsort(np.nan_to_num(times, nan=-np.inf), kind="stable")
    splits = ((order[train], order[held]) for train, held in splitter.split(order))
    return _from_splits(splits, np.ones(len(times), bool))


def _sorted_sample(times: Floats, peers: Peers) -> Floats:
    sample = np.concatenate(peers.gather(times[:: peers.sum(len(times)) // _MOST_HELD_ROWS + 1]))
    return np.sort(sample[~np.isnan(sample)])


def late_rows(times: Floats, classes: Array, peers: Peers) -> Array | None:
    """Whether each row's class comes too late for the usual folds to learn. None if few do."""
    if not len(sample := _sorted_sample(times, peers)):
        return None
    labels = classes.astype(np.intp)
    n_classes = int(peers.max(labels.max(initial=0))) + 1
    is_early = ~(times >= sample[2 * len(sample) // 3])
    early, total = (
        peers.sum(np.bincount(each, minlength=n_classes)) for each in (labels[is_early], labels)
    )
    is_late = (early < _LEAST_EARLY_SHARE * total) & (total >= _LEAST_LATE_ROWS)
    is_all_there_is = np.count_nonzero(total[~is_late]) == 1 and is_late.any()
    if is_all_there_is or total[is_late].sum() > _LEAST_LATE_SHARE * total.sum():
        return np.asarray(is_late[labels])
    return None


def late_change(times: Floats, y: Floats, peers: Peers) -> float:
    """The share of the rows since a change of level that no fold would learn from, or 0.

    The change must be far larger than any that the table has seen over so short a time.
    """
    step = peers.sum(len(times)) // _MOST_HELD_ROWS + 1
    times, y = (np.concatenate(peers.gather(it[~np.isnan(times)][::step])) for it in (times, y))
    y = y[np.lexsort((y, times))][::-1] / (np.abs(y).max(initial=0) or 1.0)
    found = [(_CLEAR_CHANGE, 0.0)]
    for share in _LATE_SHARES:
        if (size := int(share * len(y))) >= _LEAST_CHANGED_ROWS:
            means = y[: len(y) // size * size].reshape(-1, size).mean(axis=1)
            # The change may lie inside the second stretch, so each is compared with the third.
            changes = np.abs(means[2:] - means[:-2])
            if changes[0] > changes[2:].max():
                found.append(
                    (changes[0] / (math.sqrt(np.square(changes[2:]).mean()) + 1e-9), share)
                )
    return max(found)[1]


def hide_a_class(runs: Array, classes: Array | None, peers: Peers) -> bool:
    """Whether most of some class is in one run, so that the fold which holds it out learns none."""
    if classes is None:
        return False
    shape = [int(peers.max(each.max(initial=0))) + 1 for each in (classes, runs)]
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (classes.astype(np.intp), runs), 1)
    most, total = (counts := peers.sum(counts)).max(axis=1), counts.sum(axis=1)
    return bool(((total - most < _LEAST_EARLY_SHARE * total) & (total >= _LEAST_LATE_ROWS)).any())


def forward_folds(
    times: Floats,
    wanted: float | None,
    peers: Peers,
    late: Array | None = None,
    is_near: bool = False,
    changed: float = 0.0,
) -> list[Holdout]:
    """Each learns from the rows before some time. `wanted` is a share, a count or None.

    The last fold is first, since a fit that can afford only one should look at the latest rows.
    If some rows are `late`, the shares are of those, so that every fold learns their classes.
    If the level has `changed` for a last share of the rows, one more fold learns from half of it.
    """
    n_rows = peers.sum(len(times))
    if not len(sample := _sorted_sample(times if late is None else times[late], peers)):
        return []
    if wanted is None:
        spans = _FORWARD_SPANS[: 1 if n_rows > 5 * _MOST_HELD_ROWS else 2 if n_rows > 60_000 else 3]
        spans = _NEAR_SPANS[: 2 * len(spans) - 1] if is_near else spans
        if changed:
            spans = [(1 - changed / 2, 1), (spans[0][0], 1 - changed / 2), *spans[1:]]
    elif wanted < 1:
        spans = [(1 - wanted, 1)]
    else:
        spans = [(k / (wanted + 1), (k + 1) / (wanted + 1)) for k in range(int(wanted), 0, -1)]
    ends = np.append(sample, np.inf)
    cuts = dict.fromkeys(tuple(ends[int(share * len(sample))] for share in span) for span in spans)
    made = [
        Holdout(_rows(~(times >= start)), _rows((times >= start) & (times < stop)))
        for start, stop in cuts
    ]
    if changed and wanted is None:  # Its few rows are the only ones like those to come.
        made[0] = replace(made[0], emphasis=_CHANGED_WEIGHT / changed)
    return made


def _from_splits(splits: Iterable[tuple[Any, Any]], is_kept: Array) -> list[Holdout]:
    """A splitter's folds, which number the user's rows, among the rows that were kept."""
    folds = []
    for train, held in splits:
        masks = np.zeros((2, len(is_kept)), bool)
        masks[0, train] = masks[1, held] = True
        folds.append(Holdout(_rows(masks[0, is_kept]), _rows(masks[1, is_kept])))
    return folds


def usable(folds: list[Holdout], classes: Array | None, peers: Peers = ALONE) -> list[Holdout]:
    """Leaves out held rows whose class the fold cannot learn, and folds with an empty side."""
    if classes is not None:
        folds = [_learnable(fold, classes, peers) for fold in folds]
    return [fold for fold in folds if peers.sum(len(fold.train)) and peers.sum(len(fold.held))]


def _learnable(fold: Holdout, classes: Array, peers: Peers) -> Holdout:
    learned = peers.combine(np.unique(classes[fold.train]), np.union1d)
    return replace(fold, held=fold.held[np.isin(classes[fold.held], learned)])
