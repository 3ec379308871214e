"""The losses. Subclass `Loss` to boost your own."""

from cgboost.losses.base import Loss
from cgboost.losses.classification import Exponential, LogLoss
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
