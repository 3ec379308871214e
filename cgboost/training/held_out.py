"""What is learned from a model's errors on held-out rows: its shift, its metrics, its intervals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.booster import mean_loss
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.losses.counts import LogLinkLoss
from cgboost.losses.ranking import LambdaRank
from cgboost.losses.regression import Quantile
from cgboost.model import links
from cgboost.model.calibration import Calibration, Forecast
from cgboost.model.fitted import Model
from cgboost.model.tasks import RankingTask, RegressionTask
from cgboost.runtime._elementary import exp, log
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import reduce
from cgboost.training import metrics, spread
from cgboost.training.validation.folds import Fold
from cgboost.training.workspace import Workspace

_PERIODS = 8  # that validate a spread for later rows


class Errors(NamedTuple):
    """Held-out rows with the plain features, all in one place, and their raw scores."""

    held: Dataset
    raw: Floats

    def shifted(self, shift: Floats) -> Errors:
        return Errors(self.held, self.raw + shift[:, None])


def on_folds(
    work: Workspace, folds: list[Fold], scores: list[Floats], groups: Array | None = None
) -> Errors:
    """`groups` are those that the folds kept whole, if they are not the user's."""
    data = work.data if groups is None else work.data._replace(groups=groups)
    rows, first = np.unique(np.concatenate([fold.held for fold in folds]), return_index=True)
    return _sampled(work, data, rows, np.hstack(scores)[:, first])


def on_rows(work: Workspace, data: Dataset, columns: Table, raw: Floats) -> Errors:
    data = data._replace(table=work.model.features.plain.table(columns))
    return _sampled(work, data, np.arange(columns.n_rows), raw)


def _sampled(work: Workspace, data: Dataset, rows: Any, raw: Floats) -> Errors:
    most = len(rows) if isinstance(work.model.task, RankingTask) else spread.MAX_ROWS
    return Errors(*work.host.sample(data, rows, raw, most, work.key))


def shift_for(work: Workspace, model: Model[Any], errors: Errors | None) -> Floats:
    """The constants that mend what early stopping and the loss leave biased.

    Quantiles fit their training rows too closely, so they are set on held-out ones. The gamma and
    Tweedie losses weigh rows by their predictions, so the total that they predict comes out low.
    """
    shift, scores = np.zeros(model.ensemble.n_outputs), None
    for index, (head, loss) in enumerate(zip(model.task.heads, work.losses, strict=True)):
        if isinstance(loss, Quantile) and errors is not None:
            misses, weights = errors.held.y[head.target] - errors.raw[index], errors.held.weights
            shift[index] = reduce.quantiles(misses, loss.level, weights, None, work.pool)[0]
        elif isinstance(loss, LogLinkLoss) and loss.power > 1:
            if scores is None:
                scores = model.scores(work.columns, work.data.offset, work.pool)
            observed, predicted = map(
                work.data.weights.mean, (work.data.y[index], exp(scores[index]))
            )
            shift[index] = log(observed / predicted) if observed else 0.0
    return shift


def figures(work: Workspace, errors: Errors, method: str) -> dict[str, Any]:
    heads = work.bind(errors.held)
    loss = mean_loss(heads, np.ascontiguousarray(errors.raw))
    found: dict[str, Any] = metrics.measure(work.model, errors.held, errors.raw, loss)
    if isinstance(work.model.task, RankingTask):
        ranks = LambdaRank(work.plan["ndcg_at"])
        ndcg = 1 - ranks._bind(heads[0].objective.targets, work.pool).evaluate(errors.raw)
        found = {"ndcg": ndcg} | found
    return found | {"rows": errors.held.table.n_rows, "method": method}


def has_intervals(model: Model[Any]) -> bool:
    return isinstance(model.task, RegressionTask) and model.task.n_outputs == 1


def calibration(
    work: Workspace, errors: Errors, may_grow_trees: bool = True, has_periods: bool = False
) -> Calibration:
    n_levels, link = work.model.features.plain.n_levels, work.model.link
    return spread.calibrate(
        *errors, link, n_levels, work.key, work.pool, may_grow_trees, has_periods
    )


def forecast(
    work: Workspace, errors: Errors, time: int, n_folds: int, may_grow_trees: bool
) -> Forecast:
    """From the errors of forward validation.

    The size of the error comes in spells. So the spread may not split on the time, and is itself
    validated on whole periods.
    """
    held, feature = errors.held, work.model.features.plain.inputs.tolist().index(time)
    times = held.table.finite(feature)
    periods = np.argsort(np.argsort(times, kind="stable")) * _PERIODS // len(times)
    held = held._replace(groups=periods)
    if isinstance(held.table.values, np.ndarray):
        values = held.table.values.copy()
        values[:, feature] = 0
        held = held._replace(table=Table(values))
    own_last = np.nanmax(work.columns.finite(time), initial=-np.inf)
    last = float(work.host.peers.max(own_last))
    ahead = calibration(work, Errors(held, errors.raw), may_grow_trees, has_periods=True)
    # The folds hold out one stretch after another, and a row is halfway through its own on average.
    horizon = (last - float(np.nanmin(times, initial=last))) / (2 * n_folds)
    predicted = links.response(errors.raw[0], work.model.link, exp)
    drift = _share_between(held.y[0] - predicted, periods)
    return Forecast(time, last, ahead, horizon if horizon > 0 else np.inf, drift)


def _share_between(errors: Floats, periods: Array) -> float:
    """Of the squared errors, the share that their periods' means account for."""
    errors = errors / (np.abs(errors).max() or 1.0)
    between = np.square(np.bincount(periods, errors)) / np.maximum(np.bincount(periods), 1)
    return min(float(between.sum() / (np.square(errors).sum() or 1.0)), 1.0)
