"""A warm start: more rounds for a fitted model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.boosting.blend import Blend, BlendMember
from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import Record
from cgboost.features.features import Features
from cgboost.model.fitted import FitLog, Fitted, Model, Settings
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.training.fitting import memory
from cgboost.training.fitting.learners import learner_kind
from cgboost.training.fitting.stage import Trainer, places
from cgboost.training.plan import Plan
from cgboost.training.problem import Problem
from cgboost.training.tasks import rules_of


def check(plan: Plan, model: Model[Any]) -> None:
    wanted, n_rounds = plan["n_estimators"], len(model.ensemble.rounds)
    rules_of(plan, model).check_resumable()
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


def record_of(log: FitLog) -> Record:
    record, n_rounds = Record(), len(log.step_sizes)
    record.history = {
        name: figures[:n_rounds].tolist()
        for name, figures in log.history.items()
        if not name.startswith("trial_")
    }
    record.steps = log.step_sizes.tolist()
    return record


def booster(problem: Problem, settings: Settings) -> tuple[Model[Any], Booster[Any] | Blend]:
    """The problem's model is a fitted one. Returns a copy, and what adds rounds to that."""
    past, data, pool, plan = problem.model.ensemble, problem.data, problem.pool, problem.plan
    model = replace(problem.model, ensemble=past.first(len(past.rounds)))
    recipe, scores, features = problem.recipe(settings), memory.recall(past, data), model.features
    if not any(each.uses_target for each in features.derived):
        learner = learner_kind(plan, model, data).learner(settings, recipe, pool)
        return model, problem.host.booster(
            model.ensemble, learner, recipe, data, pool, None, scores
        )
    # These rows may be those whose targets some features have seen, so new trees must not use them.
    blind = [each for each in features.derived if not each.uses_target]
    dropped = features.dropped if len(features.inputs) + len(blind) else ()
    part = Features(features.schema, features.roles, dropped, blind)
    whole = Features(features.schema, features.roles, dropped, features.derived)
    if whole.count != features.count:  # it gains plain features, which come first
        forest = model.forest.renumbered(places(features, whole))
        model = replace(model, features=whole, ensemble=forest)
    offset = past.scores(data.table, data.offset, pool) if scores is None else scores
    data = data._replace(table=part.table(problem.columns, pool), offset=offset)
    table = learner_kind(plan, replace(model, features=part), data)
    added = Forest(np.zeros(past.n_outputs), past.link, [])
    learner = table.learner(settings, recipe, pool)
    more = problem.host.booster(added, learner, recipe._replace(fits_start=False), data, pool)
    return model, Blend(model.ensemble, [[BlendMember(more, 1.0, 1, places(part, whole))]])


def remember(fitted: Fitted, trainer: Trainer, problem: Problem) -> None:
    """Keeps the scores for the next warm start, if the model has all the rounds that were run."""
    model, booster, validation = trainer
    ensemble = fitted.model.ensemble
    if len(ensemble.rounds) == len(model.ensemble.rounds) and isinstance(booster, Booster):
        if not any(each.uses_target for each in model.features.derived):
            memory.remember(ensemble, problem.data._replace(table=booster.table), booster.scores)
        if validation is not None:
            memory.remember(ensemble, validation.evaluator.data, validation.scores)
