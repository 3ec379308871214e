"""Keeps a model's scores between warm starts, so that each costs only the rounds that it adds."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cgboost.data.dataset import Dataset
from cgboost.model.ensemble import Ensemble
from cgboost.runtime.arrays import Floats

# Kept beside the models, so that no copy or pickle carries them.
_SCORES: WeakKeyDictionary[Ensemble[Any], dict[bytes, Floats]] = WeakKeyDictionary()


def remember(model: Ensemble[Any], data: Dataset, scores: Floats) -> None:
    _SCORES.setdefault(model, {})[_digest(data)] = scores


def recall(model: Ensemble[Any], data: Dataset) -> Floats | None:
    """A copy of the model's scores for these very rows, if it was last fitted with them."""
    scores = _SCORES[model].get(_digest(data)) if model in _SCORES else None
    return None if scores is None else scores.copy()


def _digest(data: Dataset) -> bytes:
    from hashlib import sha256

    values, arrays = data.table.values, data.table.arrays()
    digest = sha256(repr(values.shape).encode())
    for array in arrays if data.offset is None else [*arrays, data.offset]:
        by_column = array.flags.f_contiguous  # hashing it as it lies saves a copy
        digest.update(repr((array.shape, array.dtype, by_column)).encode())
        digest.update(np.ascontiguousarray(array.T if by_column else array).reshape(-1).data)
    return digest.digest()
