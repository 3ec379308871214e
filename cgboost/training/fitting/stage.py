"""One run of rounds on some folds. Trials, timing runs and the final fit all come here."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.ahead import Ahead, AnyBooster
from cgboost.boosting.blend import Blend, BlendMember
from cgboost.boosting.booster import Booster
from cgboost.boosting.learner import Learner
from cgboost.boosting.loop import Record, Stopping, boost
from cgboost.boosting.recorded import Recorded
from cgboost.boosting.validation import OtherRows, OwnRows, Validation
from cgboost.features.features import Features
from cgboost.model.fitted import FitLog, Fitted, Model
from cgboost.model.forest import Forest
from cgboost.model.line import steps
from cgboost.model.period import Period
from cgboost.model.tree import lone_leaf
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.budget import Budget
from cgboost.training.fitting import lines, memory
from cgboost.training.fitting.fold import Fold, SharedFeatures
from cgboost.training.fitting.learners import LearnerKind
from cgboost.training.fitting.member import Member, by_target
from cgboost.training.problem import Problem
from cgboost.training.progress import Heading, Stage

# Boosters that run at once each need their own working memory. Beyond these sizes, of one table
# and of all of them, they take turns, and the threads share each tree.
_MOST_CELLS, _MOST_CELLS_IN_ALL = 10_000_000, 100_000_000
_FOLD_LEAD, _MEMBER_LEAD = 3, 16  # rounds; a trial may stop at any time, but a blend rarely does


class Trainer(NamedTuple):
    """A model in training on one fold."""

    model: Model[Any]
    booster: Any  # an `AnyBooster` or a `Blend`, which adds the rounds to that model
    validation: Validation | None


def trainers(members: list[Member], folds: list[Fold]) -> list[Trainer]:
    """Everything but the rounds, for one member on many folds or for a blend on one."""
    if len(members) > 1:
        [fold] = folds
        return [validated(fold, *_blend(members, fold))]
    made = _boosters([(members[0], fold) for fold in folds])
    return [validated(fold, *each) for fold, each in zip(folds, made, strict=True)]


def validated(fold: Fold, model: Model[Any], booster: Any) -> Trainer:
    held, pool, ensemble = fold.held, fold.problem.pool, model.ensemble
    if held is None:
        return Trainer(model, booster, None)
    if held.rows is not None:
        return Trainer(model, booster, OwnRows(fold.evaluator(model), booster, held.rows))
    assert held.columns is not None
    data = held.data._replace(table=model.features.table(held.columns, pool))
    if (scores := memory.recall(fold.problem.model.ensemble, data)) is None:
        scores = ensemble.scores(data.table, data.offset, pool)
    validation = OtherRows(fold.evaluator(model, data), ensemble, data.table, scores, pool)
    return Trainer(model, booster, validation)


def run_stage(
    problem: Problem,
    made: list[Trainer],
    stopping: Stopping,
    budget: Budget | None,
    heading: Heading | None,
    log: FitLog,
    record: Record | None = None,
) -> tuple[Stage, bool]:
    """Also returns whether a callback or the clock stopped it. A warm start has a `record`."""
    stage = Stage(heading, made[0].model, log, record or Record(), stopping, problem.target is None)
    callbacks = budget.alarm(is_final=not stage.is_trial) if budget else []
    callbacks += problem.host.callbacks(stage)
    boosters = [each.booster for each in made]
    validations = [each.validation for each in made if each.validation]
    was_stopped = boost(boosters, validations, stage.record, stopping, callbacks)
    problem.scheduler.dismiss()
    return stage, was_stopped


def _blend(members: list[Member], fold: Fold) -> tuple[Model[Any], Blend]:
    problem, blends, folds = fold.problem, by_target(members), [fold]
    if len(blends) > 1:
        if len(blends) != len(problem.data.y):
            raise ValueError(
                f"blend has members for {len(blends)} targets, but y does not have as many"
            )
        shared = SharedFeatures(fold)
        folds = [fold.of_target(target, shared) for target in range(len(blends))]
    made = _boosters([(member, folds[member.target or 0]) for member in members])
    derived = dict.fromkeys(each for model, _ in made for each in model.features.derived)
    features = Features(problem.model.schema, problem.model.features.roles, (), list(derived))
    parts: list[list[BlendMember]] = [[] for _ in blends]
    time = next((each.time for each in members if each.time is not None), None)
    later = None
    if time is not None:
        later = Period(features.inputs.tolist().index(time), problem.last_time(time), True)
    for member, (model, booster) in zip(members, made, strict=True):
        fellows = [it for it in blends[member.target or 0] if it.is_later == member.is_later]
        # The last bits of the built-in `sum` depend on Python's version.
        weight = member.weight / math.fsum(each.weight for each in fellows)
        n_rounds, own = member.settings["n_estimators"], places(model.features, features)
        period = None if member.time is None else later and later._replace(is_later=member.is_later)
        parts[member.target or 0].append(BlendMember(booster, weight, n_rounds, own, period))
    start = np.concatenate(
        [_start([it for it in own if it.period != later] or own) for own in parts]
    )
    forest = Forest(start, problem.model.link, [])
    if later is not None:
        starts = [_start([it for it in own if it.period == later] or own) for own in parts]
        forest.lines = steps(later, np.concatenate(starts) - start)
    return replace(problem.model, features=features, ensemble=forest), Blend(forest, parts)


def _start(members: list[BlendMember]) -> Floats:
    """Members without lines share one start, which this form of the mean keeps to the bit."""
    first = members[0].booster.model.start
    return first + sum(it.weight * (it.booster.model.start - first) for it in members)


def places(part: Features, whole: Features) -> Array:
    """The number in `whole` of each of the features of `part`."""
    spans = dict(whole.spans)
    derived = [np.arange(spans[each].start, spans[each].stop) for each in part.derived]
    return np.concatenate([np.searchsorted(whole.inputs, part.inputs), *derived])


def may_run_at_once(problem: Problem, n_boosters: int) -> bool:
    """A user's own loss is never called from other threads, and a time limit needs one pace."""
    # Derived features, scores and histograms count as the cells that would take as much memory.
    matrix, n_outputs = problem.data.table.matrix, problem.model.task.n_outputs
    n_cells = matrix.n_entries + (16 + 6 * n_outputs) * matrix.n_rows + 32 * matrix.n_columns
    return (
        problem.scheduler.n_threads > 1
        and problem.plan.has_trees
        and problem.plan["time_limit"] is None
        and problem.plan.has_builtin_loss
        and n_cells <= min(_MOST_CELLS, _MOST_CELLS_IN_ALL // n_boosters)
    )


def _recorded(done: Fitted) -> tuple[Model[Any], Any]:
    model, log = done
    booster = Recorded(model.ensemble, log.step_sizes, log.history["train_loss"])
    return replace(model, ensemble=booster.model), booster


def _boosters(jobs: list[tuple[Member, Fold]]) -> list[tuple[Model[Any], AnyBooster]]:
    """One for each job, with the model that it is making."""
    first = jobs[0][1].problem
    if any(member.done for member, _ in jobs):
        new = iter(_boosters(own) if (own := [it for it in jobs if not it[0].done]) else ())
        return [_recorded(member.done) if member.done else next(new) for member, _ in jobs]
    without = functools.cache(Fold.without)
    jobs = [(it, without(fold, it.held_out) if it.held_out else fold) for it, fold in jobs]
    for fold in dict.fromkeys(fold for _, fold in jobs):
        fold.keep_tables([member for member, own in jobs if own is fold])
    are_parallel = len(jobs) > 1 and may_run_at_once(first, len(jobs))
    learners: dict[tuple[LearnerKind, str], Learner[Any]] = {}

    def make(job: tuple[Member, Fold], pool: Pool) -> tuple[Model[Any], Booster[Any]]:
        member, fold = job
        table, recipe = fold.table(member, pool), fold.problem.recipe(member.settings)
        ensemble = table.empty_ensemble(fold.train)
        # Folds that take turns on one table share a learner, and its memory.
        key = table, repr(member.settings)
        learner: Any = None
        if member.has_trees and (are_parallel or (learner := learners.get(key)) is None):
            learner = learners[key] = table.learner(member.settings, recipe, pool, are_parallel)
        booster = first.host.booster(ensemble, learner, recipe, table.data, pool, fold.train)
        if member.line is not None:
            lines.add(booster, member, table.model.features, fold.problem)
        if not member.has_trees:
            booster.empty_round = [lone_leaf()] * ensemble.n_outputs
        return replace(table.model, ensemble=ensemble), booster

    if not are_parallel:
        return [make(job, first.pool) for job in jobs]
    made: list[tuple[Model[Any], AnyBooster]] = []
    for (model, booster), (member, fold) in zip(
        first.scheduler.map(make, jobs, first.pool), jobs, strict=True
    ):
        is_trial, n_rounds = (
            fold.holdout is not None and not member.held_out,
            member.settings["n_estimators"],
        )
        lead = _FOLD_LEAD if is_trial else _MEMBER_LEAD
        made.append((model, Ahead(booster, first.scheduler, n_rounds, lead, is_trial)))
    return made
