"""Runs one candidate on the folds, and keeps what the search needs to know of it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.ahead import AnyBooster
from cgboost.boosting.loop import Record, Stopping, boost
from cgboost.boosting.validation import Judge, OtherRows, OwnRows, Validation
from cgboost.data.messages import warn
from cgboost.model import dump
from cgboost.model.fitted import Fitted, Model
from cgboost.model.survival import SurvivalTask
from cgboost.runtime.arrays import Floats, Rows
from cgboost.training import blending, clock
from cgboost.training.boosters import Order, make_boosters
from cgboost.training.clock import Pace
from cgboost.training.stage import Outlook, Stage
from cgboost.training.validation.folds import Fold
from cgboost.training.workspace import Candidate, Held, Workspace


class Trial(NamedTuple):
    candidate: Candidate
    record: Record
    start_loss: float  # on the rows that it learned from, before any round
    gains: Floats  # each of the user's columns' share
    was_stopped: bool  # by a callback, or by the clock
    n_splits: int  # in the first fold's model, up to the best round
    pace: Pace

    @property
    def n_rounds(self) -> int:
        return max(self.record.best_round, 1)

    @property
    def cost(self) -> float:
        return self.record.best_cost

    def refit_seconds(self, most_rate: float = math.inf) -> float:
        """About how long its forest takes on all the rows, at its own rate or this lower one."""
        stretch = max(self.candidate.settings["learning_rate"] / most_rate, 1)
        return clock.ALL_ROWS * self.pace.for_rounds(1.1 * self.n_rounds * stretch)

    def summary(self) -> dict[str, Any]:
        figures = {name: past[self.n_rounds - 1] for name, past in self.record.history.items()}
        families = [spec.family for spec in self.candidate.derived]
        families += ["trend"] * (self.candidate.trend is not None)
        found = {"n_estimators": self.n_rounds, "derived_features": list(dict.fromkeys(families))}
        return self.candidate.settings | found | figures

    def curves(self, stretch: float) -> dict[str, Floats]:
        """Its validation figures, and the round of the final fit that has gone as far as each."""
        curves = {"trial_round": np.arange(1.0, len(self.record.steps) + 1) * stretch}
        for name, past in self.record.history.items():
            if name != "train_loss":
                curves[f"trial_{name}"] = np.array(past)
        return curves


class Trials:
    """They validate on `folds` of the workspace's rows or, if there are none, on `given`."""

    def __init__(
        self, work: Workspace, folds: list[Fold], given: list[Held], as_given: Callable[[Rows], Any]
    ) -> None:
        self.work, self.folds = work, folds
        has_scorer = work.plan.scorer is not None
        self.held = [
            Held(work.data.take(rows), as_given(rows) if has_scorer else None) for _, rows in folds
        ] or given
        self.judges: list[Judge] = []
        self.can_score = True

    def keep_folds(self, n_folds: int) -> None:
        self.folds, self.held = self.folds[:n_folds], self.held[:n_folds]

    def run(
        self,
        number: int,
        candidate: Candidate,
        stopping: Stopping,
        outlook: Outlook,
        deadline: float | None,
    ) -> tuple[Trial, Fitted | None]:
        """The trial, and its first fold's model."""
        work, host = self.work, self.work.host
        now = host.seconds if deadline is not None else lambda: 0.0
        started = now()
        made = self._boosters(candidate)
        boosters, model = [booster for _, booster in made], made[0][0]
        self.judges = [
            work.judge(held, so_far) for held, (so_far, _) in zip(self.held, made, strict=True)
        ]
        validations: list[Validation] = [
            OwnRows(judge, booster, fold.held)
            for judge, booster, fold in zip(self.judges, boosters, self.folds, strict=False)
        ]
        if (columns := self.held[0].columns) is not None:
            table = model.features.table(columns, work.pool)
            scores = model.ensemble.scores(table, self.held[0].data.offset, work.pool)
            validations = [OtherRows(self.judges[0], model.ensemble, table, scores, work.pool)]
        else:
            self._drop_impossible_scoring(validations)
        start_loss = sum(booster.loss for booster in boosters) / len(boosters)
        settings = blending.written([[(candidate, 1.0)]], model.schema, work.plan.has_trees)
        stage = Stage(
            number, model, settings, Record(), stopping, outlook, [], None, work.whole is None
        )
        callbacks, ready = clock.until(host, deadline) + host.callbacks(stage), now()
        was_stopped = boost(boosters, validations, stage.record, stopping, callbacks)
        work.crew.dismiss()
        gains, n_splits = np.zeros(model.schema.n_columns), 0
        if work.plan.has_trees:
            forest = model.forest.first(max(stage.record.best_round, 1))
            gains = model.features.by_column(dump.gain_shares(forest, model.features.count))
            n_splits = sum(len(tree.nodes) // 2 for tree in forest.trees)
        seconds = ready - started, (now() - ready) / len(stage.record.steps)
        pace = Pace(*(each / len(boosters) for each in seconds))
        trial = Trial(candidate, stage.record, start_loss, gains, was_stopped, n_splits, pace)
        return trial, stage.fitted()

    def scores_after(self, candidate: Candidate, n_rounds: int) -> list[Floats]:
        """Each fold's held-out scores after just this many rounds, with nothing judged."""
        made = self._boosters(candidate)
        boosters, stopping = [booster for _, booster in made], Stopping(n_rounds)
        stage = Stage(0, made[0][0], {}, Record(), stopping, Outlook(1, 1, 1), [], None, False)
        boost(boosters, [], stage.record, stopping, self.work.host.callbacks(stage))
        self.work.crew.dismiss()
        return [each.scores[:, fold.held] for each, fold in zip(boosters, self.folds, strict=True)]

    def _boosters(self, candidate: Candidate) -> list[tuple[Model[Any], AnyBooster]]:
        orders = [Order(self.work, candidate, fold.train) for fold in self.folds]
        return make_boosters(orders or [Order(self.work, candidate)])

    def _drop_impossible_scoring(self, validations: list[Validation]) -> None:
        work = self.work
        strata = work.model.task.strata
        if work.plan.scorer is None or (classes := strata(work.data.y)) is None:
            return
        are_complete = (np.isin(classes, np.asarray(strata(it.data.y))).all() for it in self.held)
        if self.can_score and not all(are_complete):
            try:
                with warnings.catch_warnings(action="ignore"):
                    for validation in validations:
                        validation.judge.measure(validation.scores)
            except ValueError:
                self.can_score = False
                lack = "every class in each validation fold, but one is too rare"
                if isinstance(work.model.task, SurvivalTask):
                    lack = "events in each validation fold, but there are too few"
                warn(
                    f"scoring={work.plan['scoring']!r} needs {lack} for that; "
                    "the loss is used instead"
                )
        for judge in () if self.can_score else self.judges:
            judge.metric = None


def best_of(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.cost)
