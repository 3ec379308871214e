"""What a tree may look like, and how the search spends its time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from cgboost.runtime.arrays import Array


class Interactions(NamedTuple):
    """Groups of columns. A path from root to leaf stays within one group."""

    counts: Array  # how many groups each column is in, which is at least one
    groups: Array  # their int32 numbers, column after column, with none twice for a column


class TreeSettings(NamedTuple):
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: int
    min_hessian_leaf: float = 0.0
    min_gain: float = 0.0
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    max_features: float = 1.0
    monotone: Array | None = None  # -1, 0 or 1 for each column
    interactions: Interactions | None = None


class Tuning(NamedTuple):
    """Choices that change the time and never the model. Tests force them to prove it."""

    # The finest bins to cut each column into. None chooses from the number of rows.
    n_blocks: int | None = None
    # What every bound is multiplied by. Infinity switches bounds off, and below 1 they are wrong.
    bound_scale: float = 1.0
    # How a node's rows in a bin are found; see search/refine.pxi.
    collect: Literal["cheaper", "walk", "scan"] = "cheaper"
    # The root's bins in a column, over the square root of its rows. None adapts it by column.
    cells_per_root_row: float | None = None
    # A column's bins are never merged into fewer than this many.
    min_cells: int = 16
    # Whether nodes sum all columns and siblings are subtracted. None chooses for each tree.
    subtracts: bool | None = None
    # The memory for histograms that are kept for subtraction. None chooses from the table's size.
    sums_bytes: int | None = None
    # The most bins for which a sparse root is added up by rows. More would not stay in the cache.
    cached_cells: int = 1 << 14
    # On a cluster, about the most rows that each shard refines at once.
    open_rows: int = 1 << 19
    # On a cluster, the most rows that are sent as they are, without first narrowing their spans.
    sent_rows: int = 25_000
    # The fewest rows that are worth a task of their own.
    task_rows: int = 8192


tuning: ContextVar[Tuning] = ContextVar("tuning", default=Tuning())  # noqa: B039 (immutable)


@contextmanager
def forced(**choices: Any) -> Iterator[None]:
    """Fits inside the block use these fields of `Tuning`."""
    token = tuning.set(tuning.get()._replace(**choices))
    try:
        yield
    finally:
        tuning.reset(token)
