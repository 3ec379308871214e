"""Gradient boosting with exact splits."""

from cgboost import losses
from cgboost.estimators.generic import GenericBoostingClassifier, GenericBoostingRegressor
from cgboost.estimators.ranking import CGBoostRanker
from cgboost.estimators.trees import CGBoostClassifier, CGBoostRegressor

__version__ = "0.1.0"
__all__ = [
    "CGBoostClassifier",
    "CGBoostRanker",
    "CGBoostRegressor",
    "GenericBoostingClassifier",
    "GenericBoostingRegressor",
    "losses",
]
