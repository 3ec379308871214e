"""The last step of a fit: shift the model, say how good it is, and calibrate its intervals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from cgboost.losses.objective import Targets
from cgboost.losses.survival import SURVIVAL_LOSSES
from cgboost.model.fitted import Fitted, Model
from cgboost.model.survival import Baseline, LogLogistic, SurvivalTask
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.training import clock, held_out, spread
from cgboost.training.held_out import Errors
from cgboost.training.plan import is_auto
from cgboost.training.tuning.trials import Trial, Trials
from cgboost.training.validation import splitting
from cgboost.training.validation.folds import Fold
from cgboost.training.validation.splitting import Split
from cgboost.training.workspace import Workspace

_SPREAD_ROUNDS = 120  # a spread takes about as long as this many rounds on as many rows
_FOLDS_THE_OTHER_WAY = 2
_EVENTS_FOR_A_SCALE = 30


def given_shift(wanted: Any, n_outputs: int) -> Floats | None:
    """The parameter as a constant for each raw score, or None for "auto"."""
    if is_auto(wanted):
        return None
    if np.size(wanted) not in (1, n_outputs):
        raise ValueError(
            f"shift has {np.size(wanted)} entries, but a row has {n_outputs} raw scores"
        )
    return np.zeros(n_outputs) + np.asarray(wanted, np.float64)


def shifted(fitted: Fitted, shift: Floats) -> Fitted:
    """With this shift in place of any that it had."""
    model, log = fitted
    ensemble = model.ensemble
    if (change := shift - np.asarray(log.settings.get("shift", 0.0))).any():
        ensemble = ensemble.first(len(ensemble.rounds))
        ensemble.start = ensemble.start + change
    settings = log.settings | {"shift": shift.tolist() if shift.any() else 0.0}
    return Fitted(replace(model, ensemble=ensemble), replace(log, settings=settings))


def with_baseline(work: Workspace, model: Model[Any]) -> Model[Any]:
    """A survival model gets the curve that suits the workspace's rows."""
    if not isinstance(model.task, SurvivalTask):
        return model
    risks = model.scores(work.columns, work.data.offset, work.pool)
    return replace(model, baseline=_baseline(model, Errors(work.data, risks), work.pool))


def with_curves(work: Workspace, fitted: Fitted, errors: Errors | None) -> Fitted:
    """The training rows fit too closely to give a scale, so held-out ones do if there are any."""
    model, log = with_baseline(work, fitted.model), fitted.log
    if not isinstance(baseline := model.baseline, LogLogistic):
        return Fitted(model, log)
    if not is_auto(given := work.plan["aft_scale"]):
        baseline = baseline._replace(scale=float(given))
    elif errors is not None and (~np.signbit(errors.held.y)).sum() >= _EVENTS_FOR_A_SCALE:
        baseline = baseline._replace(
            scale=cast(LogLogistic, _baseline(model, errors, work.pool)).scale
        )
    settings = log.settings | {"aft_scale": baseline.scale}
    return Fitted(replace(model, baseline=baseline), replace(log, settings=settings))


def _baseline(model: Model[Any], errors: Errors, pool: Pool) -> Baseline:
    targets = Targets(errors.held.y[0], errors.held.weights)
    return SURVIVAL_LOSSES[model.task.loss]()._bind(targets, pool).baseline(errors.raw)


class Conclusion:
    """`leader` is the trial of the heaviest forest, if there was a search."""

    def __init__(self, work: Workspace, split: Split, leader: Trial | None) -> None:
        self.work, self.split, self.leader = work, split, leader
        self.n_rows = work.host.peers.sum(work.data.table.n_rows)

    def measured(self, fitted: Fitted, errors: Errors, shift: Floats) -> Fitted:
        """`errors` are from before the model got `shift`."""
        (model, log), errors = fitted, errors.shifted(shift)
        log = replace(log, metrics=held_out.figures(self.work, errors, self.split.method))
        if held_out.has_intervals(model):
            model = self._with_intervals(model, errors, shift)
        return Fitted(model, log)

    def _with_intervals(self, model: Model[Any], errors: Errors, shift: Floats) -> Model[Any]:
        work, time = self.work, self.split.time
        if time is None or time not in model.features.plain.inputs or not self.split.folds:
            return replace(
                model, calibration=held_out.calibration(work, errors, self._may_grow_trees())
            )
        # A row inside the training period needs shuffled errors, and a later row forward ones.
        folds = self._folds_the_other_way(time)
        other = self._leaders_errors(folds)
        n_forward = len(self.split.folds if self.split.is_forward or other is None else folds)
        other = errors if other is None else other.shifted(shift)
        inside, ahead = (other, errors) if self.split.is_forward else (errors, other)
        forecast = held_out.forecast(work, ahead, time, n_forward, self._may_grow_trees())
        calibration = held_out.calibration(work, inside, self._may_grow_trees())
        return replace(model, calibration=calibration, forecast=forecast)

    def _may_grow_trees(self) -> bool:
        return self._has_time_for(_SPREAD_ROUNDS * min(1, 2 * spread.MAX_ROWS / self.n_rows))

    def _has_time_for(self, n_rounds: float) -> bool:
        if (end := clock.deadline(self.work.host, clock.LAST_WORK)) is None:
            return True
        each = 0.0 if self.leader is None else self.leader.pace.round
        return self.work.host.seconds() + n_rounds * each < end

    def _folds_the_other_way(self, time: int) -> list[Fold]:
        """Shuffled folds after a forward search, or the reverse."""
        work = self.work
        if self.split.is_forward:
            folds = splitting.shuffled(work.host, work.data, None, 1, work.key)
            return folds[:_FOLDS_THE_OTHER_WAY]
        return splitting.forward(work.host, work.data, None, work.columns.finite(time), "auto")

    def _leaders_errors(self, folds: list[Fold]) -> Errors | None:
        work, leader = self.work, self.leader
        if not (folds and leader and self._has_time_for(3 * (leader.n_rounds + _SPREAD_ROUNDS))):
            return None
        unscored = replace(work, plan=replace(work.plan, scorer=None))
        runner = Trials(unscored, folds, [], lambda _: None)
        # The forest gets the rounds that the final model has, even where fewer would do better.
        scores = runner.scores_after(leader.candidate, leader.n_rounds)
        return held_out.on_folds(work, folds, scores)
