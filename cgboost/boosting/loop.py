"""Runs rounds until the count, the patience or a callback says to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgboost.boosting.ahead import AnyBooster
from cgboost.boosting.blend import Blend
from cgboost.boosting.progress import Callback, Progress
from cgboost.boosting.validation import Validation, cost_of, pooled
from cgboost.runtime.arrays import Floats


class Stopping(NamedTuple):
    max_rounds: int
    patience: int | None = None
    # Both are shares: of the rounds so far, added to the patience; and of the improvement so
    # far, below which a further one does not renew the patience.
    extra_patience: float = 0.0
    tolerance: float = 0.0


class Record:
    """The figures of each round that was run, and which of them is the best so far."""

    def __init__(self) -> None:
        self.history: dict[str, list[float]] = {}
        self.steps: list[list[float]] = []
        self.best_round, self.best_cost = 0, math.inf
        self.best_scores: list[Floats] = []  # of each validation's rows, at the best round

    def add(self, figures: dict[str, float], steps: list[float]) -> None:
        # After a warm start, a figure may be measured in only some of the rounds.
        for name, figure in (dict.fromkeys(self.history, math.nan) | figures).items():
            if name not in self.history:
                self.history[name] = [math.nan] * len(self.steps)
            self.history[name].append(figure)
        self.steps.append(steps)

    def keep_best(self, figures: dict[str, float], validations: Sequence[Validation]) -> None:
        if (cost := cost_of(figures)) < self.best_cost:
            self.best_round, self.best_cost = len(self.steps), cost
            self.best_scores = [validation.scores.copy() for validation in validations]


class Patience:
    def __init__(self, stopping: Stopping) -> None:
        self.stopping = stopping
        self.first_cost = self.cost = math.inf
        self.round = 0

    def has_run_out(self, record: Record) -> bool:
        if self.stopping.patience is None:
            return False
        if self.first_cost == math.inf:
            self.first_cost = self.cost = record.best_cost
            self.round = record.best_round
        if self.cost - record.best_cost > self.stopping.tolerance * (self.first_cost - self.cost):
            self.cost, self.round = record.best_cost, record.best_round
        allowed = self.stopping.patience + self.stopping.extra_patience * self.round
        return len(record.steps) - self.round >= allowed


def boost(
    boosters: Sequence[AnyBooster | Blend],
    validations: Sequence[Validation],
    record: Record,
    stopping: Stopping,
    callbacks: Sequence[Callback] = (),
) -> bool:
    """Advance the boosters together, one for each fold, recording the means of their figures.

    Returns whether a callback stopped them. If this is interrupted, the models and the record
    hold the rounds that were finished.
    """
    started, patience = time.perf_counter(), Patience(stopping)
    if validations and record.steps:
        record.keep_best(_pooled(validations), validations)
    while len(record.steps) < stopping.max_rounds:
        steps = [booster.advance() for booster in boosters]
        figures = {"train_loss": sum(booster.loss for booster in boosters) / len(boosters)}
        for validation in validations:
            validation.catch_up()
        figures |= _pooled(validations)
        record.add(figures, steps[0])
        if validations:
            record.keep_best(figures, validations)
        seconds = time.perf_counter() - started
        measured = (
            figures["train_loss"],
            figures.get("validation_loss"),
            figures.get("validation_score"),
        )
        progress = Progress(len(record.steps), stopping.max_rounds, seconds, *measured)
        if asks_to_stop(callbacks, progress):
            return True
        if patience.has_run_out(record):
            break
    return False


def asks_to_stop(callbacks: Sequence[Callback], progress: Progress) -> bool:
    answers = [callback(progress) for callback in callbacks]
    # Only True stops: a callback that logs may return a count of characters by accident.
    return any(answer is True or answer is np.True_ for answer in answers)


def _pooled(validations: Sequence[Validation]) -> dict[str, float]:
    return pooled([each.evaluator for each in validations], [each.scores for each in validations])
