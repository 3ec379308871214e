"""The members of the final fit: from what a search chose, or from the parameters alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from cgboost.model.fitted import Settings
from cgboost.training.budget import Budget
from cgboost.training.families import NAMES
from cgboost.training.families.base import Spec
from cgboost.training.families.survey import Survey
from cgboost.training.families.wanted import Wanted
from cgboost.training.fitting import lines
from cgboost.training.fitting.member import Member, read
from cgboost.training.haste import QuickBudget
from cgboost.training.plan import is_auto
from cgboost.training.problem import Problem
from cgboost.training.search.choice import Choice, Chosen, Draft
from cgboost.training.search.defaults import Defaults
from cgboost.training.search.trials import Trial
from cgboost.training.validation.splitting import Split

_MOST_HASTE, _HIGHEST_RATE = 2.0, 0.6  # A time limit may ask so many times a trial's rate.
_BLEND_GROWTH = 1.2  # times a member's best count alone, since averaging undoes some overfit
_MARGIN_FOR_X_VAL = 1.2  # times a member's rounds, since X_val ends the blend where it is best
_FEW_ROUNDS = 30  # of a trial, that trees keep however large their kernel grows
_KERNEL_SHARE = 0.8  # of the time that the forests leave
_LITTLE_SLOWER = 0.6  # times a kept trial's rate
_QUICK_HASTE = 1.5  # A quick search's leader is fitted again if this many times its rate will do.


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


def from_choice(choice: Choice, budget: Budget, seconds: float | None) -> tuple[list[Member], bool]:
    """Also returns whether they can be fitted in `seconds`."""
    if choice.quick:
        return _in_haste(choice, choice.quick), True
    chosen, left = _beyond_draft(choice.members, choice.draft, budget, seconds)
    return _from_trials(chosen, choice, budget, left)


def _beyond_draft(
    chosen: Chosen, draft: Draft | None, budget: Budget, seconds: float | None
) -> tuple[Chosen, float | None]:
    """With as large a kernel as is wanted and affordable, and the seconds that this leaves."""
    if draft is None or not any(draft.spec in trial.member.derived for trial, _ in chosen):
        return chosen, seconds
    size, unit = draft.size, budget.all_rows * draft.seconds / draft.spec.size
    if seconds is not None and unit:
        spare = seconds - math.fsum(trial.expense.refit_seconds() for trial, _ in chosen)
        size = max(min(size, _KERNEL_SHARE * spare / unit), draft.spec.size)
        seconds -= size * unit
    spec = replace(draft.spec, size=round(size, 2))

    def finer(trial: Trial) -> Trial:
        if draft.spec not in trial.member.derived:
            return trial
        # A larger kernel leaves the trees less to correct.
        share = max(draft.spec.size / size, min(_FEW_ROUNDS / trial.n_rounds, 1))
        return trial._replace(
            member=trial.member.with_spec(draft.spec, spec),
            n_splits=round(share * trial.n_splits),
            expense=trial.expense._replace(n_best=round(share * trial.n_rounds)),
        )

    return [(finer(trial), weight) for trial, weight in chosen], seconds


def _in_haste(choice: Choice, budget: QuickBudget) -> list[Member]:
    """The heaviest members that time allows are fitted on all the rows, and the rest are kept."""
    seconds = budget.seconds_left()
    again, kept = _parted(choice, budget, seconds)
    if not again:
        return as_they_are(kept, budget)
    finer, spare = _beyond_draft(again, choice.draft, budget, seconds)
    members, _ = _from_trials(finer, choice, budget, spare)
    leader = again[0][0]
    haste = members[0].settings["learning_rate"] / leader.expense.rate
    is_long_table = math.isinf(seconds)  # Nothing else makes an unlimited search a quick one.
    if is_long_table and haste > _LITTLE_SLOWER and not any(it.uses("kernel") for it, _ in again):
        return as_they_are(choice.members, budget)
    if haste > 1 and not leader.uses("kernel"):
        # A forest in such haste is no better than its trial, but their mean is.
        members[0] = members[0]._replace(weight=members[0].weight / 2)
        kept.append((leader, members[0].weight))
    return members + as_they_are(kept, budget)


def _parted(choice: Choice, budget: QuickBudget, seconds: float) -> tuple[Chosen, Chosen]:
    """The members that can be fitted again in these seconds, and the others."""
    again, kept, draft = Chosen(), Chosen(), choice.draft
    kernel_seconds = draft.seconds if draft else 0.0  # The first member to use it pays for all.
    for trial, weight in choice.members:
        uses_draft = draft is not None and draft.spec in trial.member.derived
        if uses_draft and not trial.member.has_trees:
            trial = trial._replace(expense=trial.expense._replace(setup_seconds=0.0))
        needed = trial.expense.best_seconds()
        if uses_draft:
            needed += kernel_seconds
        elif trial.member.has_trees and not again:
            needed /= _QUICK_HASTE
        if budget.all_rows * needed >= seconds:
            kept.append((trial, weight))
            continue
        again.append((trial, weight))
        seconds -= budget.all_rows * needed
        kernel_seconds = 0.0 if uses_draft else kernel_seconds
    return again, kept


def as_they_are(chosen: Chosen, budget: QuickBudget) -> list[Member]:
    return [
        trial.member.changed(n_estimators=trial.n_rounds)._replace(
            weight=weight, held_out=budget.held_share, done=trial.kept
        )
        for trial, weight in chosen
    ]


def _from_trials(
    chosen: Chosen, choice: Choice, budget: Budget, seconds: float | None
) -> tuple[list[Member], bool]:
    holdouts, defaults = choice.holdouts, choice.defaults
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
        if seconds is not None and math.isfinite(seconds):
            needed = budget.least_rate([each.expense for each in trials], growth, seconds)
            highest = min(trial_rate * (_MOST_HASTE if len(chosen) == 1 else 1), _HIGHEST_RATE)
            highest = rate if "learning_rate" in defaults.given else highest
            rate, is_affordable = max(rate, min(needed, highest)), needed <= max(highest, rate)
        if is_affordable or len(chosen) == 1 or choice.quick:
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
