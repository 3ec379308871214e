"""Calibrates a regressor's intervals, for rows inside the training period and after it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.boosting.loop import Stopping
from cgboost.data.table import Table
from cgboost.model import links
from cgboost.model.calibration import Calibration, Forecast
from cgboost.model.fitted import FitLog, Model
from cgboost.runtime._elementary import exp
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.budget import Budget
from cgboost.training.finishing import spread
from cgboost.training.finishing.out_of_fold import MOST_ROWS, Errors, OutOfFold
from cgboost.training.fitting.fold import Fold
from cgboost.training.fitting.stage import run_stage, trainers
from cgboost.training.problem import Problem
from cgboost.training.search.trials import Trial
from cgboost.training.validation import splitting
from cgboost.training.validation.folds import Holdout
from cgboost.training.validation.splitting import Split

_SPREAD_ROUNDS = 120  # A spread takes about as long as this many rounds on as many rows.
_FOLDS_THE_OTHER_WAY = 2
_SERIES_DRIFT = 0.5  # Each series also wanders in its own way, which no period's mean shows.
_PERIODS = 8  # that validate a spread for later rows


class Intervals:
    """`leader` is the trial of the heaviest member, if there was a search."""

    def __init__(
        self, problem: Problem, split: Split, budget: Budget, leader: Trial | None
    ) -> None:
        self.problem, self.split, self.budget, self.leader = problem, split, budget, leader

    def added_to(self, model: Model[Any], errors: Errors, shift: Floats) -> Model[Any]:
        problem, split, time, forecast = self.problem, self.split, self.split.time, None
        if time is not None and time in model.features.plain.inputs and split.folds:
            # A row inside the training period needs shuffled errors, and a later row forward ones.
            holdouts = self._the_other_way(time)
            other = self._leaders_errors(holdouts)
            n_forward = len(split.folds if split.is_forward or other is None else holdouts)
            other = errors if other is None else other.shifted(shift)
            errors, ahead = (other, errors) if split.is_forward else (errors, other)
            forecast = _forecast(problem, ahead, time, n_forward, self._may_grow_trees())
        inside = calibration(problem, errors, self._may_grow_trees())
        return replace(model, calibration=inside, forecast=forecast)

    def _may_grow_trees(self) -> bool:
        return self._has_time_for(_SPREAD_ROUNDS * min(1, 2 * MOST_ROWS / self.problem.size.n_rows))

    def _has_time_for(self, n_rounds: float) -> bool:
        each = 0.0 if self.leader is None else self.leader.expense.round_seconds
        return self.budget.allows_finishing(n_rounds * each)

    def _the_other_way(self, time: int) -> list[Holdout]:
        """Shuffled folds after a forward search, or the reverse."""
        host, data = self.problem.host, self.problem.data
        if self.split.is_forward:
            return splitting.shuffled(host, data, None, 1, self.problem.key)[:_FOLDS_THE_OTHER_WAY]
        return splitting.forward(host, data, None, self.problem.columns.finite(time), "auto")

    def _leaders_errors(self, holdouts: list[Holdout]) -> Errors | None:
        """The member gets the rounds that it chose, even where fewer would do better here."""
        problem, leader = self.problem, self.leader
        if not (holdouts and leader and self._has_time_for(3 * (leader.n_rounds + _SPREAD_ROUNDS))):
            return None
        whole = Fold(problem)
        made = trainers(
            [leader.member], [whole.part(each, is_validated=False) for each in holdouts]
        )
        run_stage(problem, made, Stopping(leader.n_rounds), None, None, FitLog())
        pairs = zip(made, holdouts, strict=True)
        scores = [trainer.booster.scores[:, holdout.held] for trainer, holdout in pairs]
        return OutOfFold.of_folds(problem, holdouts, scores, None).sample


def calibration(
    problem: Problem, errors: Errors, may_grow_trees: bool = True, has_periods: bool = False
) -> Calibration:
    n_levels, link = problem.model.features.plain.n_levels, problem.model.link
    lowest = min(each.y.min(initial=0) for each in (problem.data, errors.held))
    least_size = problem.panel.least_size(problem.data.y[0]) if problem.panel else 0.0
    found = spread.calibrate(
        *errors, link, n_levels, problem.key, problem.pool, may_grow_trees, has_periods, least_size
    )
    return found._replace(is_nonnegative=problem.host.peers.all(bool(lowest >= 0)))


def _forecast(
    problem: Problem, errors: Errors, time: int, n_folds: int, may_grow_trees: bool
) -> Forecast:
    """From the errors of forward validation.

    The size of the error comes in spells. So the spread may not split on the time, and is itself
    validated on whole periods.
    """
    held, feature = errors.held, problem.model.features.plain.inputs.tolist().index(time)
    times = held.table.finite(feature)
    periods = np.argsort(np.argsort(times, kind="stable")) * _PERIODS // len(times)
    held = held._replace(groups=periods)
    if isinstance(held.table.values, np.ndarray):
        values = held.table.values.copy()
        values[:, feature] = 0
        held = held._replace(table=Table(values))
    own_last = np.nanmax(problem.columns.finite(time), initial=-np.inf)
    last = float(problem.host.peers.max(own_last))
    ahead = calibration(problem, Errors(held, errors.raw), may_grow_trees, has_periods=True)
    # The folds hold out one stretch after another, and a row is halfway through its own on average.
    horizon = (last - float(np.nanmin(times, initial=last))) / (2 * n_folds)
    predicted = links.response(errors.raw[0], problem.model.link, exp)
    drift = _share_between(held.y[0] - predicted, periods)
    drift = max(drift, _SERIES_DRIFT) if problem.panel else drift
    return Forecast(time, last, ahead, horizon if horizon > 0 else np.inf, drift)


def _share_between(errors: Floats, periods: Array) -> float:
    """Of the squared errors, the share that their periods' means account for."""
    errors = errors / (np.abs(errors).max() or 1.0)
    between = np.square(np.bincount(periods, errors)) / np.maximum(np.bincount(periods), 1)
    return min(float(between.sum() / (np.square(errors).sum() or 1.0)), 1.0)
