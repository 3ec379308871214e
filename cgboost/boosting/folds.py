"""Splits the training rows into rows to learn from and rows to validate on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cgboost.runtime._random import random_words
from cgboost.runtime.arrays import Array, Rows
from cgboost.runtime.peers import ALONE, Peers


class Fold(NamedTuple):
    train: Rows
    held: Rows


class Deck:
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

    def folds(self, n_folds: int, n_used: int) -> list[Fold]:
        return [_fold(self.places % n_folds == k) for k in range(n_used)]

    def hold_out(self, share: float) -> list[Fold]:
        share = max(share, 1.5 / self.n_units)
        return [_fold(np.floor((self.places + 1) * share) > np.floor(self.places * share))]


def _fold(is_held: Array) -> Fold:
    return Fold(_rows(~is_held), _rows(is_held))


def _rows(mask: Array) -> Rows:
    return np.flatnonzero(mask).astype(np.uint32)


def from_splits(splits: Iterable[tuple[Any, Any]], is_kept: Array) -> list[Fold]:
    """A splitter's folds, which number the user's rows, among the rows that were kept."""
    folds = []
    for train, held in splits:
        masks = np.zeros((2, len(is_kept)), bool)
        masks[0, train] = masks[1, held] = True
        folds.append(Fold(_rows(masks[0, is_kept]), _rows(masks[1, is_kept])))
    return folds


def usable(folds: list[Fold], classes: Array | None, peers: Peers = ALONE) -> list[Fold]:
    """Leaves out held rows whose class the fold cannot learn, and folds with an empty side."""
    if classes is not None:
        folds = [_learnable(fold, classes, peers) for fold in folds]
    return [fold for fold in folds if peers.sum(len(fold.train)) and peers.sum(len(fold.held))]


def _learnable(fold: Fold, classes: Array, peers: Peers) -> Fold:
    learned = peers.combine(np.unique(classes[fold.train]), np.union1d)
    return Fold(fold.train, fold.held[np.isin(classes[fold.held], learned)])
