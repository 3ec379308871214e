"""Writes a blend of forests into the settings, and reads it back."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

from cgboost.data.schema import Schema
from cgboost.model.fitted import Settings
from cgboost.training.derivation import specs
from cgboost.training.derivation.proposals import Proposals
from cgboost.training.derivation.specs import Spec
from cgboost.training.workspace import Candidate, Workspace

# The forests that make up some outputs, each with its weight. The first is the leader.
Team: TypeAlias = list[tuple[Candidate, float]]


def written(teams: list[Team], schema: Schema, has_trees: bool) -> Settings:
    """The settings that fit these teams: one for all the outputs, or one for each target."""
    n_rounds = max(sum(each.settings["n_estimators"] for each, _ in team) for team in teams)
    settings = _summary([each.settings for team in teams for each, _ in team]) | {
        "n_estimators": n_rounds
    }
    if not has_trees:
        return settings
    used = dict.fromkeys(spec for team in teams for each, _ in team for spec in each.derived)
    places = {spec: place for place, spec in enumerate(used)}
    members = []
    for target, team in enumerate(teams):
        for candidate, weight in team:
            member = {"weight": weight, **candidate.settings}
            member["derived"] = [places[spec] for spec in candidate.derived]
            if candidate.dropped:
                member["dropped"] = [specs.key(schema, column) for column in candidate.dropped]
            if candidate.trend is not None:
                member["trend"] = specs.key(schema, candidate.trend)
            if candidate.opening is not None:
                member["opening"] = places[candidate.opening]
            members.append(member | ({"target": target} if len(teams) > 1 else {}))
    is_plain = len(members) == 1 and not members[0].keys() & {"dropped", "trend", "opening"}
    derived = [spec.written(schema) for spec in used]
    return settings | {"derived_features": derived or None, "blend": None if is_plain else members}


def _summary(members: list[Settings]) -> Settings:
    """The first member's settings, with limits on the trees that every member keeps."""
    summary = dict(members[0])
    if "max_depth" in summary:
        depths = [each["max_depth"] for each in members]
        summary["max_depth"] = None if None in depths else max(depths)
        summary["min_samples_leaf"] = min(each["min_samples_leaf"] for each in members)
    return summary


def after_warm_start(settings: Settings) -> Settings:
    """Settings that no single fit can follow, marked so that `read` says so."""
    first, *others = settings.get("blend") or [{"weight": 1.0}]
    return settings | {"blend": [first | {"warm_start": True}, *others]}


def _overrides(members: list[Settings], given: Settings) -> Settings:
    """The given values that replace every member's.

    Only the whole of `settings_` does not, since its values merely sum the members up.
    """
    summary, given = _summary(members), dict(given)
    given.pop("n_estimators", None)
    if given.keys() >= summary.keys() - {"n_estimators"}:
        return {name: value for name, value in given.items() if value != summary[name]}
    return given


def read(
    members: list[Mapping[str, Any]],
    defaults: Settings,
    given: Settings,
    derived: list[Spec],
    schema: Schema,
) -> list[Team]:
    """A value that the user gave replaces every member's."""
    if members[0].get("warm_start"):
        raise ValueError(
            "these settings_ cannot be replayed, because a warm start added rounds in another way "
            "than the first fit did. Repeat both fits, or set blend=None for one forest"
        )
    for member in members:
        _check_form(member, defaults)
    own = [{name: each.get(name, value) for name, value in defaults.items()} for each in members]
    changed = _overrides(own, given)
    teams: dict[int, Team] = {}
    for member, settings in zip(members, own, strict=True):
        weight, places = member.get("weight", 1.0), member.get("derived", range(len(derived)))
        if "opening" in member and member["opening"] not in places:
            raise ValueError(f"blend has {member!r}, whose opening is not among its features")
        # Without its derived features, a member needs the columns that they stood in for.
        has_derived = all(place < len(derived) for place in places)
        dropped = member.get("dropped", []) if has_derived else []
        trend, opening = member.get("trend"), member.get("opening") if has_derived else None
        candidate = Candidate(
            settings | changed,
            tuple(dict.fromkeys(derived[place] for place in places))
            if has_derived
            else tuple(derived),
            tuple(schema.position(column, "blend") for column in dropped),
            None if trend is None or changed.get("max_depth") else schema.position(trend, "blend"),
            None
            if opening is None or changed.keys() & {"max_depth", "min_samples_leaf"}
            else derived[opening],
        )
        teams.setdefault(member.get("target", 0), []).append((candidate, float(weight)))
    if sorted(teams) != list(range(len(teams))):
        raise ValueError(f"blend must have a member for each target, but has {sorted(teams)}")
    return [teams[target] for target in sorted(teams)]


def _check_form(member: Mapping[str, Any], defaults: Settings) -> None:
    weight, places = member.get("weight", 1.0), member.get("derived", [])
    is_valid = (
        member.keys() <= {*defaults, "weight", "derived", "dropped", "trend", "opening", "target"}
        and not any(isinstance(member.get(name), str) for name in defaults)
        and isinstance(weight, Real)
        and 0 < float(weight) < 1e100
        and isinstance(places, list | tuple | range)
        and all(type(place) is int and place >= 0 for place in places)
        and isinstance(member.get("dropped", []), list | tuple)
        and type(member.get("target", 0)) is type(member.get("opening", 0)) is int
    )
    if not is_valid:
        raise ValueError(f"blend has {member!r}, which is not a member as settings_ lists them")


def check(candidate: Candidate, work: Workspace, proposals: Proposals) -> None:
    features, trend = work.model.features, candidate.trend
    if len({*features.inputs.tolist()} - {*candidate.dropped}) + len(candidate.derived) == 0:
        raise ValueError("blend has a member that drops every column")
    if candidate.opening and not (candidate.opening.is_score and work.model.task.may_follow_a_line):
        raise ValueError(
            "in blend, an opening must be a linear or kernel score, and not a classifier's"
        )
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
