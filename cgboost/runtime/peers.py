"""How the workers of a cluster combine their figures.

A *shard* is one worker's rows. Every worker runs the same fit on its shard, in step with the rest.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")


class Peers:
    """Every shard makes the same calls in the same order, and gets the same answers.

    This base class serves a fit on one machine, whose only shard holds every row. A cluster's
    subclass overrides `combine`.
    """

    rank, size = 0, 1

    def combine(self, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
        """Merge the values of all the shards. `merge` may meet them in any order."""
        return value

    def sum(self, value: Value) -> Value:
        """Integers add exactly. Floats are rounded in an order that depends on the cluster."""
        return self.combine(value, operator.add)

    def max(self, value: Value) -> Value:
        return self.combine(value, cast(Callable[[Value, Value], Value], np.maximum))

    def all(self, holds: object) -> bool:
        return self.combine(bool(holds), operator.and_)

    def gather(self, value: Value) -> list[Value]:
        """List every shard's value, in order of rank."""
        by_rank = self.combine({self.rank: value}, operator.or_)
        return [by_rank[rank] for rank in range(self.size)]


ALONE = Peers()


class shared_property(cached_property[Value]):
    """A cached property that may wait for peers.

    Under Python 3.11, the usual one has a lock that all the workers in a process share.
    """

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
