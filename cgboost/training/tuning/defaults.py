"""What each "auto" starts from, by the table's size and shape, and what the final fit takes."""

from __future__ import annotations

import math
from typing import Any

from cgboost.boosting.loop import Stopping
from cgboost.data.dataset import Dataset
from cgboost.losses.base import Loss
from cgboost.losses.counts import LogLinkLoss, LogLinkObjective
from cgboost.losses.objective import Targets
from cgboost.model.fitted import Settings
from cgboost.model.survival import SurvivalTask
from cgboost.model.tasks import ClassTask
from cgboost.runtime._pool import Pool
from cgboost.training.derivation.material import LEAST_ROWS
from cgboost.training.plan import is_auto
from cgboost.training.workspace import Workspace

TRIAL_RATE = 0.2
_MAX_TRIAL_ROUNDS = int(120 / TRIAL_RATE)
_FINAL_SPLITS = 17_000  # for one output, which sets the cost of a prediction
_HEAVY_ROUND = 4e6  # cells times outputs, above which the final fit may keep the trials' rate
_FINAL_WORK = 3e9  # cells times trees; sets the final count between 400 and 1,000 rounds
_ROUNDS_WITHOUT_VALIDATION = 100
_HANDFUL = 10


class Defaults:
    """The settings here are those of one forest. A value that the user gave always wins."""

    def __init__(self, work: Workspace) -> None:
        self.parameters, data = work.plan.parameters, work.data
        count = data.weights.peers.sum  # over a cluster's shards
        self.n_rows, n_entries = count(data.table.n_rows), count(data.table.matrix.n_entries)
        # A smaller leaf would store a row's target, but a handful of rows needs one to split.
        self.least_leaf = LEAST_ROWS if self.n_rows >= _HANDFUL else 1
        self.names = work.plan.chosen
        self.given = {n: self.parameters[n] for n in self.names if not is_auto(self.parameters[n])}
        self.n_columns, self.n_outputs = data.table.matrix.n_columns, work.model.task.n_outputs
        self.n_cells = self.n_rows * (self.n_columns + 16)  # of a table with derived features
        self.tree_work = n_entries + 10 * self.n_rows
        self.is_heavy = self.tree_work * self.n_outputs > _HEAVY_ROUND
        self.tree_work += work.host.waiting_work
        self.is_survival = isinstance(work.model.task, SurvivalTask)
        is_label = work.whole is not None and isinstance(work.model.task, ClassTask)
        self.is_constant_label = is_label and data.weights.mean(data.y[0]) in (0, 1)
        is_newton = self.parameters.get("method") == "newton"
        self.row_hessian = _row_hessian(data, work.losses) if is_newton else 0.0

    def complete(self, chosen: Settings) -> Settings:
        if self.parameters.get("max_leaf_nodes"):
            chosen = chosen | {"max_depth": None}
        return {name: (chosen | self.given)[name] for name in self.names}

    def plain(self) -> Settings:
        n_rounds = self.given.get("n_estimators", _ROUNDS_WITHOUT_VALIDATION)
        return self.complete(
            {
                "n_estimators": n_rounds,
                "learning_rate": min(1 / math.sqrt(n_rounds), 0.5),
                "subsample": 1.0,
                "max_depth": 6,
                "min_samples_leaf": max(1, min(5, self.n_rows // 20)),
                "l2_regularization": self.row_hessian,
                "max_features": 1.0,
            }
        )

    def first_trial(self, least_rate: float = 0.0) -> Settings:
        rate = max(TRIAL_RATE, least_rate)
        rate = self.given.get("learning_rate", rate)
        # Each output has trees of its own, and many classes may go on improving a little for ever.
        n_rounds = _MAX_TRIAL_ROUNDS * min(2 / math.sqrt(self.n_outputs), 1)
        if self.is_constant_label:  # its loss would fall for ever, and every label would wait
            n_rounds = 1
        # A censored time says little, and so its leaves need more rows.
        depth, leaf = (4, 30) if self.is_survival else (6, 10)
        return self.complete(
            self.plain()
            | {
                "n_estimators": math.ceil(n_rounds * min(max(TRIAL_RATE / rate, 0.5), 20)),
                "learning_rate": rate,
                "subsample": 0.85,
                "max_depth": depth if self.n_rows < 100_000 else depth + 3,
                "min_samples_leaf": max(self.least_leaf, min(leaf, self.n_rows // 20)),
            }
        )

    def share_of_features(self, n_features: int) -> float:
        # With few rows for each feature, the best of many features is too often a fluke.
        breadth = (1 + math.log10(max(self.n_rows / n_features, 1))) / 2
        return min(round(breadth / math.sqrt(n_features), 4), 1.0)

    def final_rate(self, trial_rate: float, n_rounds: int, n_splits: int, is_blend: bool) -> Any:
        """A smaller rate needs proportionally more rounds and splits, and ends a little better.

        The counts are the trials', over all the forests. A blend has less to gain, since it
        averages already.
        """
        most_rounds = min(max(_FINAL_WORK / self.tree_work / self.n_outputs, 400), 1000)
        size = max(n_rounds / most_rounds, n_splits / (_FINAL_SPLITS * math.sqrt(self.n_outputs)))
        lowest, highest = (0.04, 0.12) if is_blend else (0.02, 0.07)
        rate = min(max(round(trial_rate * size, 3), lowest), 0.2 if self.is_heavy else highest)
        return self.given.get("learning_rate", rate)

    def stopping(self, settings: Settings) -> Stopping:
        patience = self.parameters["n_iter_no_change"]
        if not is_auto(patience):
            return Stopping(settings["n_estimators"], patience)
        patience = math.ceil(min(max(2.5 / settings["learning_rate"], 12), 250))
        # Few rows cannot tell small improvements apart, and separable ones improve for ever.
        tolerance = 0.0 if "n_estimators" in self.given else max(0.3 / self.n_rows, 3e-5)
        return Stopping(settings["n_estimators"], patience, 0.1, tolerance)


def _row_hessian(data: Dataset, losses: list[Loss]) -> float:
    """The least among the targets, since a larger target's penalty would freeze the rest."""
    scales = [
        LogLinkObjective(loss, Targets(y, data.weights), Pool(1)).hessian_scale()
        for loss, y in zip(losses, data.y, strict=False)
        if isinstance(loss, LogLinkLoss)
    ]
    return min(scales, default=1.0)
