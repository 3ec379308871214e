"""The ordinary fit, run by every worker in step on its own rows."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.progress import Callback
from cgboost.dask.exchange import Exchange
from cgboost.dask.journal import Reporter, ReportingBooster, Round
from cgboost.data.dataset import Dataset
from cgboost.data.messages import deferred, row_namer
from cgboost.data.sources.arrays import check_size
from cgboost.data.table import Table
from cgboost.model.fitted import Fitted
from cgboost.runtime._random import words_at
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.weights import Weights
from cgboost.training.host import Host
from cgboost.training.plan import Given, Plan
from cgboost.training.progress import Stage
from cgboost.training.run import Training
from cgboost.training.validation.folds import Shuffle


class Shard(NamedTuple):
    given: Given
    lengths: dict[int, int]  # of its partitions, by their ascending positions in the table


class Request(NamedTuple):
    """What the client asks of every worker."""

    plan: Plan
    resumed: Fitted | None  # the fit that a warm start continues
    past: list[Round]  # the rounds that this fit had finished before it was restarted
    listens: tuple[bool, bool]  # whether the client has callbacks for the final fit, and for trials
    seconds: float = 0.0  # that the fit has taken so far


class Outcome(NamedTuple):
    fitted: Fitted | None
    traffic: dict[str, Array]
    warnings: list[tuple[str, type[Warning]]]


def fit_shard(request: Request, exchange: Exchange, train: Shard, held_out: Shard) -> None:
    reporter = Reporter(exchange, request.past, request.listens)
    training = Training(
        request.plan, ShardHost(request, reporter, train, held_out), request.resumed
    )
    warnings: list[tuple[str, type[Warning]]] = []
    token = deferred.set(warnings)
    try:
        training.run(train.given, held_out.given)
    finally:
        deferred.reset(token)
    warnings = list(dict.fromkeys(exchange.sum(warnings)))
    exchanges, bytes_sent = np.diff(np.reshape(reporter.traffic, (-1, 2)), axis=0, prepend=0).T
    traffic = {"exchanges": exchanges, "bytes_sent": bytes_sent}
    reporter.report(Outcome(training.fitted, traffic, warnings))


class _HashedShuffle(Shuffle):
    """Deals each row by a hash of its number, which needs no sight of the other shards."""

    def __init__(self, data: Dataset, n_rows: int, key: int) -> None:
        assert data.numbers is not None
        self.n_units, self.places = n_rows, (words_at(key, data.numbers) >> 33).astype(np.intp)
        if (
            data.groups is not None
        ):  # runs of rows, or hashes of copies, which all shards number alike
            self.places = data.groups
            self.n_units = min(n_rows, int(data.weights.peers.max(data.groups.max(initial=0))) + 1)


class ShardHost(Host):
    is_cluster = True
    most_automatic_folds = 1
    waiting_work = 4_000_000  # a tree's round trips take about as long as this many cells

    def __init__(self, request: Request, reporter: Reporter, *shards: Shard) -> None:
        super().__init__(request.plan, time.perf_counter() - request.seconds)
        self.reporter, self.peers = reporter, reporter.exchange
        self.lengths = {shard.given.suffix: shard.lengths for shard in shards}

    def seconds(self) -> float:
        return self.reporter.reading(super().seconds())

    @contextmanager
    def naming_rows(self, given: Given) -> Iterator[None]:
        token = row_namer.set(partial(_place, self.lengths[given.suffix]))
        try:
            yield
        finally:
            row_namer.reset(token)

    def row_numbers(self, given: Given, is_kept: Array, n_columns: int) -> Rows:
        lengths = self.lengths[given.suffix]
        pieces = np.split(is_kept, np.cumsum(list(lengths.values()), dtype=np.intp))
        own = {index: int(piece.sum()) for index, piece in zip(lengths, pieces, strict=False)}
        kept = dict(sorted(item for each in self.peers.gather(own) for item in each.items()))
        check_size(sum(kept.values()), n_columns)
        stops = dict(zip(kept, np.cumsum(list(kept.values())), strict=True))
        numbers = [np.arange(stops[i] - n, stops[i], dtype=np.uint32) for i, n in own.items()]
        return np.concatenate([np.empty(0, np.uint32), *numbers])

    def shuffle(self, data: Dataset, classes: Array | None, key: int) -> Shuffle:
        return _HashedShuffle(data, self.peers.sum(data.table.n_rows), key)

    def booster(self, *arguments: Any) -> Booster[Any]:
        return ReportingBooster(self.reporter, *arguments)

    def callbacks(self, stage: Stage) -> list[Callback]:
        return [self.reporter.callback(stage, self.best_trial)]

    def sample(
        self, data: Dataset, rows: Array, beside: Floats, most: int, key: int
    ) -> tuple[Dataset, Floats]:
        """Every worker gets those of all the shards' rows whose numbers hash lowest, in order."""
        peers = self.peers
        assert data.numbers is not None
        words = words_at(key, data.numbers[rows])
        lowest = peers.combine(np.sort(words)[:most], lambda a, b: np.union1d(a, b)[:most])
        used = np.flatnonzero(words <= lowest.max(initial=0))
        own = data.take(rows[used])
        assert own.numbers is not None
        order = np.argsort(np.concatenate(peers.gather(own.numbers)))

        def whole(part: Array, axis: int) -> Array:
            return np.concatenate(peers.gather(part), axis).take(order, axis)

        weights = np.ones(len(used)) if own.weights.values is None else own.weights.values
        table = Table(whole(own.table.values, 0))
        offset = None if own.offset is None else whole(own.offset, 1)
        groups = None if own.groups is None else whole(own.groups, 0)
        sample = Dataset(table, whole(own.y, 1), Weights.of(whole(weights, 0)), offset, groups)
        return sample, whole(beside[:, used], 1)


def _place(lengths: dict[int, int], row: int) -> str:
    """A row of the shard, as users can find it."""
    for partition, length in lengths.items():
        if row < length:
            return f"row {row} of partition {partition}"
        row -= length
    return f"row {row}"
