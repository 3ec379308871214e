"""From raw scores, shaped (rows, outputs), to predictions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cgboost.runtime.arrays import Floats

REGRESSION_LINKS = ("identity", "log", "logit")
CLASS_LINKS = ("logit", "half_logit")
LARGEST_LOG = 700.0  # its exponential is still finite


def checked(link: str | None, allowed: tuple[str, ...]) -> str:
    """A loss's link, or the task's first if it names none."""
    if link is not None and link not in allowed:
        raise ValueError(f"this estimator needs a loss whose link is in {allowed}, not {link!r}")
    return link or allowed[0]


def response(raw: Floats, link: str, exp: Callable[[Floats], Floats] = np.exp) -> Floats:
    """NumPy's `exp` differs between CPUs, so a result that goes into a model needs our own."""
    if link == "logit":
        return 1 / (1 + exp(np.minimum(-raw, LARGEST_LOG)))
    return exp(np.minimum(raw, LARGEST_LOG)) if link == "log" else raw


def log_sigmoid(raw: Floats, link: str) -> Floats:
    """The log of the probability that each raw score stands for by itself."""
    log_odds = 2 * raw if link == "half_logit" else raw
    return _log_sigmoid(log_odds, log_odds)


def _log_sigmoid(log_odds: Floats, sizes: Floats) -> Floats:
    """`sizes` are the log odds again, up to their signs, so that two classes can share them."""
    return np.asarray(np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(sizes))))


def log_probabilities(raw: Floats, link: str) -> Floats:
    """A column for each class. One raw score is for the second of two classes."""
    if raw.shape[1] == 1:
        log_odds = raw * [-2.0, 2.0] if link == "half_logit" else raw * [-1.0, 1.0]
        return _log_sigmoid(log_odds, log_odds[:, :1])
    # In rows, NumPy sums a row in the same order whether or not there are others.
    shifted = np.subtract(raw, raw.max(axis=1, keepdims=True), order="C")
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def class_scores(logs: Floats, link: str) -> Floats:
    """The raw scores that give these log probabilities, which have a class on each first index."""
    if len(logs) > 2:
        return np.asarray(logs - logs.mean(axis=0))
    return np.diff(logs, axis=0) / (2 if link == "half_logit" else 1)
