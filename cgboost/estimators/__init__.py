"""The public estimators: their parameters and their methods."""
