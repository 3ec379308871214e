"""What is timed: a table, a loss and a size of tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import tables

MIN_ROWS = 200
FILE_LOSSES = {"regression": "squared_error", "classes": "log_loss", "counts": "poisson"}


@dataclass(frozen=True)
class Workload:
    make_table: Callable[[int], tables.Table]
    loss: str
    n_rows: int = 100_000
    max_depth: int | None = 6
    max_leaves: int | None = None  # if set, the best leaf is split first
    rounds: int = 100
    untimed_rounds: int = 0

    @property
    def classifies(self) -> bool:
        return self.loss in ("log_loss", "labels")

    @property
    def is_censored(self) -> bool:
        return self.loss in ("cox", "aft")

    @property
    def ranks(self) -> bool:
        return self.loss == "lambdarank"

    def table(self, scale: float = 1.0) -> tables.Table:
        return self.make_table(max(MIN_ROWS, round(self.n_rows * scale)))


def from_file(path: str, task: str) -> Workload:
    """A workload on a Parquet table whose target is in a column called `target`."""
    frame = pd.read_parquet(path)
    target = frame.pop("target")
    y = pd.factorize(target, sort=True)[0] if task == "classes" else target.to_numpy(float)
    X = tables.as_codes(frame)

    def spaced_rows(n_rows: int) -> tables.Table:
        rows = np.arange(n_rows) * len(y) // n_rows  # the file may be sorted by its target
        return X[rows], y[rows]

    return Workload(spaced_rows, FILE_LOSSES[task], len(y))


SUITES = {
    "main": {
        "flights": Workload(tables.flights, "squared_error", 327_346),
        "cls-10k": Workload(tables.classes, "log_loss", 10_000),
        "cls-100k": Workload(tables.classes, "log_loss"),
        "deep-100k": Workload(tables.classes, "log_loss", max_depth=10),
        "wide-20k": Workload(partial(tables.classes, n_columns=500), "log_loss", 20_000),
        "reg-1m": Workload(tables.friedman, "squared_error", 1_000_000),
        "cls-1m": Workload(tables.classes, "log_loss", 1_000_000),
    },
    "losses": {
        "squared-error": Workload(tables.friedman, "squared_error"),
        "absolute-error": Workload(tables.friedman, "absolute_error"),
        "huber": Workload(tables.friedman, "huber"),
        "quantile": Workload(tables.friedman, "quantile"),
        "poisson": Workload(tables.counts, "poisson"),
        "gamma": Workload(tables.amounts, "gamma"),
        "tweedie": Workload(tables.claims, "tweedie"),
        "log-loss": Workload(tables.classes, "log_loss"),
        "shares": Workload(tables.shares, "shares"),
        "5-labels": Workload(tables.labels, "labels"),
        "cox": Workload(tables.lifetimes, "cox"),
        "aft": Workload(tables.lifetimes, "aft"),
        "lambdarank": Workload(tables.grades, "lambdarank"),
        "26-classes": Workload(partial(tables.classes, n_classes=26), "log_loss", 20_000),
    },
    "hard": {
        "noise": Workload(tables.noise, "log_loss"),
        "rare-class": Workload(tables.rare_class, "log_loss"),
        "heavy-tails": Workload(tables.heavy_tails, "squared_error"),
        "correlated": Workload(tables.correlated, "squared_error"),
        "duplicated": Workload(tables.duplicated, "squared_error"),
        "mostly-zero": Workload(tables.mostly_zero, "log_loss"),
        "sorted-rows": Workload(tables.sorted_rows, "squared_error"),
        "stumps": Workload(tables.classes, "log_loss", max_depth=1),
        "1000-leaves": Workload(tables.classes, "log_loss", max_depth=None, max_leaves=1000),
        "late-rounds": Workload(tables.classes, "log_loss", untimed_rounds=900),
        "200-rows": Workload(tables.classes, "log_loss", 200),
    },
    "input": {
        "flights-frame": Workload(tables.flights_frame, "squared_error", 327_346),
        "one-hot": Workload(tables.one_hot, "squared_error"),
        "narrow-1m": Workload(tables.four_columns, "log_loss", 1_000_000),
        "sparse": Workload(tables.sparse, "log_loss", 200_000),
    },
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
