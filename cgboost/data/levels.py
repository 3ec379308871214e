"""Chooses a categorical column's levels from their counts, and spots text that is no category."""

from __future__ import annotations

import re
from collections.abc import Mapping

from cgboost.data.messages import listed, warn
from cgboost.data.scalars import Plain

MAX_LEVELS = 32_760
_NUMBER = r"[-+(]?[$€£]?\s?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s?[%$€£)]?"
_DATE = (
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d)([T :].*)?"
)
_LOOKALIKES = [
    (_DATE, "dates or times", "pandas.to_datetime"),
    (_NUMBER, "numbers", "pandas.to_numeric"),
]
_SAMPLE_LEVELS = 100
_LOOKALIKE_SHARE = 0.8
_DISTINCT_SHARE, _DISTINCT_MIN_ROWS = 0.9, 50


def choose_levels(counts: Mapping[Plain, int]) -> tuple[tuple[Plain, ...], bool]:
    """The levels in order of value, and whether rarer ones were left to share one more."""
    levels = sorted(counts, key=_by_value)
    is_pooled = len(levels) > MAX_LEVELS
    if is_pooled:
        commonest = sorted(levels, key=lambda level: -counts[level])[: MAX_LEVELS - 1]
        levels = sorted(commonest, key=_by_value)
    return tuple(map(_canonical, levels)), is_pooled


def _by_value(level: Plain) -> tuple[bool, Plain]:
    return isinstance(level, str), level


def _canonical(level: Plain) -> Plain:
    """True, 1 and 1.0 are one level, whichever came first."""
    is_whole = isinstance(level, int) or (isinstance(level, float) and level.is_integer())
    return int(level) if is_whole else level


def warn_of_doubtful_text(counts: Mapping[Plain, int], label: str) -> None:
    keep = "If it does hold categories, list it in categorical_features."
    sample = sorted(map(str, counts))[:: len(counts) // _SAMPLE_LEVELS + 1]
    sample_rows = sum(counts[level] for level in sample)
    for pattern, what, remedy in _LOOKALIKES:
        alike = [level for level in sample if re.fullmatch(pattern, level[:64].strip())]
        share = max(len(alike) / len(sample), sum(counts[level] for level in alike) / sample_rows)
        if share >= _LOOKALIKE_SHARE:
            warn(
                f"{label} is text that looks like {what} ({listed(alike[:3])}), and is read as "
                f"categories with no order. Convert it, as with {remedy}. {keep}"
            )
            return
    n_rows = sum(counts.values())
    if n_rows >= _DISTINCT_MIN_ROWS and len(counts) > _DISTINCT_SHARE * n_rows:
        warn(
            f"{label} has {len(counts):,} distinct values in {n_rows:,} rows, like an identifier "
            f"or free text, which says little about new rows. Drop it. {keep}"
        )
