"""From a spec to a derived feature."""

from __future__ import annotations

from collections.abc import Callable

from cgboost.data.derived import Arithmetic, Calendar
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
    """`material` is called only for a feature that learns from the target."""
    if spec.family == "calendar":
        return Learned(Calendar(spec.columns, (spec.kind,)))
    if spec.family == "arithmetic":
        return Learned(Arithmetic(spec.columns, (spec.kind,), spec.factor))
    return _LEARNERS[spec.family](spec, material())
