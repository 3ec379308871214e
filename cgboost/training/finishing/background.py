"""Gives a model with derived features its background and its importances."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.model import reference
from cgboost.model.fitted import Model
from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.streams import Stream
from cgboost.training.problem import Problem

_LEAST_ROWS = 10  # Fewer could not be mixed into rows that are nobody's.


def with_reference(problem: Problem, model: Model[Any]) -> Model[Any]:
    if not (model.features.derived or model.ensemble.later) or problem.size.n_rows < _LEAST_ROWS:
        return model
    scorer = reference.Scorer(model.features, model.forest)
    key = derive_key(problem.key, Stream.REFERENCE)
    data, rows = problem.data._replace(table=problem.columns), np.arange(problem.columns.n_rows)
    sample, _ = problem.host.sample(data, rows, np.empty((0, len(rows))), reference.MOST_ROWS, key)
    weights = (
        np.ones(sample.table.n_rows) if sample.weights.values is None else sample.weights.values
    )
    order = np.argsort(random_words(key, len(weights)))
    drawn, weights = scorer.rows(sample.table)[order], weights[order] / weights.max()
    return replace(model, reference=reference.learn(scorer, drawn, weights, key, problem.pool))
