"""Runs one member on the folds, and keeps what the search needs to know of it."""

from __future__ import annotations

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.loop import Record, Stopping
from cgboost.boosting.validation import Evaluator, Validation
from cgboost.data.messages import warn
from cgboost.model import dump
from cgboost.model.fitted import FitLog, Fitted
from cgboost.runtime.arrays import Floats
from cgboost.training.budget import Budget, Expense
from cgboost.training.fitting.fold import Fold
from cgboost.training.fitting.member import Member, written
from cgboost.training.fitting.stage import run_stage, trainers
from cgboost.training.progress import Heading


class Trial(NamedTuple):
    member: Member
    record: Record
    start_loss: float  # on the rows that it learned from, before any round
    gains: Floats  # each of the user's columns' share
    was_stopped: bool  # by a callback, or by the clock
    n_splits: int  # in the first fold's model, up to the best round
    expense: Expense
    n_rows: int  # of the table that was searched
    kept: Fitted | None = None  # its model, if the fit may use that as it is
    is_ruled_out: bool = False  # It uses something that has not earned its place.

    @property
    def n_rounds(self) -> int:
        return self.expense.n_best

    @property
    def cost(self) -> float:
        return math.inf if self.is_ruled_out else self.expense.cost

    @property
    def name(self) -> str:
        """In a few words, such as "trees + statistics"."""
        member = self.member
        names = ["trees"] * member.has_trees + [spec.name for spec in member.derived]
        names += ["trend"] * (member.trend is not None)
        return " + ".join(dict.fromkeys(names)) + " alone" * (not member.has_trees)

    def uses(self, family: str) -> bool:
        return any(spec.name == family for spec in self.member.derived)

    def summary(self) -> dict[str, Any]:
        figures = {name: past[self.n_rounds - 1] for name, past in self.record.history.items()}
        families = [spec.name for spec in self.member.derived]
        families += ["trend"] * (self.member.trend is not None)
        found = {"n_estimators": self.n_rounds, "derived_features": list(dict.fromkeys(families))}
        return {"name": self.name, "rows": self.n_rows} | self.member.settings | found | figures

    def curves(self, stretch: float) -> dict[str, Floats]:
        """Its validation figures, and the round of the final fit that has gone as far as each."""
        curves = {"trial_round": np.arange(1.0, len(self.record.steps) + 1) * stretch}
        for name, past in self.record.history.items():
            if name != "train_loss":
                curves[f"trial_{name}"] = np.array(past)
        return curves


class Trials:
    """With `are_spells`, folds are periods, and one that surprised every model must not decide."""

    def __init__(self, folds: list[Fold], are_spells: bool = False) -> None:
        self.are_spells = are_spells
        self.folds, self.problem, self.can_score = folds, folds[0].problem, True
        self.evaluators: list[Evaluator] = []  # the last trial's

    def run(
        self, member: Member, stopping: Stopping, budget: Budget, heading: Heading | None
    ) -> tuple[Trial, Fitted | None]:
        """The trial, and its first fold's model."""
        problem, started = self.problem, budget.now()
        made = trainers([member], self.folds)
        validations = [each.validation for each in made if each.validation]
        self.evaluators, model = [each.evaluator for each in validations], made[0].model
        self._drop_impossible_scoring(validations)
        for evaluator in self.evaluators:
            evaluator.is_relative = self.are_spells
        start_loss = sum(each.booster.loss for each in made) / len(made)
        log, ready = FitLog(written([member], model.schema, problem.plan.has_trees)), budget.now()
        stage, was_stopped = run_stage(problem, made, stopping, budget, heading, log)
        record, gains, n_splits = stage.record, np.zeros(model.schema.n_columns), 0
        if heading is None:  # Its count of rounds was given, so the last one stands.
            record.best_cost = math.inf
            record.keep_best({name: it[-1] for name, it in record.history.items()}, validations)
        n_run, n_best = len(record.steps), max(record.best_round, 1)
        if problem.plan.has_trees:
            forest = model.forest.first(n_best)
            gains = model.features.by_column(dump.gain_shares(forest, model.features.count))
            n_splits = sum(len(tree.nodes) // 2 for tree in forest.trees)
        seconds = (each / len(made) for each in (ready - started, (budget.now() - ready) / n_run))
        expense = Expense(
            record.best_cost, member.settings["learning_rate"], n_run, n_best, *seconds
        )
        depth = member.settings.get("max_depth") if member.has_trees else 0
        figures = start_loss, gains, was_stopped, n_splits, budget.priced(expense, depth)
        fitted = stage.fitted()
        kept = fitted if budget.keeps_trials else None
        return Trial(member, record, *figures, problem.size.n_rows, kept), fitted

    def _drop_impossible_scoring(self, validations: list[Validation]) -> None:
        problem, strata = self.problem, self.problem.model.task.strata
        classes = strata(problem.data.y) if problem.plan.scorer else None
        if classes is None or self.folds[0].holdout is None:
            return
        held = [np.asarray(strata(each.data.y)) for each in self.evaluators]
        if self.can_score and not all(np.isin(classes, each).all() for each in held):
            try:
                with warnings.catch_warnings(action="ignore"):
                    for validation in validations:
                        validation.evaluator.measure(validation.scores)
            except ValueError:
                self.can_score = False
                warn(
                    f"scoring={problem.plan['scoring']!r} needs {problem.rules.scoring_needs} for "
                    "that; the loss is used instead"
                )
        for evaluator in () if self.can_score else self.evaluators:
            evaluator.metric = None


def best_of(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.cost)
