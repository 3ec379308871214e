"""The constants that are added to a fitted model's raw scores."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.losses.objective import Scored, Targets
from cgboost.model.fitted import Fitted, Model
from cgboost.runtime.arrays import Floats
from cgboost.training.fitting.out_of_fold import Errors
from cgboost.training.plan import Plan, is_auto
from cgboost.training.problem import Problem


def given_shift(plan: Plan, n_outputs: int) -> Floats | None:
    """A constant for each period and raw score, or None for "auto"."""
    if is_auto(wanted := plan["shift"]):
        return None
    if np.size(wanted) not in (1, n_outputs, n_outputs * (1 + plan.has_periods)):
        raise ValueError(
            f"shift has {np.size(wanted)} entries, but a row has {n_outputs} raw scores"
        )
    return by_period(wanted, n_outputs)


def by_period(shift: Any, n_outputs: int) -> Floats:
    return np.resize(np.asarray(shift, np.float64), (2, n_outputs))


def shifted(fitted: Fitted, shift: Floats) -> Fitted:
    """With this shift in place of any that it had. Later rows get theirs if they have a step."""
    (model, log), ensemble = fitted, fitted.model.ensemble
    if not ensemble.later or np.array_equal(*shift):
        shift = shift[:1]
    if (change := shift - by_period(log.settings.get("shift", 0.0), shift.shape[1])).any():
        ensemble = ensemble.first(len(ensemble.rounds))
        ensemble.start = ensemble.start + change[0]
        steps = zip(ensemble.lines, (change[1] - change[0]).tolist(), strict=False)
        if ensemble.later:
            lifted = [line._replace(slope=line.slope + lift) for line, lift in steps]
            ensemble.lines = lifted + ensemble.lines[len(lifted) :]
    settings = log.settings | {"shift": shift.ravel().tolist() if shift.any() else 0.0}
    return Fitted(replace(model, ensemble=ensemble), replace(log, settings=settings))


def shift_for(problem: Problem, model: Model[Any], errors: Errors | None) -> Floats:
    """The constants that mend what early stopping and the loss leave biased."""
    data, pool, shift = problem.data, problem.pool, np.zeros(model.ensemble.n_outputs)
    scores = functools.cache(lambda: model.scores(problem.columns, data.offset, pool))

    def training(index: int) -> Scored:
        return Targets(data.y[index], data.weights), scores()[index]

    for index, (head, loss) in enumerate(zip(model.task.heads, problem.losses, strict=True)):
        held = None
        if errors is not None:
            held = Targets(errors.held.y[head.target], errors.held.weights), errors.raw[index]
        shift[index] = loss._shift(held, functools.partial(training, index), pool)
    return shift
