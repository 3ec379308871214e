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
    category_smoothing: float = 20.0  # rows' worth of pull towards the node, when levels are sorted
    category_penalty: float = 2.0  # noise variances taken off the gain for each level past two


class Tuning(NamedTuple):
    """Choices that change the time and never the model. Tests force them to prove it."""

    n_blocks: int | None = None  # None chooses from the number of rows
    bound_scale: float = 1.0  # infinity switches the bound off; below 1 it is no longer a bound
    collect: Literal["cheaper", "walk", "scan"] = "cheaper"
    cells_per_root_row: float | None = None  # cells over √rows in the root; None adapts by column
    min_cells: int = 16
    refine_weight: float = 4.0  # how much faster refinement falls than cells rise
    sums_bytes: int | None = None  # the cap on kept sums; None chooses from the table's size
    open_rows: int = 1 << 19  # on a cluster: about the most that each shard refines at once
    sent_rows: int = 25_000  # and the most that are sent sooner than summed in bins
    task_rows: int = 8192  # the least that is worth a task of its own


tuning: ContextVar[Tuning] = ContextVar("tuning", default=Tuning())  # noqa: B039 (immutable)


@contextmanager
def forced(**choices: Any) -> Iterator[None]:
    """Fits inside the block use these fields of `Tuning`."""
    token = tuning.set(tuning.get()._replace(**choices))
    try:
        yield
    finally:
        tuning.reset(token)
