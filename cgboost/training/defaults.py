"""What each "auto" comes to: from the table's size and shape, then from trials on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.loop import Record, Stopping
from cgboost.data.dataset import Dataset
from cgboost.losses.base import Loss
from cgboost.losses.counts import LogLinkLoss, LogLinkObjective
from cgboost.losses.objective import Targets
from cgboost.model.fitted import Settings
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.training.folds import Fold
from cgboost.training.plan import Plan, is_auto

_TRIAL_RATE = 0.1
_MAX_TRIAL_ROUNDS = 1_200
_MAX_REPEATS = 2
_HEAVY_ROUND = 4e6  # cells times outputs, above which trials take double steps
# No further trial starts after this many trees, or cells times trees, over all folds.
_TRIAL_TREES, _TRIAL_WORK = 4_000, 8e8
_FINAL_WORK = 3e9  # cells times trees; sets the final count between 400 and 1,000 rounds
_ROUNDS_WITHOUT_VALIDATION = 100

# For each setting that trials vary: a change, and its opposite, tried if the first does not help.
_MOVES: dict[str, list[Callable[[Any], float]]] = {
    "max_depth": [lambda depth: depth + 3, lambda depth: max(depth - 2, 2)],
    "l2_regularization": [lambda l2: l2 * 6, lambda l2: l2 / 6],
    "min_samples_leaf": [lambda rows: max(rows // 5, 1), lambda rows: rows * 3],
    "max_features": [lambda share: min(share * 2.5, 1.0), lambda share: share / 2.5],
}


class Trial(NamedTuple):
    settings: Settings
    record: Record
    start_loss: float  # on the rows that it learned from, before any round

    @property
    def loss(self) -> float:
        return self.record.history["validation_loss"][max(self.record.best_round, 1) - 1]

    def summary(self) -> dict[str, Any]:
        best = max(self.record.best_round, 1)
        figures = {name: past[best - 1] for name, past in self.record.history.items()}
        return self.settings | {"n_estimators": best} | figures

    def curves(self, final_rate: float) -> dict[str, Floats]:
        """Its validation figures, and the round of the final fit that has gone as far as each."""
        rounds = np.arange(1, len(self.record.steps) + 1)
        curves = {"trial_round": rounds * self.settings["learning_rate"] / final_rate}
        for name, past in self.record.history.items():
            if name != "train_loss":
                curves[f"trial_{name}"] = np.array(past)
        return curves


class Defaults:
    def __init__(
        self, plan: Plan, data: Dataset, losses: list[Loss], n_outputs: int, waiting_work: int
    ):
        parameters = plan.parameters
        self.parameters, self.count = parameters, data.weights.peers.sum  # over a cluster's shards
        self.n_rows, n_entries = (
            self.count(data.table.n_rows),
            self.count(data.table.matrix.n_entries),
        )
        self.names = plan.chosen
        self.given = {n: parameters[n] for n in self.names if not is_auto(parameters[n])}
        self.n_columns = data.table.matrix.n_columns
        self.n_outputs, self.tree_work = n_outputs, n_entries + 10 * self.n_rows
        self.is_heavy = self.tree_work * n_outputs > _HEAVY_ROUND
        self.tree_work += waiting_work
        self.row_hessian = (
            _row_hessian(data, losses) if parameters.get("method") == "newton" else 0.0
        )

    def _complete(self, chosen: Settings) -> Settings:
        if self.parameters.get("max_leaf_nodes"):
            chosen = chosen | {"max_depth": None}
        return {name: (chosen | self.given)[name] for name in self.names}

    def _plain(self) -> Settings:
        n_rounds = self.given.get("n_estimators", _ROUNDS_WITHOUT_VALIDATION)
        return self._complete(
            {
                "n_estimators": n_rounds,
                "learning_rate": min(1 / math.sqrt(n_rounds), 0.5),
                "subsample": 1.0,
                "max_depth": 6,
                "min_samples_leaf": max(1, min(5, self.n_rows // 20)),
                "l2_regularization": self.row_hessian,
                "max_features": 1.0,
                "normalize_weights": is_auto(self.parameters["n_estimators"]),
            }
        )

    def _first_trial(self) -> Settings:
        rate = self.given.get("learning_rate", _TRIAL_RATE * (2 if self.is_heavy else 1))
        # With few rows for each column, the best of many columns is too often a fluke.
        breadth = (1 + math.log10(max(self.n_rows / self.n_columns, 1))) / 2
        return self._complete(
            self._plain()
            | {
                "n_estimators": math.ceil(
                    _MAX_TRIAL_ROUNDS * min(max(_TRIAL_RATE / rate, 0.5), 20)
                ),
                "learning_rate": rate,
                "subsample": 0.85,
                "max_depth": 6 if self.n_rows < 100_000 else 9,
                "min_samples_leaf": max(1, min(10, self.n_rows // 20)),
                "max_features": min(round(breadth / math.sqrt(self.n_columns), 4), 1.0),
            }
        )

    def search(self, attempt: Callable[[Settings], Trial], n_folds: int) -> list[Trial]:
        """Change one setting of the best trial at a time, and repeat a change that helps."""
        trials = [attempt(self._first_trial())]
        n_trees = min(_TRIAL_WORK / self.tree_work, _TRIAL_TREES, 15 * self.n_rows)
        budget = n_trees / self.n_outputs / max(n_folds, 1)
        budget *= min(_TRIAL_RATE / trials[0].settings["learning_rate"], 20)
        for name, moves in _MOVES.items():
            start = best_of(trials)
            if name in self.given or not start.settings.get(name):
                continue
            for move in moves:
                best = start
                for _ in range(_MAX_REPEATS):
                    settings = best.settings | {name: move(best.settings[name])}
                    is_promising = best is best_of(trials) and settings != best.settings
                    if not is_promising or _rounds_run(trials) >= budget:
                        break
                    trials.append(best := attempt(settings))
        return trials

    def final(self, trial: Trial | None, folds: list[Fold]) -> Settings:
        """A smaller rate needs proportionally more rounds, and ends a little better."""
        if trial is None:
            return self._plain()
        n_rounds, trial_rate = max(trial.record.best_round, 1), trial.settings["learning_rate"]
        wanted = min(max(_FINAL_WORK / self.tree_work / self.n_outputs, 400), 1000)
        rate = min(
            max(round(trial_rate * n_rounds / wanted, 3), 0.015), 0.2 if self.is_heavy else 0.05
        )
        rate = self.given.get("learning_rate", rate)
        if folds:  # more rows bear a little more fitting
            unused = 1 - self.count(sum(len(fold.train) for fold in folds)) / (
                len(folds) * self.n_rows
            )
            n_rounds = round(n_rounds * trial_rate / rate * (1 + unused / 2))
        else:  # X_val stops it
            n_rounds = math.ceil(trial.settings["n_estimators"] * trial_rate / rate)
        chosen = trial.settings | {"n_estimators": n_rounds, "learning_rate": rate}
        if min(trial.record.history["train_loss"]) >= trial.start_loss:
            chosen["subsample"] = 1.0  # with nothing to learn, samples would only jitter the start
        return chosen | self.given

    def stopping(self, settings: Settings) -> Stopping:
        patience = self.parameters["n_iter_no_change"]
        if not is_auto(patience):
            return Stopping(settings["n_estimators"], patience)
        patience = math.ceil(min(max(2.5 / settings["learning_rate"], 20), 250))
        # Few rows cannot tell small improvements apart, and separable ones improve for ever.
        tolerance = 0.0 if "n_estimators" in self.given else max(0.3 / self.n_rows, 3e-5)
        return Stopping(settings["n_estimators"], patience, 0.1, tolerance)


def best_of(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.record.best_cost)


def _rounds_run(trials: list[Trial]) -> int:
    return sum(len(trial.record.steps) for trial in trials)


def _row_hessian(data: Dataset, losses: list[Loss]) -> float:
    """The least among the targets, since a larger target's penalty would freeze the rest."""
    scales = [
        LogLinkObjective(loss, Targets(y, data.weights), Pool(1)).hessian_scale()
        for loss, y in zip(losses, data.y, strict=False)
        if isinstance(loss, LogLinkLoss)
    ]
    return min(scales, default=1.0)
