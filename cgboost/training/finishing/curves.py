"""The baseline of a survival model, which turns its raw scores into curves."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from cgboost.losses.objective import Targets
from cgboost.losses.survival import SURVIVAL_LOSSES
from cgboost.model.fitted import Fitted, Model
from cgboost.model.survival import Baseline, LogLogistic
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._pool import Pool
from cgboost.training.fitting.out_of_fold import Errors
from cgboost.training.metrics import kaplan_meier
from cgboost.training.plan import is_auto
from cgboost.training.problem import Problem

_EVENTS_FOR_A_SCALE = 30
_N_KNOTS, _N_HALVINGS, _MOST_ROWS = 20, 20, 10_000


def with_baseline(problem: Problem, model: Model[Any]) -> Model[Any]:
    """A survival model gets the curve that suits the problem's rows."""
    risks = model.scores(problem.columns, problem.data.offset, problem.pool)
    return replace(model, baseline=_baseline(model, Errors(problem.data, risks), problem.pool))


def with_curves(problem: Problem, fitted: Fitted, errors: Errors | None) -> Fitted:
    """The training rows fit too closely to give a scale, so held-out ones do if there are any."""
    model = with_baseline(problem, fitted.model)
    if not isinstance(baseline := model.baseline, LogLogistic):
        return Fitted(model, fitted.log)
    if not is_auto(given := problem.plan["aft_scale"]):
        baseline = baseline._replace(scale=float(given))
    elif errors is not None and (~np.signbit(errors.held.y)).sum() >= _EVENTS_FOR_A_SCALE:
        held = cast(LogLogistic, _baseline(model, errors, problem.pool))
        baseline = baseline._replace(scale=held.scale)
    if (fitted.log.settings["blend"] or [{}])[0].get("warped"):
        baseline = _warped(baseline, problem, model)
    settings = fitted.log.settings | {"aft_scale": baseline.scale}
    return Fitted(replace(model, baseline=baseline), replace(fitted.log, settings=settings))


def _warped(baseline: LogLogistic, problem: Problem, model: Model[Any]) -> LogLogistic:
    """Few tables are log-logistic, so time is stretched until the mean curve is the data's."""
    risks, rows = (
        model.scores(problem.columns, problem.data.offset, problem.pool),
        np.arange(problem.columns.n_rows),
    )
    data, [risks] = problem.host.sample(problem.data, rows, risks, _MOST_ROWS, problem.key)
    times, is_event = np.abs(data.y[0]), ~np.signbit(data.y[0])
    if not len(events := np.sort(times[is_event])):
        return baseline
    marks = np.unique(events[np.arange(1, _N_KNOTS + 1) * (len(events) - 2) // _N_KNOTS])
    shares = kaplan_meier(times, is_event, data.weights, marks).clip(1e-4, 1 - 1e-4)
    weights = np.ones(len(times)) if data.weights.values is None else data.weights.values
    low, step = (
        np.full(len(marks), -risks.max() - 10 * baseline.scale),
        np.ptp(risks) + 20 * baseline.scale,
    )
    for _ in range(_N_HALVINGS):
        step /= 2
        curves = 1 / (1 + exp((risks + (low + step)[:, None]) / baseline.scale))
        low = low + step * ((curves * weights).sum(axis=1) / weights.sum() > shares)
    is_rising = (np.diff(low, prepend=-np.inf) > 0) & (np.diff(log(marks), prepend=-np.inf) > 0)
    return baseline._replace(
        knots=tuple(log(marks[is_rising]).tolist()), warped=tuple(low[is_rising].tolist())
    )


def _baseline(model: Model[Any], errors: Errors, pool: Pool) -> Baseline:
    targets = Targets(errors.held.y[0], errors.held.weights)
    return SURVIVAL_LOSSES[model.task.loss]()._bind(targets, pool).baseline(errors.raw)
