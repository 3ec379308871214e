"""The ordinary fit, run by every worker in step on its own rows."""

from __future__ import annotations

import re
from abc import ABC
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting import spread
from cgboost.boosting.booster import Booster
from cgboost.boosting.folds import Deck, Fold
from cgboost.boosting.loop import Record
from cgboost.dask.exchange import Exchange
from cgboost.dask.journal import Reporter, ReportingBooster, Round, opening
from cgboost.data.arrays import check_size
from cgboost.data.dataset import Dataset
from cgboost.data.messages import deferred
from cgboost.data.table import Table
from cgboost.estimators import fitted
from cgboost.estimators.base import Boosting, Given
from cgboost.estimators.defaults import Settings, Trial
from cgboost.estimators.parameters import is_auto, random_key
from cgboost.estimators.training import Held, Training
from cgboost.estimators.trees import CGBoostClassifier, CGBoostRegressor
from cgboost.model.ensemble import Ensemble
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import words_at
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import Peers
from cgboost.runtime.weights import Weights

_WAITING_WORK = 4_000_000  # a tree's round trips take about as long as this many cells


class Shard(NamedTuple):
    given: Given
    lengths: dict[int, int]  # of its partitions, by their ascending positions in the table


class Order(NamedTuple):
    """What the client asks of every worker."""

    is_classifier: bool
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # of the fit that a warm start continues
    past: list[Round]
    has_callbacks: bool


class Outcome(NamedTuple):
    attributes: dict[str, Any]
    warnings: list[tuple[str, type[Warning]]]


def fit_shard(order: Order, exchange: Exchange, train: Shard, held_out: Shard) -> None:
    estimator = (_Classifier if order.is_classifier else _Regressor)(**order.parameters)
    vars(estimator).update(order.attributes)
    reporter = estimator._reporter = Reporter(exchange, order.past, order.has_callbacks)
    estimator._lengths = {shard.given.suffix: shard.lengths for shard in (train, held_out)}
    warnings: list[tuple[str, type[Warning]]] = []
    token = deferred.set(warnings)
    try:
        estimator._train(train.given, held_out.given)
    finally:
        deferred.reset(token)
    warnings = list(dict.fromkeys(exchange.sum(warnings)))
    exchanges, bytes_sent = np.diff(np.reshape(reporter.traffic, (-1, 2)), axis=0, prepend=0).T
    traffic = {"exchanges": exchanges, "bytes_sent": bytes_sent}
    reporter.report(Outcome(fitted_attributes(estimator) | {"traffic_": traffic}, warnings))


def fitted_attributes(estimator: Boosting) -> dict[str, Any]:
    return {name: value for name, value in vars(estimator).items() if name in fitted.ATTRIBUTES}


class _HashedDeck(Deck):
    """Deals each row by a hash of its number, which needs no sight of the other shards."""

    def __init__(self, numbers: Rows, n_rows: int, key: int) -> None:
        self.n_units, self.places = n_rows, (words_at(key, numbers) >> 33).astype(np.intp)


class _Training(Training):
    estimator: _OnShard

    def __init__(self, estimator: _OnShard, *arguments: Any) -> None:
        super().__init__(estimator, *arguments)
        self.bar = estimator._reporter
        self.make_booster = partial(ReportingBooster, estimator._reporter, self.data.table)
        self.defaults.tree_work += _WAITING_WORK
        self.record = Record()  # that the next stage adds to
        estimator._forget_held_out()

    def _finish(
        self, model: Ensemble[Any], record: Record, settings: Settings, trial: Trial | None
    ) -> None:
        self.record = record
        super()._finish(model, record, settings, trial)

    def _boosters(
        self, settings: Settings, models: list[tuple[Ensemble[Any], Rows | None]]
    ) -> list[Booster[Any]]:
        boosters = super()._boosters(settings, models)
        self.estimator._reporter.opening = opening(
            fitted_attributes(self.estimator), settings, boosters[0].model, self.record
        )
        return boosters


class _OnShard(Boosting, ABC):
    _reporter: Reporter
    _lengths: dict[str, dict[int, int]]  # by the suffix of the arguments' names

    @property
    def _peers(self) -> Peers:
        return self._reporter.exchange

    def _training(self, data: Dataset, held: list[Held], pool: Pool) -> Training:
        return _Training(self, data, held, pool)

    def _check_settings(self, held_out: Given) -> None:
        """The client has checked them."""

    def _read(self, given: Given, learns: bool, extends: bool = False) -> tuple[Dataset, Array]:
        lengths = self._lengths[given.suffix]
        try:
            data, is_kept = super()._read(given, learns, extends)
        except ValueError as error:
            error.args = (re.sub(r"(?<= at )row (\d+)", partial(_place, lengths), str(error)),)
            raise
        return data._replace(numbers=_row_numbers(lengths, is_kept, data, self._peers)), is_kept

    def _deck(self, data: Dataset, classes: Array | None) -> Deck:
        assert data.numbers is not None
        n_rows = self._peers.sum(data.table.n_rows)
        return _HashedDeck(data.numbers, n_rows, random_key(self.random_state))

    def _make_folds(self, given: Given, data: Dataset, is_kept: Array) -> list[Fold]:
        folds = super()._make_folds(given, data, is_kept)
        return folds[:1] if is_auto(self.validation) else folds


class _Classifier(_OnShard, CGBoostClassifier):
    pass


class _Regressor(_OnShard, CGBoostRegressor):
    def _note_held_out(self, data: Dataset, rows: Array, raw: Floats, pool: Pool) -> None:
        if len(raw) == 1:  # intervals are calibrated on a sample, which every worker gets whole
            data, raw = _sample(data, rows, raw, random_key(self.random_state), self._peers)
            rows = np.arange(data.table.n_rows)
        super()._note_held_out(data, rows, raw, pool)


def _place(lengths: dict[int, int], match: re.Match[str]) -> str:
    """A row of the shard, as users can find it."""
    row = int(match[1])
    for partition, length in lengths.items():
        if row < length:
            return f"row {row} of partition {partition}"
        row -= length
    return match[0]


def _row_numbers(lengths: dict[int, int], is_kept: Array, data: Dataset, peers: Peers) -> Rows:
    """Each kept row's position among all the table's kept rows."""
    pieces = np.split(is_kept, np.cumsum(list(lengths.values()), dtype=np.intp))
    own = {index: int(piece.sum()) for index, piece in zip(lengths, pieces, strict=False)}
    kept = dict(sorted(item for each in peers.gather(own) for item in each.items()))
    check_size(sum(kept.values()), data.table.matrix.n_columns)
    stops = dict(zip(kept, np.cumsum(list(kept.values())), strict=True))
    numbers = [np.arange(stops[i] - n, stops[i], dtype=np.uint32) for i, n in own.items()]
    return np.concatenate([np.empty(0, np.uint32), *numbers])


def _sample(
    data: Dataset, rows: Array, raw: Floats, key: int, peers: Peers
) -> tuple[Dataset, Floats]:
    """Those of all the shards' `rows` whose numbers hash lowest, in the table's order."""
    assert data.numbers is not None
    words = words_at(key, data.numbers[rows])
    lowest = peers.combine(
        np.sort(words)[: spread.MAX_ROWS], lambda a, b: np.union1d(a, b)[: spread.MAX_ROWS]
    )
    used = np.flatnonzero(words <= lowest[-1])
    own = data.take(rows[used])
    assert own.numbers is not None
    order = np.argsort(np.concatenate(peers.gather(own.numbers)))

    def whole(part: Array, axis: int) -> Array:
        return np.concatenate(peers.gather(part), axis).take(order, axis)

    weights = np.ones(len(used)) if own.weights.values is None else own.weights.values
    table = Table(whole(own.table.values, 0))
    sample = Dataset(table, whole(own.y, 1), Weights.of(whole(weights, 0)), None, None)
    return sample, whole(raw[:, used], 1)
