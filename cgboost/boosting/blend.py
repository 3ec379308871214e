"""Several boosters in training, whose weighted mean is one forest."""

from __future__ import annotations

from typing import NamedTuple

from cgboost.boosting.ahead import AnyBooster
from cgboost.model.ensemble import Ensemble
from cgboost.model.line import Line
from cgboost.model.period import Period
from cgboost.model.tree import Tree, lone_leaf
from cgboost.runtime.arrays import Array

_NO_TREE = lone_leaf()


class BlendMember(NamedTuple):
    booster: AnyBooster
    weight: float
    n_rounds: int
    features: Array  # the forest's number for each of the features that its own table has
    period: Period | None = None  # if it serves only those rows

    def advance(self) -> tuple[list[Tree], list[float]]:
        """Its next round as the forest holds it, and each head's step."""
        steps = self.booster.advance()
        trees = [tree.renumbered(self.features) for tree in self.booster.model.rounds[-1]]
        for tree in trees:
            tree.nodes["value"] *= self.weight
            tree.nodes["gain"] *= self.weight
        return list(map(self.period.confined, trees)) if self.period else trees, steps

    def lines(self, first_output: int) -> list[Line]:
        """Its own, as the forest holds them."""
        return [
            line.renumbered(self.features)._replace(
                period=self.period,
                output=first_output + line.output,
                slope=self.weight * line.slope,
                gain=self.weight * line.gain,
            )
            for line in self.booster.model.lines
        ]

    @property
    def progress(self) -> float:
        return (len(self.booster.model.rounds) + 0.5) / self.n_rounds


class Blend:
    """Each round of `model` is one of a member's, and the members keep pace with each other.

    Any first so many rounds are therefore a blend too. `blends` has the members for all the outputs
    together, or for each target in turn. A target that is done gets empty trees until all are.
    """

    def __init__(self, model: Ensemble[Tree], blends: list[list[BlendMember]]) -> None:
        self.model, self.blends, self.n_rounds = model, blends, 0
        added = [it for k, own in enumerate(blends) for member in own for it in member.lines(k)]
        model.lines = model.lines + added
        self.lengths = [sum(member.n_rounds for member in members) for members in blends]

    def advance(self) -> list[float]:
        trees, steps = [], []
        for members, length in zip(self.blends, self.lengths, strict=True):
            added = [_NO_TREE], [0.0]
            if not length <= self.n_rounds < max(self.lengths):
                added = min(members, key=lambda member: member.progress).advance()
            trees += added[0]
            steps += added[1]
        self.model.rounds.append(trees)
        self.n_rounds += 1
        return steps

    @property
    def loss(self) -> float:
        """The weighted mean of the losses of the members that serve the training rows."""
        members = [member for members in self.blends for member in members]
        members = [it for it in members if not (it.period and it.period.is_later)]
        return sum(member.weight * member.booster.loss for member in members) / len(self.blends)
