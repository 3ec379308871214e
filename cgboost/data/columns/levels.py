"""Chooses a categorical column's levels from the counts of its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from cgboost.data.columns.scalars import Plain
from cgboost.data.columns.spelling import tidy
from cgboost.data.messages import warn

MAX_LEVELS = 32_760
_ROWS_TO_EXPECT = 100
_IDENTIFIER_MIN_SINGLES = 50


def merge_spellings(counts: Counter[Plain]) -> Counter[Plain]:
    """Texts that look the same count as their commonest spelling."""
    untidy = [value for value in counts if isinstance(value, str) and tidy(value) != value]
    if not untidy:
        return counts
    groups: dict[str, list[str]] = {}
    for value in untidy:
        form = tidy(value)
        groups.setdefault(form, [form] if form in counts else []).append(value)
    merged = counts.copy()
    for group in groups.values():
        commonest = min(group, key=lambda value: (-counts[value], len(value), value))
        merged[commonest] = sum(merged.pop(value) for value in group)
    return merged


def is_identifier(counts: Mapping[Plain, int]) -> bool:
    """Whether many of the values are texts that only one row holds."""
    n_singles = sum(isinstance(value, str) for value, n in counts.items() if n == 1)
    return n_singles >= _IDENTIFIER_MIN_SINGLES and 5 * n_singles > 2 * len(counts)


def unseen_share(counts: Counter[Plain]) -> float:
    """The share of new rows that should hold a level that is not among these.

    That is about the share of the levels that were seen once (Good, 1953). A column of many levels
    may have a rare one to come even if none was. A short table cannot tell.
    """
    n_singles, n_rows = sum(count == 1 for count in counts.values()), counts.total()
    return min((n_singles + len(counts) / 100) / n_rows, 1.0) if n_rows >= _ROWS_TO_EXPECT else 0.0


def choose_levels(
    counts: Mapping[Plain, int], label: str, pools_singles: bool, room: int = MAX_LEVELS
) -> tuple[tuple[Plain, ...], bool]:
    """The levels in order of value, and whether other values were left to share one more."""
    kept = list(counts)
    if pools_singles:
        kept = [value for value, n in counts.items() if n > 1 or not isinstance(value, str)]
    levels = _by_value(kept)
    if len(levels) + (len(levels) < len(counts)) > room:
        levels = _by_value(sorted(levels, key=lambda level: -counts[level])[: room - 1])
        warn(
            f"{label} has over {MAX_LEVELS:,} levels, so the {len(counts) - len(levels):,} rarest "
            "share one. Group its values more coarsely to choose which do."
        )
    return tuple(map(canonical, levels)), len(levels) < len(counts)


def _by_value(levels: list[Plain]) -> list[Plain]:
    numbers = sorted(level for level in levels if not isinstance(level, str))
    return [*numbers, *sorted(level for level in levels if isinstance(level, str))]


def canonical(level: Plain) -> Plain:
    """True, 1 and 1.0 are one level, whichever came first."""
    is_whole = isinstance(level, int) or (isinstance(level, float) and level.is_integer())
    return int(level) if is_whole else level
