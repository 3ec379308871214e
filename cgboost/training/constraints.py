"""Reads monotone and interaction constraints into arrays over the columns."""

from __future__ import annotations

from itertools import chain, combinations
from typing import Any

import numpy as np

from cgboost.data.columns.schema import Schema
from cgboost.features.features import Features
from cgboost.runtime.arrays import Array
from cgboost.tree.settings import Interactions

_MAX_PAIRWISE_COLUMNS = 500


def monotone_directions(constraints: Any, schema: Schema, n_classes: int) -> Array | None:
    if constraints is None:
        return None
    if isinstance(constraints, set | frozenset):
        raise ValueError("monotonic_cst is a set, which has no order; give a list or a dict")
    if is_list := not hasattr(constraints, "items"):  # A pandas Series goes by its index.
        if len(constraints) != schema.n_columns:
            raise ValueError(
                f"monotonic_cst has {len(constraints)} entries, but X has {schema.n_columns} "
                "columns; give one for each, or a dict"
            )
        constraints = dict(enumerate(constraints))
    directions = np.zeros(schema.n_columns, np.int8)
    n_levels = schema.n_levels
    given: dict[int, Any] = {}
    for column, direction in constraints.items():
        position = column if is_list else schema.position(column, "monotonic_cst")
        if np.ndim(direction) or direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1, but has {direction!r} for {column!r}"
            )
        if given.setdefault(position, direction) != direction:
            raise ValueError(f"monotonic_cst gives {schema.label(position)} two directions")
        if direction and n_levels[position]:
            raise ValueError(f"monotonic_cst names {column!r}, whose categories have no order")
        directions[position] = direction
    if directions.any() and n_classes > 2:
        raise ValueError(f"monotonic_cst has no meaning for {n_classes} classes; it needs two")
    return directions if directions.any() else None


def is_additive(constraints: Any) -> bool:
    return isinstance(constraints, str) and constraints == "no_interactions"


def interaction_groups(constraints: Any, features: Features) -> Interactions | None:
    """Those of each feature. As in scikit-learn, unlisted columns form one more group."""
    if constraints is None:
        return None
    if is_additive(constraints):
        return Interactions(np.ones(features.count, np.int64), features.terms.astype(np.int32))
    schema, used = features.schema, features.sources
    groups: list[list[int]]
    if not isinstance(constraints, str):
        groups = [[schema.position(c, "interaction_cst") for c in group] for group in constraints]
    elif schema.n_columns <= _MAX_PAIRWISE_COLUMNS:
        groups = [list(pair) for pair in combinations(range(schema.n_columns), 2)]
    else:
        raise ValueError(
            f"interaction_cst='pairwise' takes up to {_MAX_PAIRWISE_COLUMNS} columns, but X has "
            f"{schema.n_columns}; max_depth=2 has a like effect"
        )
    groups_of: list[list[int]] = [[] for _ in range(schema.n_columns)]
    for index, group in enumerate(groups):
        for column in set(group):
            groups_of[column].append(index)
    groups_of = [groups_of[column] or [len(groups)] for column in used.tolist()]
    return Interactions(
        np.fromiter(map(len, groups_of), np.int64),
        np.fromiter(chain.from_iterable(groups_of), np.int32),
    )
