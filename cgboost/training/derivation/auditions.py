"""Short fits on a sample, which tell the columns and the formulas that matter from the rest."""

from __future__ import annotations

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.trees import TreeLearner
from cgboost.data.derived import Arithmetic
from cgboost.data.features import Features
from cgboost.data.table import Table
from cgboost.model import dump
from cgboost.model.forest import Forest
from cgboost.runtime.arrays import Floats, Rows
from cgboost.training.derivation.proposals import Proposals
from cgboost.training.derivation.specs import Spec
from cgboost.training.workspace import Workspace
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

_MOST_ROWS = 6_000
_N_TREES, _LEAST_ROUNDS = 40, 5
_NO_LIMITS = np.array([[-np.inf, np.inf]] * 2)
_PLAIN_COLUMNS = 24  # beside which formulas are judged


class Auditions:
    """Every worker of a cluster gets the whole sample, and comes to the same results alone."""

    def __init__(self, work: Workspace, rows: Rows | None, row_hessian: float) -> None:
        self.work, self.row_hessian = work, row_hessian
        used = np.arange(work.columns.n_rows) if rows is None else rows
        data, nothing = (
            work.data._replace(table=Table(work.columns.values)),
            np.empty((0, len(used))),
        )
        self.data = work.host.sample(data, used, nothing, _MOST_ROWS, work.key)[0]

    def column_gains(self) -> Floats:
        features = self.work.model.features.plain
        return features.by_column(self._gains(features))

    def propose(self, family: str, proposals: Proposals, gains: Floats) -> list[Spec]:
        """`gains` has the importance of each of the user's columns."""
        sample = self.data.table.values
        if family == "arithmetic":
            return proposals.arithmetic(
                gains, sample, lambda specs: self._formula_gains(specs, gains)
            )
        if family == "statistics":
            return proposals.statistics(gains, sample, self.work.model.task.n_outputs)
        return proposals.words() if family == "words" else proposals.scores(family, gains)

    def _formula_gains(self, specs: list[Spec], gains: Floats) -> Floats:
        plain = self.work.model.features.plain
        lesser = plain.inputs[np.argsort(-gains[plain.inputs], kind="stable")[_PLAIN_COLUMNS:]]
        formulas = [
            Arithmetic(spec.columns, (spec.kind,), spec.factor, np.zeros(2), _NO_LIMITS)
            for spec in specs
        ]
        features = Features(plain.schema, plain.roles, lesser.tolist(), formulas)
        return self._gains(features)[len(features.inputs) :]

    def _gains(self, features: Features) -> Floats:
        work, pool = self.work, self.work.pool
        data = self.data._replace(table=features.table(self.data.table, pool))
        recipe = work.recipe({"learning_rate": 0.25, "subsample": 0.7})._replace(method="newton")
        leaf, share = max(1, min(10, data.table.n_rows // 20)), min(2 / features.count**0.5, 1.0)
        settings = TreeSettings(
            5, None, leaf, l2_regularization=self.row_hessian, max_features=round(share, 3)
        )
        table = kernels.SortedTable(data.table.matrix, features.n_levels, pool)
        forest = Forest(np.zeros(work.model.task.n_outputs), work.model.link, [])
        booster = Booster(
            forest, TreeLearner(table, settings, recipe, data.weights, pool), recipe, data, pool
        )
        for _ in range(max(_N_TREES // forest.n_outputs, _LEAST_ROUNDS)):
            booster.advance()
        return dump.gain_shares(forest, features.count)
