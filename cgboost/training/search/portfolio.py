"""The members that an automatic fit tries, from the most promising down.

Each family of derived features helps some tables much and harms the others a little. So each gets
a member of its own, of a shape unlike the others', and the blend weighs them on held-out rows. The
order was tuned on the tables of the accuracy benchmark.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from cgboost.runtime.arrays import Array
from cgboost.training.families.rows import LEAST_ROWS
from cgboost.training.families.statistics import MANY_LEVELS

# Given the number of levels in each of a feature's columns, which is 0 for numbers.
Test: TypeAlias = Callable[[Array], bool]


class Entry(NamedTuple):
    """It adds to the best of the first trials, which have only the features that all must have."""

    families: tuple[str, ...] = ()  # The member's line follows the last score among them.
    depth: int = 0  # is added to the trees' depth
    leaf: float = 1.0  # multiplies the least rows in a leaf
    has_trees: bool = True  # If not, the member is that line alone.
    retries_trend: bool = False  # Any trend may have stood in for its features, so try without.
    only: Mapping[str, Test] = {}  # the features of a family that it takes, if not all
    needs: Test | None = None  # It is left out unless a feature of its first family passes.


def any_feature(levels: Array) -> bool:
    return True


# These cost little, and may leave nothing to gain.
FIRST = [
    Entry(("series",), has_trees=False, needs=any_feature),
    Entry(("series",), depth=-2, needs=any_feature),
    Entry(("words",), has_trees=False),
    Entry(("linear",), has_trees=False),
]
QUICK_FIRST = FIRST[:-1]  # A quick search's first forest has the linear score already.
PORTFOLIO = [
    Entry(
        ("arithmetic", "words", "linear", "statistics"),
        depth=3,
        leaf=0.5,
        retries_trend=True,
        only={"statistics": lambda levels: len(levels) == 1 and levels[0] > MANY_LEVELS},
    ),
    Entry(("statistics", "words"), needs=lambda levels: levels[0] > 0),
]
# These follow the kernel, which may also go before the ones above.
LATER = [
    Entry(("words", "linear"), depth=-2),
    Entry(("arithmetic",)),
    Entry(depth=3, leaf=0.5),
]

# A kernel alone gains much on a few tables and nothing on most, so the trials have a small draft.
# For each share of the cost that this gains in a blend, the size that the final fit gives it.
ALONE, UNDER_TREES = Entry(has_trees=False), Entry(depth=-1)
WHOLE_SIZES = 1.0, 0.8, 0.6, 0.45, 0.3  # Many classes try the largest that time allows.
KERNEL_SIZES = {0.009: 1.0, 0.003: 0.4}

# Many labels first try these, learned once from all of them, so that each learns from the others.
SHARED = ("kernel", "words", "linear")

# Last, each of these settings of the best trial gets a change or, if that fails, its opposite.
MOVES: dict[str, list[Callable[[Any], float]]] = {
    "max_features": [
        lambda share: min(share * 2.5, 1.0),
        lambda share: round(share / 2.5, 6) or share,
    ],
    "max_depth": [lambda depth: min(depth + 3, 14), lambda depth: max(depth - 2, 2)],
    "l2_regularization": [lambda l2: l2 * 6, lambda l2: l2 / 6],
    "min_samples_leaf": [lambda rows: max(rows // 5, LEAST_ROWS), lambda rows: rows * 3],
}

# With more effort, trials go on with a draw from each of these.
CHOICES: dict[str, list[Callable[[Any], float]]] = {
    name: [lambda value: value, *moves] for name, moves in MOVES.items()
} | {"subsample": [lambda _: 0.6, lambda _: 0.85, lambda _: 1.0]}
