"""The public estimators: their parameters, and the path from `fit` to a model."""
