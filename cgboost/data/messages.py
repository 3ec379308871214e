"""How errors and warnings about a table name its columns and point at the caller."""

from __future__ import annotations

import math
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_MAX_LISTED = 10

# A cluster's worker collects its warnings here, for the client to give.
deferred: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("deferred", default=None)
# A cluster's worker numbers its rows as the user's partitions do.
row_namer: ContextVar[Callable[[int], str]] = ContextVar("row_namer", default="row {}".format)


def row_label(row: Any) -> str:
    return row_namer.get()(int(row))


@contextmanager
def among(rows: Any) -> Iterator[None]:
    """Inside this, row i is named as the user's row `rows[i]`, unless `rows` is None."""
    outer = row_namer.get()
    token = row_namer.set(outer if rows is None else lambda row: outer(int(rows[row])))
    try:
        yield
    finally:
        row_namer.reset(token)


def column_label(name: str | None, position: int) -> str:
    return f"column {position if name is None else name!r}"


def listed(items: Sequence[Any]) -> str:
    more = f" and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(f"{item!r:.80}" for item in items[:_MAX_LISTED]) + more


def check_unique(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has duplicate column names: {listed(repeated)}; rename or drop them")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside this package."""
    if (collected := deferred.get()) is not None:
        collected.append((message, category))
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cgboost."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def sklearn_exception(name: str, otherwise: type[Exception]) -> Any:
    """scikit-learn's class if it is loaded, as it must be for anyone to catch or filter by it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def plain_number(value: float, n_digits: int = 3) -> str:
    """As a person would write it, to so many significant digits. Extremes keep an exponent."""
    if not 1e-7 <= abs(value) < 1e15:
        return f"{value + 0.0:.{n_digits}g}".replace("-", "\N{MINUS SIGN}")
    rounded = float(f"{value:.{n_digits}g}")
    decimals = max(n_digits - 1 - math.floor(math.log10(abs(rounded))), 0)
    text = f"{rounded:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "\N{MINUS SIGN}")
