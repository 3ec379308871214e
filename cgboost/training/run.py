"""One call of `fit`: read the rows, run trials on held-out ones, then fit the final model."""

from __future__ import annotations

import itertools
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import Record, Stopping, boost
from cgboost.boosting.recipe import Recipe
from cgboost.boosting.validation import Validation
from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.data.messages import warn
from cgboost.model.ensemble import Ensemble
from cgboost.model.fitted import Fitted, Model, Settings
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import RegressionTask
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.cpus import thread_count
from cgboost.training import folds as splitting
from cgboost.training import memory, reading, spread
from cgboost.training.defaults import Defaults, Trial, best_of
from cgboost.training.folds import Fold
from cgboost.training.host import Host
from cgboost.training.learners import learner_kind
from cgboost.training.plan import Given, Plan, is_auto
from cgboost.training.stage import FINAL, Stage


class Held(NamedTuple):
    """Rows to validate on."""

    data: Dataset
    X: Any  # as the user gave them, for a scorer
    rows: Rows | None = None  # where they are among the training rows, if they are


class Training:
    """`past` is the fit that a warm start continues. `fitted` is set even after an interruption."""

    def __init__(self, plan: Plan, host: Host, past: Fitted | None) -> None:
        self.plan, self.host, self.past = plan, host, past
        self.fitted: Fitted | None = None

    def run(self, train: Given, held_out: Given) -> None:
        plan, host = self.plan, self.host
        if self.past is not None:
            _check_resumable(plan, self.past.model)
        past_model, normalizes = self.past and self.past.model, self._normalizes()
        self.examples = reading.read(plan, host, train, past_model, normalizes, "training")
        self.model, self.data = replace(self.examples.model, calibration=None), self.examples.data
        self.held: list[Held] = []  # X_val, if there is one
        if held_out.X is not None:
            read = reading.read(plan, host, held_out, self.model, normalizes, "validation")
            self.held.append(Held(read.data, held_out.X))
        folds = self._folds() if is_auto(plan["n_estimators"]) and not self.held else []
        if folds or self.held:
            vectors.check_measurable(self.data.y, host.peers)
        n_threads = thread_count(plan["n_jobs"], self.data.table.matrix.n_entries)
        with Pool(n_threads) as self.pool, closing(host):
            self.key = plan.draw_key()
            self.kind = learner_kind(plan, self.model, self.data, self.pool)
            self.defaults = Defaults(
                plan, self.data, self.kind.losses, self.model.task.n_outputs, host.waiting_work
            )
            if self.past is None:
                self._start(folds)
            else:
                self._resume(self.past)

    def _normalizes(self) -> bool:
        if not is_auto(wanted := self.plan["normalize_weights"]):
            return bool(wanted)
        if self.past is None:
            return is_auto(self.plan["n_estimators"])
        return bool(self.past.log.settings.get("normalize_weights"))

    def _folds(self) -> list[Fold]:
        data, wanted, peers = self.data, self.plan["validation"], self.host.peers
        classes = self.model.task.strata(data.y)
        if splitting.is_splitter(wanted):
            folds = splitting.splitter_folds(wanted, self.examples.given, self.examples.is_kept)
        else:
            deck = self.host.deck(data, classes, self.plan.draw_key())
            if is_auto(wanted):
                n_rows, n_outputs = peers.sum(data.table.n_rows), self.model.task.n_outputs
                folds = splitting.automatic_folds(deck, n_rows, n_outputs)
                return splitting.usable(folds, classes, peers)[: self.host.most_automatic_folds]
            folds = splitting.dealt_folds(deck, wanted, "rows" if data.groups is None else "groups")
        if not (folds := splitting.usable(folds, classes, peers)):
            raise ValueError(
                f"validation={wanted!r} leaves no rows to learn from, or to validate on"
            )
        return folds

    def _start(self, folds: list[Fold]) -> None:
        """`folds` is empty unless the count is "auto" and there is no X_val."""
        trials: list[Trial] = []
        if is_auto(self.plan["n_estimators"]) and (folds or self.held):
            as_given = self.examples.as_given if self.plan.scorer else lambda _: None
            held = [Held(self.data.take(rows), as_given(rows), rows) for _, rows in folds]
            names = (f"Trial {number}" for number in itertools.count(1))
            trials = self.defaults.search(
                lambda each: self._try(next(names), each, folds, held or self.held), len(folds)
            )
        best = best_of(trials) if trials else None
        settings, summaries = self.defaults.final(best, folds), [each.summary() for each in trials]
        shown = best.loss if best and folds else None
        ensemble = self.kind.empty_ensemble(None)
        model, log = self._finish(ensemble, Record(), settings, summaries, shown)
        if best is None or not folds:
            return
        log = replace(log, history=log.history | best.curves(settings["learning_rate"]))
        self.fitted = Fitted(model, log)
        # The trials' errors say nothing about a final fit that a callback cut short.
        if log.settings == settings:
            rows, first = np.unique(np.concatenate([f.held for f in folds]), return_index=True)
            # One quick trial errs more than the final model will; a mean of the best comes closer.
            leaders = sorted(trials, key=lambda trial: trial.record.best_cost)[:3]
            raw = np.mean([np.hstack(trial.record.best_scores)[:, first] for trial in leaders], 0)
            model = with_intervals(self.plan, self.host, model, self.data, rows, raw, self.pool)
            self.fitted = Fitted(model, log)

    def _resume(self, past: Fitted) -> None:
        record, n_rounds = Record(), len(past.log.step_sizes)
        record.history = {
            name: figures[:n_rounds].tolist()
            for name, figures in past.log.history.items()
            if not name.startswith("trial_")
        }
        record.steps = past.log.step_sizes.tolist()
        ensemble, settings = past.model.ensemble.first(n_rounds), past.log.settings
        self._finish(ensemble, record, settings | self.defaults.given, past.log.trials, None)

    def _try(self, name: str, settings: Settings, folds: list[Fold], held: list[Held]) -> Trial:
        learns_from: list[Rows | None] = [fold.train for fold in folds] or [None]
        boosters = self._boosters(settings, [(self.kind.empty_ensemble(r), r) for r in learns_from])
        validations = [self._validation(*pair) for pair in zip(boosters, held, strict=True)]
        if folds:
            self._drop_impossible_scoring(validations)
        start_loss = sum(booster.loss for booster in boosters) / len(boosters)
        model = replace(self.model, ensemble=boosters[0].model)
        stage = Stage(name, model, settings, Record(), self.defaults.stopping(settings), [])
        try:
            boost(boosters, validations, stage.record, stage.stopping, self.host.callbacks(stage))
        except KeyboardInterrupt:
            self.fitted = stage.fitted()
            raise
        return Trial(settings, stage.record, start_loss)

    def _finish(
        self,
        ensemble: Ensemble[Any],
        record: Record,
        settings: Settings,
        trials: list[dict[str, Any]],
        trial_loss: float | None,
    ) -> Fitted:
        [booster] = self._boosters(settings, [(ensemble, None)])
        validations = [self._validation(booster, held) for held in self.held]
        stopping = (
            self.defaults.stopping(settings) if self.held else Stopping(settings["n_estimators"])
        )
        model = replace(self.model, ensemble=ensemble)
        stage = Stage(FINAL, model, settings, record, stopping, trials, trial_loss)
        try:
            boost([booster], validations, record, stopping, self.host.callbacks(stage))
        finally:
            self.fitted = stage.fitted()
        assert self.fitted is not None
        model, log = self.fitted
        if self.plan["warm_start"] and len(model.ensemble.rounds) == len(record.steps):
            memory.remember(model.ensemble, self.data, booster.scores)
            for validation in validations:
                memory.remember(model.ensemble, validation.data, validation.scores)
        for held in self.held:
            raw = validations[0].scores if stopping.patience is None else record.best_scores[0]
            rows = np.arange(raw.shape[1])
            model = with_intervals(self.plan, self.host, model, held.data, rows, raw, self.pool)
        self.fitted = Fitted(model, log)
        return self.fitted

    def _boosters(
        self, settings: Settings, ensembles: list[tuple[Ensemble[Any], Rows | None]]
    ) -> list[Booster[Any]]:
        """One for each ensemble and its rows. They take turns with one learner, and its memory."""
        heads, init = self.model.task.heads, self.plan["init"]
        recipe = Recipe(
            heads,
            self.kind.losses,
            self.kind.method,
            settings["learning_rate"],
            settings["subsample"],
            self.key,
            fits_start=isinstance(init, str) and init == "constant",
        )
        learner, data = self.kind.learner(settings, recipe), self.data
        return [
            self.host.booster(each, learner, recipe, data, self.pool, rows, self._recall(data))
            for each, rows in ensembles
        ]

    def _validation(self, booster: Booster[Any], held: Held) -> Validation:
        so_far, scorer = replace(self.model, ensemble=booster.model), self.plan.scorer
        metric = None if scorer is None else partial(scorer, so_far, held.X)
        return Validation(booster, held.data, metric, held.rows, self._recall(held.data))

    def _recall(self, data: Dataset) -> Floats | None:
        return None if self.past is None else memory.recall(self.past.model.ensemble, data)

    def _drop_impossible_scoring(self, validations: list[Validation]) -> None:
        classes = self.model.task.strata(self.data.y)
        if self.plan.scorer is None or classes is None:
            return
        if all(np.isin(classes, each.data.y).all() for each in validations):
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                for validation in validations:
                    validation.measure()
        except ValueError:
            warn(
                f"scoring={self.plan['scoring']!r} needs every class in each validation fold, "
                "but one is too rare for that; the loss is used instead"
            )
            for validation in validations:
                validation.metric = None


def _check_resumable(plan: Plan, model: Model[Any]) -> None:
    wanted, n_rounds = plan["n_estimators"], len(model.ensemble.rounds)
    if isinstance(task := plan.task, RegressionTask) and task.levels != model.task.levels:
        raise ValueError(
            f"warm_start cannot change the list of quantile levels from {model.task.levels} to "
            f"{task.levels}; fit without warm_start"
        )
    if isinstance(wanted, str) or wanted <= n_rounds:
        raise ValueError(
            f"with warm_start, n_estimators is the new total and must be an integer above the "
            f"{n_rounds} rounds already fitted, not {wanted!r}; raise it to add rounds, or set "
            "warm_start=False to fit afresh"
        )
    offsets = Offsets.in_columns(model.schema, plan["offset_column"], plan["exposure_column"])
    if offsets[:2] != model.offsets[:2]:
        raise ValueError("warm_start cannot change offset_column or exposure_column")
    if plan.link != model.link:
        raise ValueError("warm_start cannot continue with a loss of another link")


def with_intervals(
    plan: Plan, host: Host, model: Model[Any], data: Dataset, rows: Array, raw: Floats, pool: Pool
) -> Model[Any]:
    """`raw` has the scores that these rows got from models that did not learn from them."""
    if not isinstance(model.task, RegressionTask) or len(raw) > 1:
        return model
    key = plan.draw_key()
    sample, raw = host.calibration_sample(data, rows, raw, key)
    calibration = spread.calibrate(sample, raw, model.link, model.features.n_levels, key, pool)
    return replace(model, calibration=calibration)


def calibrated(plan: Plan, model: Model[Any], given: Given) -> Model[Any]:
    """The model, with intervals from its errors on these rows."""
    host = Host(plan)
    data = reading.read(plan, host, given, model, True, "validation").data
    with model.pool_for(data.table, plan["n_jobs"]) as pool:
        raw = model.ensemble.scores(data.table, data.offset, pool)
        return with_intervals(plan, host, model, data, np.arange(data.table.n_rows), raw, pool)
