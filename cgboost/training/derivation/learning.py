"""From a spec to a derived feature."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cgboost.data.derived import Arithmetic, Calendar
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights
from cgboost.training.derivation import scores, statistics, words
from cgboost.training.derivation.material import Learned, Material
from cgboost.training.derivation.specs import Spec

_LEARNERS = {
    "statistics": statistics.learn,
    "linear": scores.learn,
    "kernel": scores.learn,
    "words": words.learn,
}


def learn(spec: Spec, material: Callable[[], Material]) -> Learned:
    """`material` is called only for a feature that learns from the rows."""
    if spec.family == "calendar":
        return Learned(Calendar(spec.columns, (spec.kind,)))
    if spec.family == "arithmetic":
        rows = material()
        limits = [rows.limits(i, rows.columns.finite(i)[rows.rows]) for i in spec.columns]
        learned = _means(spec, rows), np.array(limits)
        return Learned(Arithmetic(spec.columns, (spec.kind,), spec.factor, *learned))
    return _LEARNERS[spec.family](spec, material())


def _means(spec: Spec, material: Material) -> Floats:
    """A divisor of both signs has no typical value, and gets 0, where the ratio has none either."""
    means, weights = np.zeros(2), Weights.of(material.weights, material.peers)
    for place, column in enumerate(spec.columns):
        values = material.columns.finite(column)[material.rows]
        has_both_signs = not any(
            material.peers.all(not each.any()) for each in (values < 0, values > 0)
        )
        if not (place and spec.kind == "ratio" and has_both_signs):
            total = weights.mean(np.nan_to_num(values.clip(-1e100, 1e100)))
            means[place] = total / (weights.mean(~np.isnan(values)) or 1.0)
    return means
