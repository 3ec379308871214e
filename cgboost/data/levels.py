"""Chooses a categorical column's levels from the counts of its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from cgboost.data.messages import warn
from cgboost.data.scalars import Plain
from cgboost.data.spelling import tidy

MAX_LEVELS = 32_760
_TEXT_MIN_VALUES = 30
_SEPARATORS = " |,;"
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


def word_separator(values: Sequence[Plain]) -> str | None:
    """What parts the words, if these are many distinct texts of several words that they share."""
    texts = sorted(value for value in values if isinstance(value, str))
    if len(texts) < _TEXT_MIN_VALUES:
        return None
    sample, best, most = texts[:: len(texts) // 500 + 1], None, 0.0
    for separator in _SEPARATORS:
        words = Counter(word for text in sample for word in set(text.split(separator)) if word)
        n_shared = sum(count for count in words.values() if 1 < count < len(sample))
        if words.total() >= 1.5 * len(sample) and n_shared > max(most, len(sample) / 2):
            best, most = separator, n_shared
    return best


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
