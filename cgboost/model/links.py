"""From raw scores, shaped (rows, outputs), to predictions."""

from __future__ import annotations

import numpy as np

from cgboost.runtime.arrays import Floats

REGRESSION_LINKS = ("identity", "log")
CLASS_LINKS = ("logit", "half_logit")
LARGEST_LOG = 700.0  # its exponential is still finite


def checked(link: str | None, allowed: tuple[str, ...]) -> str:
    """A loss's link, or the task's first if it names none."""
    if link is not None and link not in allowed:
        raise ValueError(f"this estimator needs a loss whose link is in {allowed}, not {link!r}")
    return link or allowed[0]


def response(raw: Floats, link: str) -> Floats:
    return np.exp(np.minimum(raw, LARGEST_LOG)) if link == "log" else raw


def log_probabilities(raw: Floats, link: str) -> Floats:
    """A column for each class. One raw score is for the second of two classes."""
    if raw.shape[1] == 1:
        log_odds = raw * [-2.0, 2.0] if link == "half_logit" else raw * [-1.0, 1.0]
        return np.asarray(np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds[:, :1]))))
    # In rows, NumPy sums a row in the same order whether or not there are others.
    shifted = np.subtract(raw, raw.max(axis=1, keepdims=True), order="C")
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def class_scores(logs: Floats, link: str) -> Floats:
    """The raw scores that give these log probabilities, which have a class on each first index."""
    if len(logs) > 2:
        return np.asarray(logs - logs.mean(axis=0))
    return np.diff(logs, axis=0) / (2 if link == "half_logit" else 1)
