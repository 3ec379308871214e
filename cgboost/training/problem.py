"""The rows of a fit, with all that is needed to learn from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgboost.boosting.recipe import Recipe
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.losses.base import Loss
from cgboost.losses.objective import Targets
from cgboost.model.fitted import Model, Settings
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array
from cgboost.runtime.peers import shared_property
from cgboost.runtime.scheduler import Scheduler
from cgboost.training.budget import TableSize
from cgboost.training.host import Host
from cgboost.training.plan import Plan
from cgboost.training.tasks import Rules, rules_of
from cgboost.training.validation.panels import Panel


@dataclass(frozen=True, eq=False)
class Problem:
    host: Host
    model: Model[Any]  # with no rounds, unless it is a warm start's
    data: Dataset  # whose table has that model's features
    columns: Table  # the user's
    X: Any  # as the user gave it
    positions: Array  # of the rows in that
    losses: list[Loss]  # one for each head
    key: int
    pool: Pool
    scheduler: Scheduler
    panel: Panel | None = None  # if the rows are of many series
    target: int | None = None  # if it has only one of many
    effort: float = 1.0

    @property
    def plan(self) -> Plan:
        return self.host.plan

    def of_target(self, target: int) -> Problem:
        nothing = self.model.ensemble.first(0)
        nothing.start = np.zeros(1)
        model = replace(self.model, task=self.model.task.of_target(), ensemble=nothing)
        data, losses = self.data.of_target(target), [self.losses[target]]
        return replace(self, model=model, data=data, losses=losses, target=target)

    def of_rows(self, rows: Array) -> Problem:
        data, columns = self.data.take(rows), self.columns.take(rows)
        panel = self.panel and self.panel._replace(series=self.panel.series[rows])
        positions = self.positions[rows]
        return replace(self, data=data, columns=columns, positions=positions, panel=panel)

    @shared_property
    def rules(self) -> Rules:
        return rules_of(self.plan, self.model)

    @shared_property
    def size(self) -> TableSize:
        return TableSize.of(self.host, self.data, self.model.task.n_outputs)

    @shared_property
    def row_hessian(self) -> float:
        """The least among the targets, since a larger target's penalty would freeze the rest."""
        if self.plan.parameters.get("method") != "newton":
            return 0.0
        pairs = zip(self.losses, self.data.y, strict=False)
        return min(loss._hessian_scale(Targets(y, self.data.weights)) for loss, y in pairs)

    @property
    def has_link(self) -> bool:
        """Whether it has one target, whose raw score is a logit or a log."""
        is_plain = len(self.model.task.heads) == 1 and self.plan.has_builtin_loss
        return is_plain and self.rules.has_means and self.model.link != "identity"

    def last_time(self, column: int) -> float:
        return float(self.host.peers.max(np.nanmax(self.columns.finite(column), initial=-np.inf)))

    def recipe(self, settings: Settings) -> Recipe:
        init = self.plan["init"]
        return Recipe(
            self.model.task.heads,
            self.losses,
            self.plan.parameters.get("method", "line_search"),
            settings["learning_rate"],
            settings["subsample"],
            self.key,
            fits_start=isinstance(init, str) and init == "constant",
        )
