"""Which trials make the blend. A choice must gain more than chance would."""

from __future__ import annotations

import math
from typing import NamedTuple

from cgboost.boosting.validation import Evaluator, cost_of, pooled
from cgboost.model.fitted import Fitted
from cgboost.runtime.arrays import Floats
from cgboost.training.families.kernel import KernelSpec
from cgboost.training.haste import QuickBudget
from cgboost.training.plan import Plan
from cgboost.training.search import weighing
from cgboost.training.search.defaults import Defaults
from cgboost.training.search.trials import Trial
from cgboost.training.validation.folds import Holdout

_ERRORS_FOR_FEATURES, _ERRORS_FOR_A_CHOICE = 1.0, 2.6  # standard errors, that each must gain

Chosen = list[tuple[Trial, float]]  # with their weights, the heaviest first


class Draft(NamedTuple):
    """A small kernel, which stands in for a larger one in the trials."""

    spec: KernelSpec
    size: float  # that the final fit should give it
    seconds: float  # that the draft took to learn


class Choice(NamedTuple):
    members: Chosen
    trials: list[Trial]
    on_a_sample: list[Trial]  # earlier ones, which chose the members for `trials`
    holdouts: list[Holdout]  # none with X_val
    scores: list[Floats]  # the blend's, for each fold's held-out rows
    best_model: Fitted | None  # the best trial's
    was_stopped: bool
    cost: float
    defaults: Defaults
    is_by_chance: bool = False  # No trial was clearly better than a constant.
    quick: QuickBudget | None = None  # if the search was a quick one
    draft: Draft | None = None


class Weighed(NamedTuple):
    members: Chosen
    scores: list[Floats]
    cost: float


class Chooser(NamedTuple):
    plan: Plan
    evaluators: list[Evaluator]
    is_forward: bool
    is_quick: bool

    def is_useful(self, scores: list[Floats], cost: float) -> bool:
        """Whether these clearly beat a constant, as far as shuffled folds and a loss can tell."""
        if self.plan.scorer or self.is_forward:
            return True
        nothing = list(map(weighing.constant, self.evaluators))
        gain = cost_of(pooled(self.evaluators, nothing)) - cost
        return weighing.is_clear(gain, scores, nothing, self.evaluators, _ERRORS_FOR_A_CHOICE)

    def choose(self, trials: list[Trial], most_members: int) -> tuple[Weighed, bool]:
        """The blend, and whether no trial was clearly better than a constant."""
        allowed = [it for it in trials if not it.is_ruled_out]
        ranked = sorted(allowed, key=lambda it: it.cost)
        if ranked[0].member.trend is not None:  # A level member would fall further behind each day.
            ranked = [trial for trial in ranked if trial.member.trend is not None]
        scale = scale_of(min(ranked, key=lambda it: not it.member.has_trees))
        evaluators = self.evaluators
        if callable(self.plan["scoring"]):  # It may predict any rows, but no blend exists.
            evaluators = [Evaluator(each.data, each.heads, None) for each in evaluators]

        def weighed(trials: list[Trial]) -> Weighed:
            scores = [trial.record.best_scores for trial in trials]
            are_lines = [not trial.member.has_trees for trial in trials]
            # A quick search's few held rows may lack the rare ones that a line alone gets wrong.
            second = are_lines.index(False) if self.is_quick else 0
            weights, blended, cost = weighing.weigh(
                scores, evaluators, most_members, scale, are_lines, second
            )
            return Weighed([(trials[place], it) for place, it in weights.items()], blended, cost)

        best, always = weighed(ranked), {*trials[0].member.derived}
        plain = [it for it in ranked if {*it.member.derived} <= always]
        if plain and any(not {*it.member.derived} <= always for it, _ in best.members):
            simpler = weighed(plain)
            scores, gain = (best.scores, simpler.scores), simpler.cost - best.cost
            if not weighing.is_clear(gain, *scores, evaluators, _ERRORS_FOR_FEATURES):
                best = simpler
        if self.is_useful(best.scores, best.cost):
            return best, False
        # Where nothing clearly beats a constant, the best of many trials is only the luckiest.
        return weighed(allowed[:1]), True


def scale_of(trial: Trial) -> float:
    """The size of its cost. A loss may hold a constant, so how far it fell counts as well."""
    costs = trial.record.history["validation_loss"]
    return min(abs(trial.cost), 3 * (costs[0] - min(costs)) or math.inf)
