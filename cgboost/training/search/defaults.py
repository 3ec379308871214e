"""What each "auto" starts from, by the table's size and shape, and what the final fit takes.

The figures were tuned on the tables of the accuracy benchmark.
"""

from __future__ import annotations

import math
from typing import Any

from cgboost.boosting.loop import Stopping
from cgboost.model.fitted import Settings
from cgboost.training.budget import TRIAL_RATE
from cgboost.training.families.rows import LEAST_ROWS
from cgboost.training.plan import is_auto
from cgboost.training.problem import Problem

_MAX_TRIAL_ROUNDS = int(120 / TRIAL_RATE)
_FINAL_SPLITS = 17_000  # for one output, which sets the cost of a prediction
_HEAVY_ROUND = 4e6  # cells times outputs, above which the final fit may keep the trials' rate
_FINAL_WORK = 3e9  # cells times trees, which sets the final count
_ROUNDS_WITHOUT_VALIDATION = 100
_HANDFUL = 10
_PLAIN_DEPTH, _PLAIN_LEAF, _ROWS_FOR_A_LEAF_ROW = 6, 5, 20
_TRIAL_SUBSAMPLE = 0.85
_MANY_ROWS, _DEEPER = 100_000, 3
_LEAST_FINAL_ROUNDS, _MOST_FINAL_ROUNDS = 400, 1_000
_FOREST_RATES, _BLEND_RATES = (0.02, 0.07), (0.04, 0.12)  # the lowest and the highest
_PATIENCE, _LEAST_PATIENCE, _MOST_PATIENCE = 2.5, 12, 250  # The first is rounds times the rate.
_EXTRA_PATIENCE, _ROW_TOLERANCE, _LEAST_TOLERANCE = 0.1, 0.3, 3e-5  # See `Stopping`.


class Defaults:
    """The settings here are those of one forest. A value that the user gave always wins."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.parameters = problem, problem.plan.parameters
        self.names = problem.plan.chosen
        self.given = {n: self.parameters[n] for n in self.names if not is_auto(self.parameters[n])}
        self.size = problem.size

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
                "max_depth": _PLAIN_DEPTH,
                "min_samples_leaf": max(
                    1, min(_PLAIN_LEAF, self.size.n_rows // _ROWS_FOR_A_LEAF_ROW)
                ),
                "l2_regularization": self.problem.row_hessian,
                "max_features": 1.0,
            }
        )

    def first_trial(self, rate: float = TRIAL_RATE) -> Settings:
        rate = self.given.get("learning_rate", rate)
        # Each output has trees of its own, and many classes may go on improving a little for ever.
        n_rounds = _MAX_TRIAL_ROUNDS * min(2 / math.sqrt(self.size.n_outputs), 1)
        data, rules, n_rows = self.problem.data, self.problem.rules, self.size.n_rows
        is_label = self.problem.target is not None and rules.has_classes
        if is_label and data.weights.mean(data.y[0]) in (0, 1):
            n_rounds = 1  # Its loss would fall for ever, and every label would wait.
        # A smaller leaf would store a row's target, but a handful of rows needs one to split.
        least_leaf = LEAST_ROWS if n_rows >= _HANDFUL else 1
        leaf = max(least_leaf, min(rules.first_leaf, n_rows // _ROWS_FOR_A_LEAF_ROW))
        return self.complete(
            self.plain()
            | {
                "n_estimators": math.ceil(n_rounds * min(max(TRIAL_RATE / rate, 0.5), 20)),
                "learning_rate": rate,
                "subsample": _TRIAL_SUBSAMPLE,
                "max_depth": rules.first_depth + _DEEPER * (n_rows >= _MANY_ROWS),
                "min_samples_leaf": leaf,
            }
        )

    def share_of_features(self, n_features: int) -> float:
        # With few rows for each feature, the best of many features is too often a fluke.
        breadth = (1 + math.log10(max(self.size.n_rows / n_features, 1))) / 2
        return min(round(breadth / math.sqrt(n_features), 4), 1.0)

    def final_rate(self, trial_rate: float, n_rounds: int, n_splits: int, is_blend: bool) -> Any:
        """A smaller rate needs proportionally more rounds and splits, and ends a little better.

        The counts are the trials', over all the forests. A blend has less to gain, since it
        averages already.
        """
        affordable = _FINAL_WORK / self.size.tree_work / self.size.n_outputs
        most_rounds = min(max(affordable, _LEAST_FINAL_ROUNDS), _MOST_FINAL_ROUNDS)
        size = max(
            n_rounds / most_rounds, n_splits / (_FINAL_SPLITS * math.sqrt(self.size.n_outputs))
        )
        lowest, highest = _BLEND_RATES if is_blend else _FOREST_RATES
        if self.size.n_entries * self.size.n_outputs > _HEAVY_ROUND:
            highest = TRIAL_RATE
        rate = min(max(trial_rate * size, lowest), highest) / math.sqrt(self.problem.effort)
        rate = round(min(rate, max(trial_rate, highest)), 3)
        return self.given.get("learning_rate", rate)

    def stopping(self, settings: Settings) -> Stopping:
        patience = self.parameters["n_iter_no_change"]
        if not is_auto(patience):
            return Stopping(settings["n_estimators"], patience)
        patience = max(_PATIENCE / settings["learning_rate"], _LEAST_PATIENCE)
        # Few rows cannot tell small improvements apart, and separable ones improve for ever.
        tolerance = max(_ROW_TOLERANCE / self.size.n_rows, _LEAST_TOLERANCE)
        tolerance *= "n_estimators" not in self.given
        patience = math.ceil(min(patience, _MOST_PATIENCE))
        return Stopping(settings["n_estimators"], patience, _EXTRA_PATIENCE, tolerance)
