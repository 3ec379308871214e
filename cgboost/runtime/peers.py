"""How the shards of a table, each running the same fit in step, agree on a figure."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np

Value = TypeVar("Value")


class Peers:
    """Every shard makes the same calls in the same order, and gets the same answers.

    This class is a shard that holds every row. A cluster overrides `combine`.
    """

    rank, size = 0, 1

    def combine(self, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
        """All the shards' values, merged in no stated order."""
        return value

    def sum(self, value: Value) -> Value:
        """Integers add exactly. Floats are rounded in an order that depends on the cluster."""
        return self.combine(value, operator.add)

    def max(self, value: Value) -> Value:
        return self.combine(value, cast(Callable[[Value, Value], Value], np.maximum))

    def all(self, holds: object) -> bool:
        return self.combine(bool(holds), operator.and_)

    def gather(self, value: Value) -> list[Value]:
        """Each shard's value, by rank."""
        by_rank = self.combine({self.rank: value}, operator.or_)
        return [by_rank[rank] for rank in range(self.size)]


ALONE = Peers()
