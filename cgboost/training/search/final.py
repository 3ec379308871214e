"""The members of the final fit: from what a search chose, or from the parameters alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from cgboost.model.fitted import Settings
from cgboost.training.budget import Budget
from cgboost.training.families import NAMES
from cgboost.training.families.base import Spec
from cgboost.training.families.survey import Survey
from cgboost.training.families.wanted import Wanted
from cgboost.training.fitting import lines
from cgboost.training.fitting.member import Member, read
from cgboost.training.plan import is_auto
from cgboost.training.problem import Problem
from cgboost.training.search.defaults import Defaults
from cgboost.training.search.trials import Trial
from cgboost.training.validation.folds import Holdout
from cgboost.training.validation.splitting import Split

_MOST_HASTE, _HIGHEST_RATE = 2.0, 0.6  # A time limit may ask so many times a trial's rate.
_BLEND_GROWTH = 1.2  # times a member's best count alone, since averaging undoes some overfit
_MARGIN_FOR_X_VAL = 1.2  # times a member's rounds, since X_val ends the blend where it is best


def given_members(
    wanted: Wanted, settings: Settings, given: Settings, specs: Sequence[Spec]
) -> list[Member]:
    """Those of a blend that the user gave, if any."""
    entries = wanted.survey.problem.plan.parameters.get("blend")
    if entries is None or is_auto(entries) or not len(entries):
        return []
    members = read(list(entries), settings, given, specs, wanted.survey.schema)
    for member in members:
        lines.check(member, wanted.survey.problem.model.features)
    return members


def without_search(problem: Problem, defaults: Defaults, split: Split) -> list[Member]:
    """With nothing to validate on, "auto" derives only what cannot well do harm."""
    wanted, settings, trend = Wanted(Survey(problem, split.order)), defaults.plain(), None
    specs = list(wanted.always())
    if not is_auto(problem.plan.parameters.get("derived_features")):
        specs += [spec for name in NAMES for spec in wanted.specs(name, wanted.survey)]
        trend = split.time if "trend" in wanted.names else None
    if members := given_members(wanted, settings, defaults.given, specs):
        return members
    member = Member(settings, tuple(dict.fromkeys(specs)), (), trend)
    lines.check(member, problem.model.features)
    return [member]


def as_they_are(chosen: list[tuple[Trial, float]], held_out: float) -> list[Member]:
    """A quick search's trials, which learned from all but this share of the rows."""
    return [
        trial.member.changed(n_estimators=trial.n_rounds)._replace(
            weight=weight, held_out=held_out, done=trial.kept
        )
        for trial, weight in chosen
    ]


def from_trials(
    chosen: list[tuple[Trial, float]],
    holdouts: list[Holdout],
    defaults: Defaults,
    budget: Budget,
    seconds: float | None,
) -> tuple[list[Member], bool]:
    """Also returns whether they can be fitted in `seconds`."""
    problem, growth = defaults.problem, _MARGIN_FOR_X_VAL
    if holdouts:  # More rows bear a little more fitting.
        n_learning = problem.host.peers.sum(sum(len(each.train) for each in holdouts))
        growth = 1 + (1 - n_learning / (len(holdouts) * problem.size.n_rows)) / 2
        growth *= _BLEND_GROWTH if len(chosen) > 1 else 1
    trial_rate = chosen[0][0].expense.rate
    while True:
        trials, is_affordable = [trial for trial, _ in chosen], True
        size = sum(each.n_rounds for each in trials), sum(each.n_splits for each in trials)
        rate = defaults.final_rate(trial_rate, *size, len(chosen) > 1)
        if seconds is not None:
            needed = budget.least_rate([each.expense for each in trials], growth, seconds)
            highest = min(trial_rate * (_MOST_HASTE if len(chosen) == 1 else 1), _HIGHEST_RATE)
            highest = rate if "learning_rate" in defaults.given else highest
            rate, is_affordable = max(rate, min(needed, highest)), needed <= max(highest, rate)
        if is_affordable or len(chosen) == 1:
            break
        chosen = chosen[:-1]
    members, is_stopped_by_x_val = [], not holdouts and problem.plan["n_iter_no_change"] is not None
    for trial, weight in chosen:
        n_rounds = max(round(trial.n_rounds * trial_rate / rate * growth), 1)
        if is_stopped_by_x_val and len(chosen) == len(problem.data.y) == 1:
            n_rounds = math.ceil(trial.member.settings["n_estimators"] * trial_rate / rate)
        member = trial.member.changed(n_estimators=n_rounds, learning_rate=rate)
        if min(trial.record.history["train_loss"]) >= trial.start_loss:
            # With nothing to learn, samples would only jitter the start.
            member = member.changed(subsample=defaults.given.get("subsample", 1.0))
        members.append(member._replace(weight=weight))
    return members, is_affordable
