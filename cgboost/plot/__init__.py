"""Plots of a fitted model, drawn with matplotlib. Each takes `ax=` and returns the axes."""

from cgboost.plot._explanations import effect, waterfall
from cgboost.plot._fit import drift, importances, learning_curves
from cgboost.plot._survival import survival
from cgboost.plot._tree import tree

__all__ = ["drift", "effect", "importances", "learning_curves", "survival", "tree", "waterfall"]
