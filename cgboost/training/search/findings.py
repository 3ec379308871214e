"""Runs a fit's searches, and gathers what they chose."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.training.budget import Budget
from cgboost.training.fitting.fold import Fold, SharedFeatures
from cgboost.training.fitting.member import Member
from cgboost.training.fitting.out_of_fold import OutOfFold
from cgboost.training.problem import Problem
from cgboost.training.search import final
from cgboost.training.search.choice import Choice
from cgboost.training.search.search import Search
from cgboost.training.validation.splitting import Split

_SEARCHES_FOR_TWO_USES = 4  # that a time limit must allow
_ONE_TRIAL = 0.1  # the effort of trying one given member


class Finding(NamedTuple):
    """One choice, or one for each target, since targets may differ in noise and in size."""

    split: Split
    choices: list[Choice]

    def held_out(self, problem: Problem) -> OutOfFold:
        # Targets that were searched apart are compared on the folds that all of them used.
        scores = [np.vstack(it) for it in zip(*(it.scores for it in self.choices), strict=False)]
        holdouts = self.choices[0].holdouts[: len(scores)]
        found = OutOfFold.of_folds(problem, holdouts, scores, self.split.of_first(len(holdouts)))
        return replace(found, is_by_chance=all(choice.is_by_chance for choice in self.choices))


def search(whole: Fold, split: Split, budget: Budget) -> list[Finding]:
    """A dated table gets a second finding, for its other use."""
    plan, n_targets = whole.problem.plan, len(whole.problem.data.y)
    may_blend = plan.has_trees and plan["blend"] is not None
    is_apart = may_blend and plan.scorer is None and budget.may_search_apart(n_targets)
    n_searches, jobs = n_targets if is_apart else 1, [(whole, split)]
    if (other := split.other) and budget.may_search_apart(_SEARCHES_FOR_TWO_USES * n_searches):
        effort = whole.problem.effort * (other.effort if other.may_differ else _ONE_TRIAL)
        jobs.append((Fold(replace(whole.problem, panel=other.panel, effort=effort)), other))
    efforts = [fold.problem.effort for fold, _ in jobs for _ in range(n_searches)]
    done, findings = list[Choice](), list[Finding]()
    for fold, own_split in jobs:
        shared = SharedFeatures(fold)
        for target in range(n_searches):
            own = fold.of_target(target, shared) if n_searches > 1 else fold
            leaders = [each.members[0][0].expense if each.members else None for each in done]
            n_trials = sum(len(each.on_a_sample + each.trials) for each in done)
            part = budget.of_search(own.problem.size, efforts, leaders, n_trials)
            most = part.most_members(own.problem.effort) if may_blend else 1
            one = Search(own, own_split, part)
            done.append(one.run_beside(done[target], most) if findings else one.run(most))
        findings.append(Finding(own_split, done[-n_searches:]))
        if any(each.was_stopped for each in done) and plan["time_limit"] is None:
            break
    return findings


def members(findings: list[Finding], budget: Budget) -> tuple[list[Member], bool]:
    """Those of the final fit, and whether there is time to fit them."""
    owing = [choice for finding in findings for choice in finding.choices if choice.members]
    total = sum(choice.members[0][0].expense.refit_seconds() for choice in owing) or 1.0
    found, is_affordable, seconds = list[Member](), True, budget.seconds_left()
    for target in range(n_targets := len(findings[0].choices)):
        uses = [(it.split, it.choices[target]) for it in findings if it.choices[target].members]
        for split, choice in uses:
            share = seconds and seconds * choice.members[0][0].expense.refit_seconds() / total
            own, fits = final.from_choice(choice, budget, share)
            role: dict[str, Any] = {"target": target} if n_targets > 1 else {}
            role |= {"time": split.time, "is_later": split.is_forward} if uses[1:] else {}
            if uses[1:] and (depth := choice.defaults.given.get("max_depth")):
                own = [
                    member.changed(max_depth=depth - 1)._replace(done=None) for member in own
                ]  # The root takes one.
            found += [member._replace(**role) for member in own]
            is_affordable &= fits
    return found, is_affordable


def trials(findings: list[Finding]) -> list[dict[str, Any]]:
    return [
        trial.summary()
        | {"weight": sum((w for it, w in choice.members if it is trial), 0.0)}
        | ({"use": split.use} if findings[1:] else {})
        for split, choices in findings
        for choice in choices
        for trial in choice.on_a_sample + choice.trials
    ]
