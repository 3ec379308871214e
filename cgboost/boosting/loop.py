"""Runs rounds until the count, the patience or a callback says to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.validation import Validation


class Progress(NamedTuple):
    """What a callback is told after each round. It stops the fit by returning True."""

    round: int  # how many are finished
    max_rounds: int
    seconds: float
    train_loss: float
    validation_loss: float | None = None
    validation_score: float | None = None


Callback: TypeAlias = Callable[[Progress], object]


class Record:
    """The figures of each round that was run, and which of them is the best so far."""

    def __init__(self) -> None:
        self.history: dict[str, list[float]] = {}
        self.steps: list[list[float]] = []
        self.best_round, self.best_cost = 0, math.inf

    def add(self, figures: dict[str, float], steps: list[float]) -> None:
        # After a warm start, a figure may be measured in only some of the rounds.
        for name, figure in (dict.fromkeys(self.history, math.nan) | figures).items():
            self.history.setdefault(name, [math.nan] * len(self.steps)).append(figure)
        self.steps.append(steps)
        self.judge(figures)

    def judge(self, figures: dict[str, float]) -> None:
        if "validation_score" in figures:
            cost = -figures["validation_score"]
        else:
            cost = figures.get("validation_loss", -len(self.steps))
        if cost < self.best_cost:
            self.best_round, self.best_cost = len(self.steps), cost


def boost(
    booster: Booster[Any],
    validation: Validation | None,
    record: Record,
    max_rounds: int,
    patience: int | None,
    callbacks: Sequence[Callback],
) -> None:
    """If this is interrupted, the model and the record hold the rounds that were finished."""
    started = time.perf_counter()
    if validation is not None and record.steps:
        record.judge(validation.measure())
    while len(record.steps) < max_rounds:
        steps = booster.advance()
        figures = {"train_loss": booster.loss}
        if validation is not None:
            validation.catch_up()
            figures |= validation.measure()
        record.add(figures, steps)
        progress = Progress(len(record.steps), max_rounds, time.perf_counter() - started, **figures)
        answers = [callback(progress) for callback in callbacks]
        # Only True stops: a callback that logs may return a count of characters by accident.
        if any(answer is True or answer is np.True_ for answer in answers):
            break
        if patience is not None and progress.round - record.best_round >= patience:
            break
