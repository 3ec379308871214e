"""One call of `fit`: read the rows, search on held-out ones, then fit the final model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import Record, Stopping, boost
from cgboost.boosting.validation import OtherRows
from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.model.fitted import Fitted, Model, Settings
from cgboost.model.offsets import Offsets
from cgboost.model.survival import SurvivalTask
from cgboost.model.tasks import RegressionTask
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.cpus import thread_count
from cgboost.runtime.crew import Crew
from cgboost.training import blending, clock, conclusion, final, held_out, memory, reading, sizes
from cgboost.training.blending import Team
from cgboost.training.conclusion import Conclusion
from cgboost.training.held_out import Errors
from cgboost.training.host import Host
from cgboost.training.plan import Given, Plan, is_auto
from cgboost.training.reading import Examples
from cgboost.training.stage import Outlook, Stage
from cgboost.training.tuning import teams
from cgboost.training.tuning.defaults import Defaults
from cgboost.training.tuning.search import Choice, Search, Span
from cgboost.training.tuning.trials import Trial, best_of
from cgboost.training.validation import splitting
from cgboost.training.workspace import Held, Workspace

_SEARCH_SHARE = 0.75  # of the progress bar
_CREW_FACTOR = 16  # whole trees repay a thread on a table that is this many times smaller


class Training:
    """`past` is the fit that a warm start continues. `fitted` is set once there is a result."""

    # `run` sets these in this order, and each later step may use the earlier ones.
    handling: dict[str, bool]  # the settings that say how rows were read
    held: list[Held]  # X_val, if there is one
    shift: Floats | None
    split: splitting.Split
    work: Workspace
    defaults: Defaults

    def __init__(self, plan: Plan, host: Host, past: Fitted | None) -> None:
        self.plan, self.host, self.past = plan, host, past
        self.fitted: Fitted | None = None
        self.deadline = clock.deadline(host, clock.PLANNED)

    def run(self, train: Given, x_val: Given) -> None:
        plan, host, key = self.plan, self.host, self.plan.draw_key()
        if self.past is not None:
            _check_resumable(plan, self.past.model)
        examples = self._read(train, x_val)
        self.shift = conclusion.given_shift(plan["shift"], examples.model.task.n_outputs)
        if self.is_searched and not self.held:
            self.split = splitting.split(plan, host, examples, key)
        else:
            columns = self.held[0].columns if self.held else None
            self.split = splitting.without_folds(plan, host, examples, columns)
        if self.split.folds or self.held:
            vectors.check_measurable(examples.data.y, host.peers)
        n_cells = examples.data.table.matrix.n_entries
        crew_size = 1 if host.is_cluster else thread_count(plan["n_jobs"], _CREW_FACTOR * n_cells)
        with Pool(thread_count(plan["n_jobs"], n_cells)) as pool, Crew(crew_size) as crew:
            self.work = _workspace(plan, host, examples, key, pool, crew)
            self.defaults = Defaults(self.work)
            if self.past is not None:
                self._resume(self.past)
            elif self.is_searched and (self.split.folds or self.held):
                self._fit_choices(self._search(examples))
            else:
                self._fit_teams(teams.without_search(self.work, self.defaults, self.split), [])

    @property
    def is_searched(self) -> bool:
        return is_auto(self.plan["n_estimators"])

    def _read(self, train: Given, x_val: Given) -> Examples:
        """Sets `handling` and `held`."""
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
        merged = None
        if self.handling["merge_copies"] and examples.data.groups is None and not host.is_cluster:
            merged = splitting.merge_copies(examples, normalizes)
            merged = splitting.group_twins(plan, host, merged or examples) or merged
        self.handling["merge_copies"] = merged is not None
        self.held = []
        if x_val.X is not None:
            read = reading.read(plan, host, x_val, examples.model, normalizes, "validation")
            self.held.append(Held(read.data, x_val.X, read.columns))
        return merged or examples

    def _search(self, examples: Examples) -> list[Choice]:
        """One search, or one for each target, since targets may differ in noise and in size."""
        work, n_targets = self.work, len(self.work.data.y)
        is_apart = n_targets > 1 and self.plan.has_trees and self.plan.scorer is None
        if (limit := self.plan["time_limit"]) is not None:
            is_apart &= limit >= n_targets * clock.least_search_seconds(self.defaults.tree_work)
        n_searches = n_targets if is_apart and self.plan["blend"] is not None else 1
        choices: list[Choice] = []
        for index in range(n_searches):
            deadline, held = self.deadline, self.held
            if deadline is not None:
                now = self.host.seconds()
                owed = sum(c.members[0][0].refit_seconds() for c in choices)
                deadline = now + (deadline - now - owed) / (n_searches - index)
            if n_searches > 1:
                work = self.work.of_target(index)
                held = [each._replace(data=each.data.of_target(index)) for each in held]
            start, stop = (_SEARCH_SHARE * each / n_searches for each in (index, index + 1))
            span = Span(start, stop, 1 + sum(len(c.trials) for c in choices), deadline, n_searches)
            choices.append(Search(work, self.split, held, examples.as_given, span).run())
        return choices

    def _fit_choices(self, choices: list[Choice]) -> None:
        work, first = self.work, choices[0]
        seconds = None if self.deadline is None else self.deadline - self.host.seconds()
        planned, is_affordable = teams.from_choices(choices, self.defaults, work, seconds)
        trials = [trial.summary() for each in choices for trial in each.on_a_sample + each.trials]
        on_folds, leader = None, first.members[0][0]
        if first.folds:  # Targets that were searched apart are compared on the folds that all used.
            scores = [np.vstack(each) for each in zip(*(c.scores for c in choices), strict=False)]
            on_folds = held_out.on_folds(
                work, first.folds[: len(scores)], scores, self.split.groups
            )
        is_tried = is_affordable or first.best_model is None
        is_done = is_tried and self._fit_teams(planned, trials, on_folds, leader)
        if is_done or first.best_model is None:
            return
        # There is no time for a final fit, so the model is the best trial's on its first fold.
        (model, log), leader = first.best_model, best_of(first.trials)
        raw = leader.record.best_scores[0]
        if first.folds:
            errors = held_out.on_folds(work, first.folds[:1], [raw], self.split.groups)
        else:
            errors = held_out.on_rows(work, *self._held_rows(), raw)
        log = replace(log, trials=trials, settings=log.settings | self.handling)
        self._conclude(Fitted(model, log), errors, leader)

    def _fit_teams(
        self,
        planned: list[Team],
        trials: list[dict[str, Any]],
        on_folds: Errors | None = None,
        leader: Trial | None = None,
    ) -> bool:
        """Returns False if the clock cut it too short to beat the best trial."""
        settings = (
            blending.written(planned, self.work.model.schema, self.plan.has_trees) | self.handling
        )
        if "n_estimators" in self.defaults.given:
            settings["n_estimators"] = self.defaults.given["n_estimators"]
        n_rounds: int = settings["n_estimators"]
        shown = None if on_folds is None else held_out.figures(self.work, on_folds, "")["loss"]
        assembly = final.assemble(self.work, planned)
        fitted, errors = self._boost(assembly, Record(), settings, trials, shown)
        if on_folds is None or leader is None:
            self._conclude(fitted, errors, leader)
            return True
        history = fitted.log.history | leader.curves(n_rounds / leader.n_rounds)
        fitted = Fitted(fitted.model, replace(fitted.log, history=history))
        share_done = len(fitted.log.step_sizes) / n_rounds
        was_late = (
            share_done < 1 and self.deadline is not None and self.host.seconds() > self.deadline
        )
        # The trials' errors say nothing about a final fit that was cut much shorter than they were.
        is_enough = share_done >= (clock.ENOUGH_OF_THE_FINAL if was_late else 1)
        self._conclude(fitted, on_folds if is_enough else None, leader)
        return is_enough or not was_late

    def _resume(self, past: Fitted) -> None:
        record, n_rounds = Record(), len(past.log.step_sizes)
        record.history = {
            name: figures[:n_rounds].tolist()
            for name, figures in past.log.history.items()
            if not name.startswith("trial_")
        }
        record.steps = past.log.step_sizes.tolist()
        earlier = self.defaults.plain() | past.log.settings
        leader = (earlier.get("blend") or [{}])[0]
        settings = earlier | {name: leader[name] for name in self.plan.chosen if name in leader}
        settings |= self.defaults.given
        assembly = final.resume(self.work, settings)
        is_one_fit = (
            not earlier.get("blend")
            and isinstance(assembly.trainer, Booster)
            and [assembly.trainer.loss] == record.history.get("train_loss", [])[-1:]  # same rows
            and settings == earlier | {"n_estimators": settings["n_estimators"]}
        )
        if self.plan.has_trees and not is_one_fit:
            settings = blending.after_warm_start(settings)
        fitted, found = self._boost(assembly, record, settings, past.log.trials, None)
        self._conclude(fitted, found, None)

    def _boost(
        self,
        assembly: final.Assembly,
        record: Record,
        settings: Settings,
        trials: list[dict[str, Any]],
        trial_loss: float | None,
    ) -> tuple[Fitted, Errors | None]:
        """The final stage. Returns its model, and that model's errors on X_val."""
        (model, trainer), work, validations = assembly, self.work, []
        for held in self.held:
            assert held.columns is not None
            data = held.data._replace(table=model.features.table(held.columns, work.pool))
            scores = self.past and memory.recall(self.past.model.ensemble, data)
            if scores is None:
                scores = model.ensemble.scores(data.table, data.offset, work.pool)
            judge = work.judge(held._replace(data=data), model)
            validations.append(OtherRows(judge, model.ensemble, data.table, scores, work.pool))
        n_rounds = settings["n_estimators"]
        stopping = self.defaults.stopping(settings) if self.held else Stopping(n_rounds)
        outlook = Outlook(_SEARCH_SHARE if trials and not self.past else 0.0, 1.0, n_rounds)
        stage = Stage(None, model, settings, record, stopping, outlook, trials, trial_loss)
        callbacks = clock.until(
            self.host, clock.deadline(self.host, clock.LAST_ROUND)
        ) + self.host.callbacks(stage)
        boost([trainer], validations, record, stopping, callbacks)
        work.crew.dismiss()
        fitted = self.fitted = stage.fitted()
        assert fitted is not None
        is_whole = len(fitted.model.ensemble.rounds) == len(record.steps)
        if self.plan["warm_start"] and is_whole and isinstance(trainer, Booster):
            if not any(each.uses_target for each in model.features.derived):
                data = work.data._replace(table=trainer.table)
                memory.remember(fitted.model.ensemble, data, trainer.scores)
            for each in validations:
                memory.remember(fitted.model.ensemble, each.judge.data, each.scores)
        if not validations:
            return fitted, None
        raw = validations[0].scores if stopping.patience is None else record.best_scores[0]
        return fitted, held_out.on_rows(work, *self._held_rows(), raw)

    def _held_rows(self) -> tuple[Dataset, Table]:
        [(data, _, columns)] = self.held
        assert columns is not None
        return data, columns

    def _conclude(self, fitted: Fitted, errors: Errors | None, leader: Trial | None) -> None:
        shift = self.shift
        if shift is None and self.past is not None:
            shift = np.zeros(fitted.model.task.n_outputs) + fitted.log.settings.get("shift", 0.0)
        elif shift is None:
            shift = np.zeros(fitted.model.task.n_outputs)
            if self.is_searched:
                shift = held_out.shift_for(self.work, fitted.model, errors)
        self.fitted = conclusion.with_curves(self.work, conclusion.shifted(fitted, shift), errors)
        if errors is not None:
            added = self.fitted.model.ensemble.start - fitted.model.ensemble.start
            self.fitted = Conclusion(self.work, self.split, leader).measured(
                self.fitted, errors, added
            )


def _workspace(
    plan: Plan, host: Host, examples: Examples, key: int, pool: Pool, crew: Crew
) -> Workspace:
    model, data = (
        replace(examples.model, calibration=None, forecast=None, baseline=None),
        examples.data,
    )
    heads = model.task.heads
    losses = plan.losses * (len(heads) // len(plan.losses))
    if plan.has_trees:
        losses = [
            sizes.adapted(loss, data.y[head.target], data, model.features.n_levels, pool)
            for head, loss in zip(heads, losses, strict=True)
        ]
    return Workspace(plan, host, model, data, examples.columns, losses, key, pool, crew)


def _check_resumable(plan: Plan, model: Model[Any]) -> None:
    wanted, n_rounds = plan["n_estimators"], len(model.ensemble.rounds)
    if isinstance(task := plan.task, RegressionTask) and task.levels != model.task.levels:
        raise ValueError(
            f"warm_start cannot change the list of quantile levels from {model.task.levels} to "
            f"{task.levels}; fit without warm_start"
        )
    if isinstance(task, SurvivalTask) and task != model.task:
        raise ValueError(f"warm_start cannot change loss from {model.task.loss!r} to {task.loss!r}")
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


def calibrated(plan: Plan, model: Model[Any], given: Given) -> Model[Any]:
    """The model, with its intervals or its survival curves estimated from these rows."""
    host = Host(plan, started=0.0)
    _, data, columns, *_ = reading.read(plan, host, given, model, True, "validation")
    with model.pool_for(columns, plan["n_jobs"]) as pool:
        work = Workspace(
            plan, host, model, data, columns, plan.losses, plan.draw_key(), pool, Crew(1)
        )
        if isinstance(model.task, SurvivalTask):
            return conclusion.with_baseline(work, model)
        found = held_out.on_rows(
            work, data, columns, model.ensemble.scores(data.table, data.offset, pool)
        )
        return replace(model, calibration=held_out.calibration(work, found), forecast=None)
