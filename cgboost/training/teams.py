"""The forests of the final fit: from what a search chose, or from the parameters alone."""

from __future__ import annotations

import math

from cgboost.training import blending
from cgboost.training.blending import Team
from cgboost.training.defaults import Defaults
from cgboost.training.derivation.auditions import Auditions
from cgboost.training.derivation.proposals import Proposals
from cgboost.training.derivation.specs import Spec
from cgboost.training.plan import is_auto
from cgboost.training.search import Choice
from cgboost.training.splitting import Split
from cgboost.training.trials import Trial
from cgboost.training.workspace import Candidate, Workspace

_LEARNED_FAMILIES = ("arithmetic", "statistics", "linear", "kernel", "words")
_MOST_HASTE = 3.0  # times a trial's rate, that a time limit may ask of the final fit
_MARGIN_FOR_X_VAL = 1.2  # times a member's rounds, since X_val ends the blend where it is best


def without_search(work: Workspace, defaults: Defaults, split: Split) -> list[Team]:
    """With nothing to validate on, "auto" derives only what cannot well do harm."""
    plan, settings = work.plan, defaults.plain()
    if not plan.has_trees:
        return [[(Candidate(settings), 1.0)]]
    host, schema = work.host, work.model.schema
    proposals = Proposals(plan, work.model, work.columns, host.peers, host.is_cluster, split.order)
    specs: list[Spec] = [*proposals.given, *proposals.calendar()]
    trend = None
    if is_auto(plan["derived_features"]):
        specs += proposals.words(only_needed=True)
    else:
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
        _check(candidate, work, proposals)
    return planned


def _check(candidate: Candidate, work: Workspace, proposals: Proposals) -> None:
    features, trend = work.model.features, candidate.trend
    if len({*features.inputs.tolist()} - {*candidate.dropped}) + len(candidate.derived) == 0:
        raise ValueError("blend has a member that drops every column")
    if trend is not None and (
        not proposals.is_free[trend]
        or trend in candidate.dropped
        or features.schema.n_levels[trend]
        or work.model.task.heads[0].are_classes
    ):
        raise ValueError(
            f"there can be no trend along {features.schema.label(trend)}: it needs a column of "
            "times or numbers that is a feature and is not monotone, and at most two classes"
        )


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
    trial_rate = members[0][0].candidate.settings["learning_rate"]
    while True:
        distance = trial_rate * sum(trial.n_rounds for trial, _ in members)
        rate, is_affordable = defaults.final_rate(distance, len(members) > 1), True
        if seconds is not None:
            needed = _least_rate([trial for trial, _ in members], growth, seconds)
            highest = (
                rate
                if "learning_rate" in defaults.given
                else min(trial_rate * (_MOST_HASTE if len(members) == 1 else 1.5), 0.6)
            )
            rate, is_affordable = max(rate, min(needed, highest)), needed <= max(highest, rate)
        if is_affordable or len(members) == 1:
            break
        members = members[:-1]
    team = []
    for trial, weight in members:
        n_rounds = max(round(trial.n_rounds * trial_rate / rate * growth), 1)
        if not choice.folds and len(members) == 1 and work.data.y.shape[0] == 1:  # X_val stops it
            n_rounds = math.ceil(trial.candidate.settings["n_estimators"] * trial_rate / rate)
        candidate = trial.candidate.changed(n_estimators=n_rounds, learning_rate=rate)
        if min(trial.record.history["train_loss"]) >= trial.start_loss:
            # With nothing to learn, samples would only jitter the start.
            candidate = candidate.changed(subsample=defaults.given.get("subsample", 1.0))
        team.append((candidate, weight))
    return team, is_affordable


def _least_rate(trials: list[Trial], growth: float, seconds: float) -> float:
    """At which these forests would be fitted on all the rows in time."""
    left = seconds - 1.25 * sum(trial.setup_seconds for trial in trials)
    distances = (
        t.candidate.settings["learning_rate"] * t.n_rounds * t.round_seconds for t in trials
    )
    return math.ceil(1200 * growth * sum(distances) / left) / 1000 if left > 0 else math.inf
