"""What a fit does differently for each task."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cgboost.data.dataset import Dataset
from cgboost.losses.counts import LogLinkLoss
from cgboost.losses.objective import Targets
from cgboost.losses.ranking import LambdaRank
from cgboost.losses.survival import SURVIVAL_LOSSES, martingale_residuals
from cgboost.model import links
from cgboost.model.fitted import Model
from cgboost.model.survival import SurvivalTask, concordance
from cgboost.model.tasks import ClassTask, LabelTask, RankingTask, RegressionTask
from cgboost.runtime._elementary import exp
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights
from cgboost.training import metrics
from cgboost.training.plan import Plan


class Rules:
    first_depth, first_leaf = 6, 10  # of the first trial's trees
    has_classes = has_intervals = has_curves = False
    has_means = False  # Each row's raw score stands for the mean of its own target.
    tries_lines = False  # along a trend or a score, unasked
    shares_features = False  # among its many targets
    needs_whole_groups = False  # to be measured, so that no sample of the rows will do
    scoring_needs = "every class in each validation fold, but one is too rare"

    def __init__(self, plan: Plan, model: Model[Any]) -> None:
        self.plan, self.task, self.link = plan, model.task, model.link

    def metrics(self, held: Dataset, raw: Floats, pool: Pool) -> dict[str, float]:
        """`raw` is shaped (outputs, rows). Many targets or labels get the means of their own."""
        raise NotImplementedError

    def to_learn(self, y: Floats, offset: Floats | None, weights: Weights) -> tuple[Floats, Any]:
        """The targets that derived features learn, and a factor for each row's weight."""
        if offset is None or self.link in links.CLASS_LINKS:
            return y, 1.0
        if self.link != "log":
            return y - offset[: len(y)], 1.0
        # The target is a rate, known as well as its exposure allows.
        offset = offset[: len(y)]
        exposure = exp(np.maximum(offset - weights.peers.max(offset.max(initial=-np.inf)), -200))
        return y / exposure, exposure[0]

    def check_resumable(self) -> None:
        """Refuses a warm start whose plan has another task than the model."""


class ClassRules(Rules):
    has_classes = has_means = True

    def metrics(self, held: Dataset, raw: Floats, pool: Pool) -> dict[str, float]:
        raw = raw * (2 if self.link == "half_logit" else 1)
        return metrics.means(
            [metrics.of_classes(held.y[i], raw[it], held.weights) for i, it, _ in self.task.heads]
        )


class LabelRules(ClassRules):
    shares_features = True


class RegressionRules(Rules):
    tries_lines = has_means = True

    def __init__(self, plan: Plan, model: Model[Any]) -> None:
        super().__init__(plan, model)
        self.has_intervals = model.task.n_outputs == 1

    def metrics(self, held: Dataset, raw: Floats, pool: Pool) -> dict[str, float]:
        if self.task.levels is not None:
            raw = raw[[np.abs(np.subtract(self.task.levels, 0.5)).argmin()]]
        pairs = zip(held.y, links.response(raw, self.link, exp), strict=True)
        found = [metrics.of_numbers(*pair, held.weights) for pair in pairs]
        if isinstance(loss := self.plan.losses[0], LogLinkLoss):
            offsets = 0 * raw if held.offset is None else held.offset
            found += [
                metrics.of_amounts(*it, held.weights, loss.power)
                for it in zip(held.y, raw, offsets, strict=True)
            ]
        return metrics.means(found)

    def check_resumable(self) -> None:
        task: Any = self.plan.task
        if task.levels != self.task.levels:
            raise ValueError(
                f"warm_start cannot change the list of quantile levels from {self.task.levels} to "
                f"{task.levels}; fit without warm_start"
            )


class RankingRules(Rules):
    needs_whole_groups = True

    def metrics(self, held: Dataset, raw: Floats, pool: Pool) -> dict[str, float]:
        targets = Targets(held.y[0], held.weights, groups=held.groups)
        return {"ndcg": 1 - LambdaRank(self.plan["ndcg_at"])._bind(targets, pool).evaluate(raw)}


class SurvivalRules(Rules):
    first_depth, first_leaf = 4, 30  # A censored time says little, so its leaves need more rows.
    has_curves = tries_lines = True
    scoring_needs = "events in each validation fold, but there are too few"

    def metrics(self, held: Dataset, raw: Floats, pool: Pool) -> dict[str, float]:
        found = {"concordance": concordance(y := held.y[0], raw[0], held.weights.values)}
        if np.signbit(y).all():
            return found
        objective = SURVIVAL_LOSSES[self.task.loss]()._bind(Targets(y, held.weights), pool)
        curves = functools.partial(objective.baseline(raw).survival, raw[0])
        return found | {"brier": metrics.brier(y, curves, held.weights)}

    def to_learn(self, y: Floats, offset: Floats | None, weights: Weights) -> tuple[Floats, Any]:
        return martingale_residuals(y[0], weights, offset), 1.0

    def check_resumable(self) -> None:
        task: Any = self.plan.task
        if task != self.task:
            raise ValueError(
                f"warm_start cannot change loss from {self.task.loss!r} to {task.loss!r}"
            )


_RULES: dict[type, type[Rules]] = {
    ClassTask: ClassRules,
    LabelTask: LabelRules,
    RegressionTask: RegressionRules,
    RankingTask: RankingRules,
    SurvivalTask: SurvivalRules,
}


def rules_of(plan: Plan, model: Model[Any]) -> Rules:
    return _RULES[type(model.task)](plan, model)
