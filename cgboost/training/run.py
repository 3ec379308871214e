"""One call of `fit`: read the rows, search on held-out ones, then fit the final model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import Record, Stopping
from cgboost.data import vectors
from cgboost.model.fitted import FitLog, Fitted, HeldScores, Model
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count
from cgboost.runtime.scheduler import Scheduler
from cgboost.training import reading
from cgboost.training.budget import Budget, TableSize, is_hurried
from cgboost.training.constraints import is_additive
from cgboost.training.finishing import curves, rating, shifts
from cgboost.training.finishing.background import with_profile, with_reference
from cgboost.training.finishing.figures import by_tenths, by_use
from cgboost.training.finishing.intervals import calibration, with_intervals
from cgboost.training.fitting import member, resume, sizes
from cgboost.training.fitting.fold import Fold, HeldRows
from cgboost.training.fitting.member import Member
from cgboost.training.fitting.out_of_fold import OutOfFold, metrics
from cgboost.training.fitting.stage import Trainer, run_stage, trainers, validated
from cgboost.training.host import Host
from cgboost.training.plan import Given, Plan, is_auto
from cgboost.training.problem import Problem
from cgboost.training.reading import Examples
from cgboost.training.search import final, findings
from cgboost.training.search.defaults import Defaults
from cgboost.training.search.findings import Finding
from cgboost.training.search.trials import Trial, best_of
from cgboost.training.validation import splitting
from cgboost.training.validation.splitting import Split

_ROWS_TO_SHOW_A_SIGN = 50
_WHOLE_TREES = 16  # They repay a thread on a table that is this many times smaller.


class Training:
    """`past` is the fit that a warm start continues. `fitted` is set once there is a result."""

    # `run` sets these in this order, and each later step may use the earlier ones.
    handling: dict[str, Any]  # the settings that say how rows were read and held out
    total_weight: float  # in the user's units
    n_given: int  # rows of X
    stand_ins: Array | None  # as in `Examples`
    shift: Floats | None
    split: Split
    budget: Budget
    problem: Problem
    whole: Fold  # It learns from every row, and holds X_val if there is one.
    defaults: Defaults

    def __init__(self, plan: Plan, host: Host, past: Fitted | None) -> None:
        self.plan, self.host, self.past = plan, host, past
        self.is_searched = is_auto(plan["n_estimators"])
        self.fitted: Fitted | None = None

    def run(self, train: Given, x_val: Given) -> None:
        plan, host, key = self.plan, self.host, self.plan.draw_key()
        if self.past is not None:
            resume.check(plan, self.past.model)
        examples, held = self._read(train, x_val)
        n_outputs, self.total_weight = examples.model.task.n_outputs, examples.total_weight
        self.n_given, self.stand_ins = len(examples.is_kept), examples.stand_ins
        self.shift = shifts.given_shift(plan, n_outputs)
        if self.is_searched and held is None:
            self.split = splitting.split(plan, host, examples, key)
        else:
            self.split = splitting.without_folds(plan, host, examples, held and held.columns)
        if is_validated := bool(self.split.folds or held):
            vectors.check_measurable(examples.data.y, host.peers)
        self.budget = Budget(host, TableSize.of(host, examples.data, n_outputs))
        n_jobs, n_cells = plan["n_jobs"], examples.data.table.matrix.n_entries
        n_workers = 1 if host.is_cluster else thread_count(n_jobs, _WHOLE_TREES * n_cells)
        with Pool(thread_count(n_jobs, n_cells)) as pool, Scheduler(n_workers) as scheduler:
            problem = _problem(host, examples, key, pool, scheduler)
            self.problem = replace(problem, panel=self.split.panel, effort=plan["effort"])
            self.whole, self.defaults = Fold(self.problem, held), Defaults(self.problem)
            if self.past is not None:
                self._resume(self.past)
            elif self.is_searched and is_validated:
                self._fit_findings(findings.search(self.whole, self.split, self.budget))
            else:
                members = final.without_search(self.problem, self.defaults, self.split)
                self._finish(*self._fit_members(members, []))

    def _read(self, train: Given, x_val: Given) -> tuple[Examples, HeldRows | None]:
        """Sets `handling`."""
        plan, host, past = self.plan, self.host, self.past
        automatic = {
            "normalize_weights": self.is_searched,
            "merge_copies": self.is_searched and x_val.X is None,
        }
        if past is not None:
            automatic = {name: past.log.settings.get(name, False) for name in automatic}
        self.handling = {
            n: bool(it if is_auto(plan[n]) else plan[n]) for n, it in automatic.items()
        }
        normalizes = self.handling["normalize_weights"]
        examples = reading.read(plan, host, train, past and past.model, normalizes, "training")
        examples = splitting.dated(plan, host, examples)
        merged = None
        if self.handling["merge_copies"] and examples.data.groups is None and not host.is_cluster:
            merged = splitting.merge_copies(examples, normalizes)
            merged = splitting.group_twins(merged or examples, is_hurried(plan)) or merged
        self.handling["merge_copies"] = merged is not None
        if self.is_searched:  # These serve only a search, and a fit without one refuses them.
            self.handling |= {} if is_auto(plan["validation"]) else {"validation": "auto"}
            self.handling |= {} if plan["scoring"] is None else {"scoring": None}
        if x_val.X is None:
            return merged or examples, None
        read = reading.read(plan, host, x_val, examples.model, normalizes, "validation")
        return merged or examples, HeldRows(
            read.data, x_val.X, None, read.columns, np.flatnonzero(read.is_kept)
        )

    def _fit_findings(self, found: list[Finding]) -> None:
        first, trials = found[0].choices[0], findings.trials(found)
        members, is_affordable = findings.members(found, self.budget)
        if (is_affordable or first.best_model is None) and self._refit(members, found, trials):
            return
        if first.quick and self._refit(
            final.as_they_are(first.members, first.quick), found[:1], trials
        ):
            return
        assert first.best_model is not None
        # There is no time for a final fit, so the model is the best trial's on its first fold.
        (model, log), leader = first.best_model, best_of(first.trials)
        log = replace(log, trials=trials, settings=log.settings | self.handling)
        scores = leader.record.best_scores[:1]
        if first.holdouts:
            held_out = OutOfFold.of_folds(
                self.problem, first.holdouts[:1], scores, self.split.of_first(1)
            )
        else:
            held_out = self._of_x_val(scores[0])
        self._finish(Fitted(model, log), [held_out], leader)

    def _refit(
        self, members: list[Member], found: list[Finding], trials: list[dict[str, Any]]
    ) -> bool:
        """Returns False if the clock cut it too short to beat the best trial."""
        first = found[0].choices[0]
        leader = first.members[0][0]
        ranges = rating.MOST_RANGES * is_additive(self.plan.parameters.get("interaction_cst"))
        members = [
            members[0]._replace(ranges=ranges, warped=self.plan["loss"] == "aft"),
            *members[1:],
        ]
        if not self.split.folds:
            self._finish(*self._fit_members(members, trials), leader)
            return True
        held_out = [each.held_out(self.problem) for each in found]
        shown = metrics(self.problem, held_out[0].sample)["loss"]
        (model, log), _ = self._fit_members(members, trials, shown)
        n_rounds = member.n_rounds(members)
        log = replace(log, history=log.history | leader.curves(n_rounds / leader.n_rounds))
        is_enough, was_late = self.budget.rate_final(len(log.step_sizes) / n_rounds)
        if was_late and not is_enough and first.best_model is not None:
            return False
        self._finish(Fitted(model, log), held_out if is_enough else [], leader)
        return True

    def _of_x_val(self, raw: Floats) -> OutOfFold:
        assert self.whole.held is not None
        return OutOfFold.of_table(self.problem, self.whole.held, raw, self.split)

    def _fit_members(
        self, members: list[Member], trials: list[dict[str, Any]], shown: float | None = None
    ) -> tuple[Fitted, list[OutOfFold]]:
        settings = member.written(members, self.problem.model.schema, self.plan.has_trees)
        settings["n_estimators"] = self.defaults.given.get("n_estimators", settings["n_estimators"])
        self.whole.keep_tables([Member({})])
        [trainer] = trainers(members, [self.whole])
        log, is_done = FitLog(settings | self.handling, trials), all(it.done for it in members)
        return self._run_final(trainer, log, Record(), shown, is_done)

    def _resume(self, past: Fitted) -> None:
        record, earlier = resume.record_of(past.log), self.defaults.plain() | past.log.settings
        leader = (earlier.get("blend") or [{}])[0]
        settings = earlier | {name: leader[name] for name in self.plan.chosen if name in leader}
        settings |= self.defaults.given
        model, booster = resume.booster(self.problem, settings)
        is_one_fit = (
            not earlier.get("blend")
            and isinstance(booster, Booster)
            and [booster.loss] == record.history.get("train_loss", [])[-1:]  # on the same rows
            and settings == earlier | {"n_estimators": settings["n_estimators"]}
        )
        if self.plan.has_trees and not is_one_fit:
            settings = member.after_warm_start(settings)
        trainer, log = validated(self.whole, model, booster), FitLog(settings, past.log.trials)
        self._finish(*self._run_final(trainer, log, record))

    def _run_final(
        self,
        trainer: Trainer,
        log: FitLog,
        record: Record,
        shown: float | None = None,
        is_done: bool = False,
    ) -> tuple[Fitted, list[OutOfFold]]:
        """Returns the model, and its scores for X_val. No clock stops trees that are done."""
        n_rounds, validation = log.settings["n_estimators"], trainer.validation
        stopping = self.defaults.stopping(log.settings) if validation else Stopping(n_rounds)
        heading = self.budget.final_heading(n_rounds, bool(log.trials and not self.past), shown)
        stage, _ = run_stage(
            self.problem,
            [trainer],
            stopping,
            None if is_done else self.budget,
            heading,
            log,
            record,
        )
        fitted = self.fitted = stage.fitted()
        assert fitted is not None
        if self.plan["warm_start"]:
            resume.remember(fitted, trainer, self.problem)
        if validation is None:
            return fitted, []
        scores = [validation.scores] if stopping.patience is None else record.best_scores
        return fitted, [self._of_x_val(scores[0])]

    def _finish(
        self, fitted: Fitted, held_out: list[OutOfFold], leader: Trial | None = None
    ) -> None:
        """`fitted` is set after each step, so that an interrupt keeps what is done."""
        problem, n_outputs = self.problem, fitted.model.task.n_outputs
        before = shifts.by_period(fitted.log.settings.get("shift", 0.0), n_outputs)
        shift = self._shift_for(fitted.model, held_out)
        model, log = shifts.shifted(fitted, before if shift is None else shift)
        if is_additive(self.plan.parameters.get("interaction_cst")):
            if self.past is None and (most := (log.settings["blend"] or [{}])[0].get("ranges")):
                model = rating.coarsened(problem, model, most)
            model = rating.with_tallies(problem, model, self.total_weight)
        none = np.empty(0, np.intp), np.empty((0, n_outputs)), self.stand_ins, np.empty((0, 2))
        log = replace(
            log, held_out=None if self.host.is_cluster else HeldScores(self.n_given, *none)
        )
        done = Fitted(with_profile(problem, with_reference(problem, model)), log)
        if problem.rules.has_curves:
            done = curves.with_curves(problem, done, held_out[0].sample if held_out else None)
        self.fitted = done
        if held_out:
            added = shifts.by_period(log.settings["shift"], n_outputs) - before
            uses = [(it, added[int(it.split.is_forward)]) for it in held_out]
            self.fitted = self._measured(done, uses, leader)

    def _shift_for(self, model: Model[Any], held_out: list[OutOfFold]) -> Floats | None:
        if self.shift is not None or self.past is not None or not self.is_searched:
            return self.shift
        uses = sorted(
            held_out[: 1 + bool(model.ensemble.later)], key=lambda it: it.split.is_forward
        )
        found = [shifts.shift_for(self.problem, model, it.sample) for it in uses]
        return shifts.by_period(
            found or shifts.shift_for(self.problem, model, None), model.task.n_outputs
        )

    def _measured(
        self, fitted: Fitted, uses: list[tuple[OutOfFold, Floats]], leader: Trial | None
    ) -> Fitted:
        """With all that comes of held-out errors. Each use has the shift that its scores lack."""
        problem, (model, log) = self.problem, fitted
        if problem.rules.has_intervals:
            errors = [(it.split, it.sample.shifted(own)) for it, own in uses]
            seconds = leader.expense.round_seconds if leader else 0.0
            model = with_intervals(problem, model, errors, self.budget, seconds)
        figures, spreads = by_use(problem, model, uses)
        has_score = leader is not None and "validation_score" in leader.record.history
        if leader and has_score and callable(self.plan["scoring"]):
            figures.setdefault("score", -leader.cost)
        scores, (first, shift) = log.held_out, uses[0]
        if scores and problem.rules.has_means and model.task.n_outputs == 1:
            scores = scores._replace(fit=by_tenths(first.sample.shifted(shift), model.link))
        if scores and self.split.folds:
            scores = scores._replace(
                positions=problem.positions[first.rows], raw=first.raw.T + shift
            )
        return Fitted(model, replace(log, metrics=figures, errors=spreads, held_out=scores))


def _problem(host: Host, examples: Examples, key: int, pool: Pool, scheduler: Scheduler) -> Problem:
    model = replace(
        examples.model,
        calibration=None,
        forecast=None,
        baseline=None,
        reference=None,
        profile=None,
        tallies=None,
    )
    data, heads = examples.data, model.task.heads
    losses = host.plan.losses * (len(heads) // len(host.plan.losses))
    if host.plan.has_trees:
        losses = [
            sizes.adapted(loss, data.y[head.target], data, model.features.n_levels, pool)
            for head, loss in zip(heads, losses, strict=True)
        ]
    rows = data, examples.columns, examples.given.X, np.flatnonzero(examples.is_kept)
    return Problem(host, model, *rows, losses, key, pool, scheduler)


def calibrated(plan: Plan, model: Model[Any], given: Given) -> Model[Any]:
    """The model, with its intervals or its survival curves estimated from these rows."""
    host = Host(plan, started=0.0)
    _, data, columns, _, is_kept, *_ = reading.read(plan, host, given, model, True, "validation")
    with model.pool_for(columns, plan["n_jobs"]) as pool:
        rows = data, columns, given.X, np.flatnonzero(is_kept)
        problem = Problem(host, model, *rows, plan.losses, plan.draw_key(), pool, Scheduler(1))
        if problem.rules.has_curves:
            return curves.with_baseline(problem, model)
        raw = model.ensemble.scores(data.table, data.offset, pool)
        errors = OutOfFold.of_table(
            problem, HeldRows(data, given.X, None, columns), raw, Split([], "given")
        ).sample
        found, before = calibration(problem, errors), model.calibration
        # These rows alone may be too few to show that the target can be negative.
        may_clip = before.is_nonnegative if before else data.table.n_rows >= _ROWS_TO_SHOW_A_SIGN
        found = found._replace(is_nonnegative=found.is_nonnegative and may_clip)
        return replace(model, calibration=found, forecast=None)
