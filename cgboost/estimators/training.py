"""One call of `fit`, once its rows are read: trials on held-out rows, then the final model."""

from __future__ import annotations

import copy
import itertools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cgboost.boosting import memory
from cgboost.boosting.booster import Booster
from cgboost.boosting.folds import Fold
from cgboost.boosting.loop import Record, Stopping, boost
from cgboost.boosting.progress import Callback, ProgressBar
from cgboost.boosting.recipe import Recipe
from cgboost.boosting.validation import Validation
from cgboost.data.dataset import Dataset
from cgboost.data.messages import warn
from cgboost.estimators.defaults import Defaults, Settings, Trial, best_of
from cgboost.estimators.parameters import is_auto, random_key
from cgboost.model.ensemble import Ensemble
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats, Rows

if TYPE_CHECKING:
    from cgboost.estimators.base import Boosting

FINAL_STAGE = "Fit"


class Held(NamedTuple):
    """Rows to validate on."""

    data: Dataset
    X: Any  # as the user gave them, for a scorer
    rows: Rows | None = None  # where they are among the training rows, if they are


class Training:
    """Leaves its results on `estimator`, also when it is interrupted."""

    def __init__(self, estimator: Boosting, data: Dataset, held: list[Held], pool: Pool) -> None:
        self.estimator, self.data, self.pool = estimator, data, pool
        self.held = held  # X_val, if there is one
        self.losses, self.key = estimator._make_losses(), random_key(estimator.random_state)
        self.link = estimator._link_for(self.losses[0])
        self.make_learner = estimator._learner_factory(data, pool)  # presorts, once for all folds
        self.defaults = Defaults(
            estimator.get_params(deep=False), data, self.losses[0], estimator._count_outputs()
        )
        self.bar = ProgressBar(estimator.verbose)
        self.make_booster: Callable[..., Booster[Any]] = Booster

    def start(self, folds: list[Fold], given_rows: Callable[[Rows], Any]) -> None:
        """`folds` is empty unless the count is "auto" and there is no X_val."""
        trials: list[Trial] = []
        if is_auto(self.estimator.n_estimators) and (folds or self.held):
            has_scorer = self.estimator.scoring is not None
            held = [
                Held(self.data.take(rows), given_rows(rows) if has_scorer else None, rows)
                for _, rows in folds
            ]
            names = (f"Trial {number}" for number in itertools.count(1))
            trials = self.defaults.search(
                lambda each: self._try(each, folds, held or self.held, next(names)), len(folds)
            )
        self.estimator.trials_ = [trial.summary() for trial in trials]
        best = best_of(trials) if trials else None
        settings = self.defaults.final(best, folds)
        self._finish(self._empty_model(None), Record(), settings, best if folds else None)
        # The trials' errors say nothing about a final fit that a callback cut short.
        if best is not None and folds and self.estimator.n_estimators_ == settings["n_estimators"]:
            rows, first = np.unique(np.concatenate([f.held for f in folds]), return_index=True)
            # One quick trial errs more than the final model will; a mean of the best comes closer.
            leaders = sorted(trials, key=lambda trial: trial.record.best_cost)[:3]
            raw = np.mean([np.hstack(trial.record.best_scores)[:, first] for trial in leaders], 0)
            self.estimator._note_held_out(self.data, rows, raw, self.pool)

    def resume(self) -> None:
        estimator, record = self.estimator, Record()
        n_rounds = estimator.n_estimators_
        record.history = {
            name: past[:n_rounds].tolist()
            for name, past in estimator.history_.items()
            if not name.startswith("trial_")
        }
        record.steps = estimator.step_sizes_.reshape(n_rounds, -1).tolist()
        model = copy.copy(estimator._model)
        model.rounds = list(model.rounds)
        self._finish(model, record, estimator.settings_ | self.defaults.given, None)

    def _try(self, settings: Settings, folds: list[Fold], held: list[Held], name: str) -> Trial:
        learns_from: list[Rows | None] = [fold.train for fold in folds] or [None]
        boosters = self._boosters(settings, [(self._empty_model(r), r) for r in learns_from])
        validations = [self._validation(*pair) for pair in zip(boosters, held, strict=True)]
        if folds:
            self._drop_impossible_scoring(validations)
        record, stopping = Record(), self.defaults.stopping(settings)
        start_loss = sum(booster.loss for booster in boosters) / len(boosters)
        try:
            boost(boosters, validations, record, stopping, self.bar.stage(name, False))
        except KeyboardInterrupt:
            self.estimator.trials_ = []
            self._keep(boosters[0].model, record, settings, record.best_round)
            raise
        return Trial(settings, record, start_loss)

    def _finish(
        self, model: Ensemble[Any], record: Record, settings: Settings, trial: Trial | None
    ) -> None:
        [booster] = self._boosters(settings, [(model, None)])
        validations = [self._validation(booster, held) for held in self.held]
        stopping = (
            self.defaults.stopping(settings) if self.held else Stopping(settings["n_estimators"])
        )
        callbacks = own_callbacks(self.estimator)
        callbacks += self.bar.stage(
            FINAL_STAGE, not validations, None if trial is None else trial.loss
        )
        try:
            boost([booster], validations, record, stopping, callbacks)
        finally:
            n_rounds = len(record.steps) if stopping.patience is None else record.best_round
            self._keep(model, record, settings, n_rounds)
        if self.estimator.warm_start and len(model.rounds) == len(record.steps):
            memory.remember(model, self.data, booster.scores)
            for validation in validations:
                memory.remember(model, validation.data, validation.scores)
        if trial is not None:
            self.estimator.history_ |= trial.curves(settings["learning_rate"])
        for held in self.held:
            raw = validations[0].scores if stopping.patience is None else record.best_scores[0]
            self.estimator._note_held_out(held.data, np.arange(raw.shape[1]), raw, self.pool)

    def _keep(
        self, model: Ensemble[Any], record: Record, settings: Settings, n_rounds: int
    ) -> None:
        if record.steps:
            self.estimator._forget_held_out()
            keep_rounds(self.estimator, model, record, settings, n_rounds)

    def _empty_model(self, rows: Rows | None) -> Ensemble[Any]:
        return self.estimator._empty_model(self.data, rows, self.link)

    def _boosters(
        self, settings: Settings, models: list[tuple[Ensemble[Any], Rows | None]]
    ) -> list[Booster[Any]]:
        """One for each model and its rows. They take turns with one learner, and its memory."""
        init = self.estimator.init
        recipe = Recipe(
            self.losses,
            self.estimator._count_outputs(),
            self.estimator._method(),
            settings["learning_rate"],
            settings["subsample"],
            self.key,
            fits_start=isinstance(init, str) and init == "constant",
        )
        learner = self.make_learner(settings, recipe)
        return [
            self.make_booster(
                each, learner, recipe, self.data, self.pool, rows, self._recall(self.data)
            )
            for each, rows in models
        ]

    def _validation(self, booster: Booster[Any], held: Held) -> Validation:
        judged = copy.copy(self.estimator)  # what a scorer sees: this booster's model so far
        judged._model = booster.model
        return Validation(
            booster, held.data, judged._metric(held.X), held.rows, self._recall(held.data)
        )

    def _recall(self, data: Dataset) -> Floats | None:
        return memory.recall(self.estimator._model, data) if self.estimator._resumes() else None

    def _drop_impossible_scoring(self, validations: list[Validation]) -> None:
        classes = self.estimator._strata(self.data)
        if self.estimator.scoring is None or classes is None:
            return
        if all(np.isin(classes, each.data.y).all() for each in validations):
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                for validation in validations:
                    validation.measure()
        except ValueError:
            warn(
                f"scoring={self.estimator.scoring!r} needs every class in each validation fold, "
                "but one is too rare for that; the loss is used instead"
            )
            for validation in validations:
                validation.metric = None


def own_callbacks(estimator: Boosting) -> list[Callback]:
    own = estimator.callbacks
    return [own] if callable(own) else list(own or [])


def keep_rounds(
    estimator: Boosting, model: Ensemble[Any], record: Record, settings: Settings, n_rounds: int
) -> None:
    n_rounds = max(n_rounds, 1)
    model.rounds = model.rounds[:n_rounds]
    steps = np.array(record.steps[:n_rounds])
    estimator._model, estimator.n_estimators_ = model, n_rounds
    estimator.settings_ = settings | {"n_estimators": n_rounds}
    estimator.step_sizes_ = steps[:, 0] if steps.shape[1] == 1 else steps
    estimator.history_ = {name: np.array(past) for name, past in record.history.items()}
