"""One model of a blend, and how `settings_` writes a blend and reads it back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

from cgboost.data.columns.schema import Schema
from cgboost.model.fitted import Fitted, Settings
from cgboost.training.families.base import Spec, column_key

_ENTRY_KEYS = (
    "weight", "derived", "dropped", "trend", "opening", "trees", "target", "until", "after",
    "held_out", "ranges", "warped",
)  # fmt: skip


class Member(NamedTuple):
    settings: Settings
    derived: tuple[Spec, ...] = ()
    dropped: tuple[int, ...] = ()  # columns that the trees do not split on themselves
    line: int | Spec | None = None  # It starts with a line along this column, or one of `derived`.
    has_trees: bool = True  # If not, it is its line alone, in one empty round.
    weight: float = 1.0
    target: int | None = None  # if each target has a blend of its own
    time: int | None = None  # If each period has a blend of its own, this column tells them apart.
    is_later: bool = False
    held_out: float = 0.0  # the share of the rows that it does not learn from
    ranges: int = 0  # If the first member has it, no rating table of the blend has more.
    warped: bool = (
        False  # If the first member has it, the survival curves are fitted to the data's.
    )
    done: Fitted | None = None  # if a trial has fitted this very member

    @property
    def design(self) -> tuple[tuple[Spec, ...], tuple[int, ...]]:
        """What decides its table."""
        return self.derived, self.dropped

    @property
    def trend(self) -> int | None:
        return self.line if isinstance(self.line, int) else None

    def with_spec(self, old: Spec, new: Spec) -> Member:
        derived = tuple(new if it == old else it for it in self.derived)
        return self._replace(derived=derived, line=new if self.line == old else self.line)

    def changed(self, **settings: Any) -> Member:
        fixed = {} if self.has_trees else {"n_estimators": 1}
        return self._replace(settings=self.settings | settings | fixed)


def by_target(members: list[Member]) -> list[list[Member]]:
    targets = sorted({each.target or 0 for each in members})
    return [[each for each in members if (each.target or 0) == target] for target in targets]


def n_rounds(members: list[Member]) -> int:
    """Of the model that they make."""
    return max(sum(each.settings["n_estimators"] for each in own) for own in by_target(members))


def written(members: list[Member], schema: Schema, has_trees: bool) -> Settings:
    """The settings that fit these members."""
    settings = _summary([each.settings for each in members], _has_periods(members))
    settings["n_estimators"] = n_rounds(members)
    if not has_trees:
        return settings
    used, entries = list(dict.fromkeys(spec for each in members for spec in each.derived)), []
    for member in members:
        entry = {"weight": member.weight, **member.settings}
        entry["derived"] = list(map(used.index, member.derived))
        if member.dropped:
            entry["dropped"] = [column_key(schema, column) for column in member.dropped]
        if isinstance(member.line, int):
            entry["trend"] = column_key(schema, member.line)
        elif member.line is not None:
            entry["opening"] = used.index(member.line)
        if member.time is not None:
            entry["after" if member.is_later else "until"] = column_key(schema, member.time)
        entry |= {
            name: it for name in ("held_out", "ranges", "warped") if (it := getattr(member, name))
        }
        if not member.has_trees:
            entry["trees"] = False
        entries.append(entry | ({} if member.target is None else {"target": member.target}))
    first = members[0]
    is_plain = (
        len(members) == 1
        and not (first.dropped or first.held_out or first.ranges or first.warped)
        and first.line is None
    )
    derived = [spec.written(schema) for spec in used]
    return settings | {"derived_features": derived or None, "blend": None if is_plain else entries}


def _has_periods(members: list[Member]) -> bool:
    return any(member.time is not None for member in members)


def _summary(members: list[Settings], has_periods: bool) -> Settings:
    """The first member's settings, with limits on the trees that every member keeps."""
    summary = dict(members[0])
    if "max_depth" in summary:
        depths = [each["max_depth"] for each in members]
        summary["max_depth"] = None if None in depths else max(depths) + has_periods
        summary["min_samples_leaf"] = min(each["min_samples_leaf"] for each in members)
    return summary


def after_warm_start(settings: Settings) -> Settings:
    """Settings that no single fit can follow, marked so that `read` says so."""
    first, *others = settings.get("blend") or [{"weight": 1.0}]
    return settings | {"blend": [first | {"warm_start": True}, *others]}


def _overrides(summary: Settings, given: Settings) -> Settings:
    """The given values that replace every member's.

    Only the whole of `settings_` does not, since its values merely sum the members up.
    """
    given = dict(given)
    given.pop("n_estimators", None)
    if given.keys() >= summary.keys() - {"n_estimators"}:
        return {name: value for name, value in given.items() if value != summary[name]}
    return given


def read(
    entries: Sequence[Mapping[str, Any]],
    defaults: Settings,
    given: Settings,
    derived: Sequence[Spec],
    schema: Schema,
) -> list[Member]:
    """A value that the user gave replaces every member's."""
    if entries[0].get("warm_start"):
        raise ValueError(
            "these settings_ cannot be replayed, because a warm start added rounds in another way "
            "than the first fit did. Repeat both fits, or set blend=None for one forest"
        )
    for entry in entries:
        _check_form(entry, defaults)
    own = [{name: each.get(name, value) for name, value in defaults.items()} for each in entries]
    changed = _overrides(_summary(own, any("after" in each for each in entries)), given)
    members = []
    targets = sorted({each.get("target", 0) for each in entries})
    if targets != list(range(len(targets))):
        raise ValueError(f"blend must have a member for each target, but has {targets}")
    for entry, settings in zip(entries, own, strict=True):
        places = entry.get("derived", range(len(derived)))
        if "opening" in entry and entry["opening"] not in places:
            raise ValueError(
                f"blend has {entry!r}, whose opening is not among its features; with "
                "n_estimators='auto', those are the dicts in derived_features"
            )
        member = Member(settings | changed, tuple(derived), weight=float(entry.get("weight", 1.0)))
        # Without its derived features, a member needs the columns that they stood in for.
        if all(place < len(derived) for place in places):
            member = member._replace(
                derived=tuple(dict.fromkeys(derived[place] for place in places)),
                dropped=tuple(schema.position(each, "blend") for each in entry.get("dropped", [])),
                line=derived[entry["opening"]] if "opening" in entry else None,
            )
        if entry.get("trend") is not None:
            member = member._replace(line=schema.position(entry["trend"], "blend"))
        if (time := entry.get("after", entry.get("until"))) is not None:
            member = member._replace(time=schema.position(time, "blend"), is_later="after" in entry)
        member = member._replace(
            held_out=float(entry.get("held_out", 0.0)),
            ranges=entry.get("ranges", 0),
            warped=bool(entry.get("warped")),
        )
        member = member._replace(has_trees=entry.get("trees", True)).changed()
        members.append(member._replace(target=entry.get("target", 0) if targets[1:] else None))
    for own_members in by_target(members):
        sides = {(each.time, each.is_later) for each in own_members}
        times = {each.time for each in members} - {None}
        if len(times) > 1 or sides not in ({(None, False)}, {*product(times, (False, True))}):
            raise ValueError(
                "in blend, if one member has 'until' or 'after', all must have one of them, both "
                "must be used, and they must name the same column"
            )
    return sorted(members, key=lambda member: member.target or 0)


def _check_form(entry: Mapping[str, Any], defaults: Settings) -> None:
    weight, places = entry.get("weight", 1.0), entry.get("derived", [])
    is_valid = (
        entry.keys() <= {*defaults, *_ENTRY_KEYS}
        and not any(isinstance(entry.get(name), str) for name in defaults)
        and isinstance(entry.get("trees", True), bool)
        and not entry.keys() >= {"trend", "opening"}
        and isinstance(entry.get("held_out", 0), Real)
        and 0 <= entry.get("held_out", 0) < 1
        and type(entry.get("ranges", 2)) is int
        and entry.get("ranges", 2) > 1
        and isinstance(weight, Real)
        and 0 < float(weight) < 1e100
        and isinstance(places, list | tuple | range)
        and all(type(place) is int and place >= 0 for place in places)
        and isinstance(entry.get("dropped", []), list | tuple)
        and type(entry.get("target", 0)) is type(entry.get("opening", 0)) is int
    )
    if not is_valid:
        raise ValueError(f"blend has {entry!r}, which is not a member as settings_ lists them")
