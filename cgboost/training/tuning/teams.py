"""The forests of the final fit: from what a search chose, or from the parameters alone."""

from __future__ import annotations

import math

from cgboost.training import blending, clock
from cgboost.training.blending import Team
from cgboost.training.derivation.auditions import Auditions
from cgboost.training.derivation.proposals import Proposals
from cgboost.training.derivation.specs import Spec
from cgboost.training.plan import is_auto
from cgboost.training.tuning.defaults import Defaults
from cgboost.training.tuning.search import Choice
from cgboost.training.tuning.trials import Trial
from cgboost.training.validation.splitting import Split
from cgboost.training.workspace import Candidate, Workspace

_LEARNED_FAMILIES = ("arithmetic", "statistics", "linear", "kernel", "words")
_MOST_HASTE = 2.0  # times a trial's rate, that a time limit may ask of the final fit
_BLEND_GROWTH = 1.2  # times a member's best count alone, since averaging undoes some overfit
_MARGIN_FOR_X_VAL = 1.2  # times a member's rounds, since X_val ends the blend where it is best


def without_search(work: Workspace, defaults: Defaults, split: Split) -> list[Team]:
    """With nothing to validate on, "auto" derives only what cannot well do harm."""
    plan, settings = work.plan, defaults.plain()
    if not plan.has_trees:
        return [[(Candidate(settings), 1.0)]]
    host, schema = work.host, work.model.schema
    proposals = Proposals(plan, work.model, work.columns, host.peers, host.is_cluster, split.order)
    specs: list[Spec] = proposals.always()
    trend = None
    if not is_auto(plan["derived_features"]):
        if families := [name for name in _LEARNED_FAMILIES if name in proposals.families]:
            auditions = Auditions(work, None, defaults.row_hessian)
            gains = auditions.column_gains()
            specs += [
                spec for name in families for spec in auditions.propose(name, proposals, gains)
            ]
        if "trend" in proposals.families and split.time is not None:
            trend = split.time
    if is_auto(members := plan["blend"]) or members is None or not len(members):
        planned = [[(Candidate(settings, tuple(dict.fromkeys(specs)), (), trend), 1.0)]]
    else:
        planned = blending.read(list(members), settings, defaults.given, specs, schema)
    for candidate, _ in (member for team in planned for member in team):
        blending.check(candidate, work, proposals)
    return planned


def from_choices(
    choices: list[Choice], defaults: Defaults, work: Workspace, seconds: float | None
) -> tuple[list[Team], bool]:
    """Returns the teams, and whether they can be fitted in `seconds`."""
    share = None if seconds is None else seconds / len(choices)
    planned = [_team(choice, defaults, work, share) for choice in choices]
    return [team for team, _ in planned], all(is_affordable for _, is_affordable in planned)


def _team(
    choice: Choice, defaults: Defaults, work: Workspace, seconds: float | None
) -> tuple[Team, bool]:
    members, growth = choice.members, _MARGIN_FOR_X_VAL
    if choice.folds:  # more rows bear a little more fitting
        n_learning = work.host.peers.sum(sum(len(fold.train) for fold in choice.folds))
        growth = 1 + (1 - n_learning / (len(choice.folds) * defaults.n_rows)) / 2
        growth *= _BLEND_GROWTH if len(members) > 1 else 1
    trial_rate = members[0][0].candidate.settings["learning_rate"]
    while True:
        trials = [trial for trial, _ in members]
        rate = defaults.final_rate(trial_rate, *_size(trials), len(members) > 1)
        is_affordable = True
        if seconds is not None:
            needed = _least_rate(trials, growth, seconds)
            highest = (
                rate
                if "learning_rate" in defaults.given
                else min(trial_rate * (_MOST_HASTE if len(members) == 1 else 1), 0.6)
            )
            rate, is_affordable = max(rate, min(needed, highest)), needed <= max(highest, rate)
        if is_affordable or len(members) == 1:
            break
        members = members[:-1]
    team, is_stopped_by_x_val = [], not choice.folds and work.plan["n_iter_no_change"] is not None
    for trial, weight in members:
        n_rounds = max(round(trial.n_rounds * trial_rate / rate * growth), 1)
        if is_stopped_by_x_val and len(members) == len(work.data.y) == 1:
            n_rounds = math.ceil(trial.candidate.settings["n_estimators"] * trial_rate / rate)
        candidate = trial.candidate.changed(n_estimators=n_rounds, learning_rate=rate)
        if min(trial.record.history["train_loss"]) >= trial.start_loss:
            # With nothing to learn, samples would only jitter the start.
            candidate = candidate.changed(subsample=defaults.given.get("subsample", 1.0))
        team.append((candidate, weight))
    return team, is_affordable


def _size(trials: list[Trial]) -> tuple[int, int]:
    return sum(trial.n_rounds for trial in trials), sum(trial.n_splits for trial in trials)


def _least_rate(trials: list[Trial], growth: float, seconds: float) -> float:
    """The lowest learning rate at which these forests can be fitted on all the rows in time."""
    left = seconds / clock.ALL_ROWS - sum(trial.pace.setup for trial in trials)
    at_their_rate = growth * sum(trial.n_rounds * trial.pace.round for trial in trials)
    rate = trials[0].candidate.settings["learning_rate"] * at_their_rate
    return math.ceil(1000 * rate / left) / 1000 if left > 0 else math.inf
