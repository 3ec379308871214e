"""Calibrates a regressor's intervals, for rows inside the training period and after it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.data.table import Table
from cgboost.model import links
from cgboost.model.calibration import Calibration, Forecast
from cgboost.model.fitted import Model
from cgboost.runtime._elementary import exp
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.budget import Budget
from cgboost.training.finishing import spread
from cgboost.training.fitting.out_of_fold import MOST_ROWS, Errors
from cgboost.training.problem import Problem
from cgboost.training.validation.splitting import Split

_SPREAD_ROUNDS = 120  # A spread takes about as long as this many rounds on as many rows.
_SERIES_DRIFT = 0.5  # Each series also wanders in its own way, which no period's mean shows.
_FEW_TIMES = 8
_PERIODS = 8  # that validate a spread for later rows


def with_intervals(
    problem: Problem,
    model: Model[Any],
    uses: list[tuple[Split, Errors]],
    budget: Budget,
    round_seconds: float,
) -> Model[Any]:
    """A row inside the training period needs shuffled errors, and a later row forward ones."""
    seconds = _SPREAD_ROUNDS * min(1, 2 * MOST_ROWS / problem.size.n_rows) * round_seconds
    uses, forecast = sorted(uses, key=lambda use: use[0].is_forward), None
    split, errors = uses[-1]
    if (time := split.time) is not None and time in model.features.plain.inputs and split.folds:
        problem = replace(problem, panel=split.panel)
        forecast = _forecast(
            problem, errors, time, len(split.folds), budget.allows_finishing(seconds)
        )
    inside = calibration(problem, uses[0][1], budget.allows_finishing(seconds))
    return replace(model, calibration=inside, forecast=forecast)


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
    last = problem.last_time(time)
    ahead = calibration(problem, Errors(held, errors.raw), may_grow_trees, has_periods=True)
    # Rows of one time err together, so a few times say little of the next, however many rows.
    ahead = ahead._replace(errors=ahead.errors * math.sqrt(1 + _FEW_TIMES / len(np.unique(times))))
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
