"""The baseline of a survival model, which turns its raw scores into curves."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from cgboost.losses.objective import Targets
from cgboost.losses.survival import SURVIVAL_LOSSES
from cgboost.model.fitted import Fitted, Model
from cgboost.model.survival import Baseline, LogLogistic
from cgboost.runtime._pool import Pool
from cgboost.training.fitting.out_of_fold import Errors
from cgboost.training.plan import is_auto
from cgboost.training.problem import Problem

_EVENTS_FOR_A_SCALE = 30


def with_baseline(problem: Problem, model: Model[Any]) -> Model[Any]:
    """A survival model gets the curve that suits the problem's rows."""
    risks = model.scores(problem.columns, problem.data.offset, problem.pool)
    return replace(model, baseline=_baseline(model, Errors(problem.data, risks), problem.pool))


def with_curves(problem: Problem, fitted: Fitted, errors: Errors | None) -> Fitted:
    """The training rows fit too closely to give a scale, so held-out ones do if there are any."""
    model, log = with_baseline(problem, fitted.model), fitted.log
    if not isinstance(baseline := model.baseline, LogLogistic):
        return Fitted(model, log)
    if not is_auto(given := problem.plan["aft_scale"]):
        baseline = baseline._replace(scale=float(given))
    elif errors is not None and (~np.signbit(errors.held.y)).sum() >= _EVENTS_FOR_A_SCALE:
        held = cast(LogLogistic, _baseline(model, errors, problem.pool))
        baseline = baseline._replace(scale=held.scale)
    settings = log.settings | {"aft_scale": baseline.scale}
    return Fitted(replace(model, baseline=baseline), replace(log, settings=settings))


def _baseline(model: Model[Any], errors: Errors, pool: Pool) -> Baseline:
    targets = Targets(errors.held.y[0], errors.held.weights)
    return SURVIVAL_LOSSES[model.task.loss]()._bind(targets, pool).baseline(errors.raw)
