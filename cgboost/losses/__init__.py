"""The losses. Subclass `Loss` to boost your own."""

from cgboost.losses.base import Loss
from cgboost.losses.classification import Exponential, LogLoss
from cgboost.losses.compiled import CompiledLoss
from cgboost.losses.counts import Gamma, Poisson, Tweedie
from cgboost.losses.regression import AbsoluteError, Huber, Quantile, SquaredError

__all__ = [
    "AbsoluteError",
    "Exponential",
    "Gamma",
    "Huber",
    "LogLoss",
    "Loss",
    "Poisson",
    "Quantile",
    "SquaredError",
    "Tweedie",
]

# The losses that estimators accept by name, and that a model file can hold.
BUILT_IN: dict[str, type[CompiledLoss]] = {
    loss.name: loss
    for loss in (
        SquaredError, AbsoluteError, Huber, Quantile, Poisson, Gamma, Tweedie, LogLoss, Exponential,
    )
}  # fmt: skip
