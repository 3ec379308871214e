"""Rows to learn from and rows to validate on, with the features and tables made for them."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.recipe import bind
from cgboost.boosting.validation import Evaluator
from cgboost.data.dataset import Dataset
from cgboost.data.sources.source import rows_of
from cgboost.data.table import Table
from cgboost.features.features import Features
from cgboost.model.fitted import Model
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Rows
from cgboost.runtime.scheduler import Memo
from cgboost.runtime.weights import Weights
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.fitting.learners import LearnerKind, learner_kind
from cgboost.training.fitting.member import Member
from cgboost.training.problem import Problem
from cgboost.training.validation.folds import Holdout, usable

_BUFFER_SIZE = 2**21  # more numbers than a score learns from


class HeldRows(NamedTuple):
    """Either some `rows` of the problem's own, or X_val with its `columns`."""

    data: Dataset
    X: Any  # as the user gave them, for a scorer
    rows: Rows | None = None
    columns: Table | None = None
    positions: Array | None = None  # in X_val, of the rows that have weight


class Fold:
    """Made from a problem, it learns from every row. The other folds are made from that one.

    What learns nothing from the target is kept there, for all of them.
    """

    def __init__(
        self, problem: Problem, held: HeldRows | None = None, shared: SharedFeatures | None = None
    ) -> None:
        self.problem, self.held, self.shared = problem, held, shared
        self._whole: Fold | None = None  # A cycle would keep the tables until a collection.
        self.holdout: Holdout | None = None
        self.formulas: dict[Spec, Spec] = {}  # its own, in place of those that another fold chose
        self._learned: Memo[Spec, Learned] = Memo()
        self._tables: Memo[tuple[Any, ...], LearnerKind] = Memo()

    @property
    def whole(self) -> Fold:
        return self._whole or self

    @property
    def train(self) -> Rows | None:
        return None if self.holdout is None else self.holdout.train

    def part(self, holdout: Holdout, is_validated: bool = True) -> Fold:
        problem, rows = self.problem, holdout.held
        fold = Fold(problem, None, self.shared)
        fold._whole, fold.holdout = self, holdout
        if is_validated:
            X = problem.plan.scorer and rows_of(problem.X, problem.positions[rows])
            data, panel = problem.data.take(rows), None if problem.plan.scorer else problem.panel
            emphasis = None if panel is None else panel.emphasis(problem.data.y[0])
            if emphasis is not None or holdout.emphasis != 1:
                own = np.ones(len(rows)) if data.weights.values is None else data.weights.values
                own = own * holdout.emphasis * (1.0 if emphasis is None else emphasis[rows])
                data = data._replace(weights=Weights.of(own, data.weights.peers))
            fold.held = HeldRows(data, X, rows)
        return fold

    def without(self, share: float) -> Fold:
        """It learns from all but a shuffled share of the rows, which it holds out."""
        problem, data = self.problem, self.problem.data

        classes = problem.model.task.strata(data.y)
        made = problem.host.shuffle(data, classes, problem.key).hold_out(share)
        made = usable(made, classes, problem.host.peers)
        return self.part(made[0]) if made else self

    def of_target(self, target: int, shared: SharedFeatures) -> Fold:
        held = self.held and self.held._replace(data=self.held.data.of_target(target))
        return Fold(self.problem.of_target(target), held, shared)

    def of_rows(self, rows: Array) -> Fold:
        shared = self.shared and SharedFeatures(self.shared.whole.of_rows(rows))
        return Fold(self.problem.of_rows(rows), self.held, shared)

    def table(self, member: Member, pool: Pool) -> LearnerKind:
        """The member's features, ready to learn from."""
        specs = tuple(self.formulas.get(spec, spec) for spec in member.derived)
        owner = self if any(spec.uses_target for spec in specs) else self.whole
        return owner._tables.get((member.design, specs), lambda: self._make(member, specs, pool))

    def _make(self, member: Member, specs: tuple[Spec, ...], pool: Pool) -> LearnerKind:
        problem, model, data = self.problem, self.problem.model, self.problem.data
        if self.shared and all(
            it.is_shared or not (it.uses_target or it.is_screened) for it in specs
        ):
            return self.shared.fold(self.holdout).table(member, pool).for_target(model, data)
        if any(member.design):
            learned = self._learn(specs, pool)
            derived = [each.derived for each in learned]
            features = Features(model.schema, model.features.roles, member.dropped, derived)
            model, table = replace(model, features=features), features.table(problem.columns, pool)
            for each, (_, span) in zip(learned, features.spans, strict=True):
                if each.values is not None:
                    table.values.T[span, each.rows] = each.values
            data = data._replace(table=table)
        return learner_kind(problem.plan, model, data)

    def _learn(self, specs: tuple[Spec, ...], pool: Pool) -> list[Learned]:
        rows_in = functools.cache(lambda fold: LearningRows(fold.problem, fold.train, pool))

        def learn(spec: Spec) -> Learned:
            owner = self.shared.fold(self.holdout) if self.shared and spec.is_shared else self
            owner = owner if spec.uses_target else owner.whole
            return owner._learned.get(spec, lambda: _learned(spec, rows_in(owner)))

        return list(map(learn, specs))

    def keep_tables(self, members: list[Member]) -> None:
        """Frees those of any other members."""
        designs = {member.design for member in members}
        for fold in self, self.whole:
            fold._tables.keep(lambda key: key[0] in designs)

    def evaluator(self, so_far: Model[Any], data: Dataset | None = None) -> Evaluator:
        """A scorer gets `so_far` as its model."""
        problem, held = self.problem, self.held
        assert held is not None
        heads = bind(problem.model.task.heads, problem.losses, held.data, problem.pool)
        scorer = problem.plan.scorer and functools.partial(problem.plan.scorer, so_far, held.X)
        return Evaluator(data or held.data, heads, scorer)


def _learned(spec: Spec, rows: LearningRows) -> Learned:
    """Older NumPy adds up a buffer at a time, so a small one would change a sum's last bits."""
    usual = np.setbufsize(_BUFFER_SIZE)
    try:
        return spec.learn(rows)
    finally:
        np.setbufsize(usual)


class SharedFeatures:
    """What many targets make only once. `whole` has all of them."""

    def __init__(self, whole: Fold) -> None:
        self.whole = whole
        self.specs: tuple[Spec, ...] | None = None  # the scores of all the labels, once chosen
        self._folds: Memo[Holdout, Fold] = Memo()

    def fold(self, holdout: Holdout | None) -> Fold:
        if holdout is None:
            return self.whole
        return self._folds.get(holdout, lambda: self.whole.part(holdout, is_validated=False))
