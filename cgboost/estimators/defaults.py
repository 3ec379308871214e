"""What each "auto" comes to."""

from __future__ import annotations

from typing import Any

from cgboost.data.dataset import Dataset
from cgboost.estimators.parameters import is_auto
from cgboost.losses.base import Loss
from cgboost.losses.counts import Poisson, Tweedie


def resolve(parameters: dict[str, Any], data: Dataset, loss: Loss) -> dict[str, Any]:
    """The settings that can be "auto", as given or as chosen for this table."""
    chosen = {
        "n_estimators": 300,
        "learning_rate": 0.05,
        "max_depth": None if parameters.get("max_leaf_nodes") else 6,
        "min_samples_leaf": max(1, min(20, data.table.n_rows // 20)),
        "l2_regularization": _row_hessian(data, loss)
        if parameters.get("method") == "newton"
        else 0.0,
        "subsample": 1.0,
        "max_features": 1.0,
        "n_iter_no_change": 50,
    }
    return {
        name: value if is_auto(parameters[name]) else parameters[name]
        for name, value in chosen.items()
        if name in parameters
    }


def _row_hessian(data: Dataset, loss: Loss) -> float:
    """The scale of a row's hessian, so that a default penalty does not depend on y's unit."""
    if not isinstance(loss, Poisson | Tweedie):
        return 1.0
    mean = min(map(data.weights.mean, data.y))  # a larger target's penalty would freeze the rest
    return float(mean ** (2 - loss.power)) if isinstance(loss, Tweedie) else mean
