"""What the boosting loop asks of the things that it adds up."""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeVar

from cgboost.losses.objective import Objective
from cgboost.runtime.arrays import Floats, Rows

Predictor = TypeVar("Predictor")


class Bag(NamedTuple):
    """The rows that a round learns from, and the others. Both are None if it uses them all."""

    rows: Rows | None = None
    others: Rows | None = None


class Learner(Protocol[Predictor]):
    may_reverse: bool  # whether a line search may step against a member's direction

    def fit(self, objective: Objective, raw: Floats, output: int, bag: Bag, key: int) -> Predictor:
        """A member for one output, from the objective's current derivatives.

        Under line search it is a direction. Otherwise it is the whole step, shrinkage included.
        """
        ...

    def add_last(self, member: Predictor, bag: Bag, scores: Floats) -> None:
        """Add the output of the member just fitted to every training row's score."""
        ...

    def scaled(self, member: Predictor, factor: float) -> Predictor: ...
