"""Fits the model that some settings describe, on all the rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.ahead import AnyBooster
from cgboost.boosting.blend import Blend, BlendMember
from cgboost.data.features import Features
from cgboost.model.fitted import Model, Settings
from cgboost.model.forest import Forest
from cgboost.runtime.arrays import Array
from cgboost.training import memory
from cgboost.training.blending import Team
from cgboost.training.boosters import Order, make_boosters
from cgboost.training.learners import learner_kind
from cgboost.training.workspace import Workspace


class Assembly(NamedTuple):
    model: Model[Any]
    trainer: AnyBooster | Blend  # adds the rounds to that model


def assemble(work: Workspace, teams: list[Team]) -> Assembly:
    """Everything but the rounds: the features, the tables and the boosters."""
    work.forget()
    if len(teams) == len(teams[0]) == 1:
        [assembly] = make_boosters([Order(work, teams[0][0][0])])
        return Assembly(*assembly)
    plain = work.model.features
    if len(teams) > 1 and len(teams) != len(work.data.y):
        raise ValueError(f"blend has members for {len(teams)} targets, but y does not have as many")
    works = [work] if len(teams) == 1 else list(map(work.of_target, range(len(teams))))
    orders = [Order(own, each) for own, team in zip(works, teams, strict=True) for each, _ in team]
    boosters = iter(make_boosters(orders))
    made = [[(*next(boosters), *member) for member in team] for team in teams]
    models = [model for team in made for model, *_ in team]
    derived = dict.fromkeys(each for model in models for each in model.features.derived)
    features = Features(plain.schema, plain.roles, (), list(derived))
    members = [
        [
            BlendMember(
                booster,
                weight / sum(each[-1] for each in team),
                candidate.settings["n_estimators"],
                _places(model.features, features),
            )
            for model, booster, candidate, weight in team
        ]
        for team in made
    ]
    # The members of a team learn from the same rows, and so start from the same constants.
    forest = Forest(
        np.concatenate([team[0][0].ensemble.start for team in made]), work.model.link, []
    )
    return Assembly(replace(work.model, features=features, ensemble=forest), Blend(forest, members))


def _places(part: Features, whole: Features) -> Array:
    """The number in `whole` of each of the features of `part`."""
    spans = dict(whole.spans)
    derived = [np.arange(spans[each].start, spans[each].stop) for each in part.derived]
    return np.concatenate([np.searchsorted(whole.inputs, part.inputs), *derived])


def resume(work: Workspace, settings: Settings) -> Assembly:
    """The workspace's model is a fitted one, and gets more rounds."""
    past, data, pool = work.model.ensemble, work.data, work.pool
    model = replace(work.model, ensemble=past.first(len(past.rounds)))
    recipe, scores, features = work.recipe(settings), memory.recall(past, data), model.features
    if not any(each.uses_target for each in features.derived):
        learner = learner_kind(work.plan, model, data, pool).learner(settings, recipe, pool)
        return Assembly(
            model, work.host.booster(model.ensemble, learner, recipe, data, pool, None, scores)
        )
    # These rows may be those whose targets some features have seen, so new trees must not use them.
    blind = [each for each in features.derived if not each.uses_target]
    dropped = features.dropped if len(features.inputs) + len(blind) else ()
    part = Features(features.schema, features.roles, dropped, blind)
    whole = Features(features.schema, features.roles, dropped, features.derived)
    if whole.count != features.count:  # it gains plain features, which come first
        model = replace(
            model, features=whole, ensemble=model.forest.renumbered(_places(features, whole))
        )
    offset = past.scores(data.table, data.offset, pool) if scores is None else scores
    data = data._replace(table=part.table(work.columns, pool), offset=offset)
    learner = learner_kind(work.plan, replace(model, features=part), data, pool).learner(
        settings, recipe, pool
    )
    added = Forest(np.zeros(past.n_outputs), past.link, [])
    booster = work.host.booster(added, learner, recipe._replace(fits_start=False), data, pool)
    return Assembly(
        model, Blend(model.ensemble, [[BlendMember(booster, 1.0, 1, _places(part, whole))]])
    )
