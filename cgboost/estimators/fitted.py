"""What a fit leaves on an estimator, written to and read from the document's `fitted` part."""

from __future__ import annotations

import math
from types import NoneType
from typing import Any

import numpy as np

from cgboost.data.schema import Schema
from cgboost.estimators.classification import Classification
from cgboost.estimators.parameters import check_parameters, is_auto
from cgboost.estimators.regression import Regression
from cgboost.estimators.trees import TreeBoosting
from cgboost.files import columns, ensembles
from cgboost.files.fields import Fields, float_list
from cgboost.files.values import Reader, Writer
from cgboost.model import links
from cgboost.model.mixture import Mixture
from cgboost.model.offsets import Offsets, is_quantity

ATTRIBUTES = (
    "_schema", "_model", "n_estimators_", "step_sizes_", "history_", "settings_", "trials_",
    "classes_", "_target_shape", "_levels", "_calibration", "_offsets",
)  # fmt: skip
_NEEDED_SETTINGS = (
    "learning_rate", "subsample", "max_depth", "min_samples_leaf", "l2_regularization",
    "max_features",
)  # fmt: skip


def write(estimator: Any, writer: Writer) -> dict[str, Any]:
    model = estimator._model
    return {
        "columns": columns.write(estimator._schema, writer),
        "offsets": estimator._offsets._asdict(),
        **_write_target(estimator, writer),
        "settings": writer.each(estimator.settings_),
        "trials": list(map(writer.each, estimator.trials_)),
        "history": {name: float_list(past) for name, past in estimator.history_.items()},
        "step_sizes": float_list(estimator.step_sizes_),
        "model": ensembles.write_mixture(model, writer)
        if isinstance(model, Mixture)
        else ensembles.write_forest(model),
    }


def _write_target(estimator: Any, writer: Writer) -> dict[str, Any]:
    if isinstance(estimator, Classification):
        return {"classes": writer.write(estimator.classes_)}
    if isinstance(estimator, Regression):
        return {
            "target_shape": list(estimator._target_shape),
            "quantiles": estimator._levels,
            "calibration": ensembles.write_calibration(estimator._calibration),
        }
    return {}


def read(estimator: Any, fields: Fields, reader: Reader) -> None:
    estimator._schema = columns.read(fields, reader)
    estimator._offsets = _read_offsets(fields.part("offsets"), estimator._schema)
    n_levels, content = estimator._features.schema.n_levels, fields.part("model")
    allowed: tuple[str, ...]
    if isinstance(estimator, Classification):
        allowed, n_outputs, n_steps = links.CLASS_LINKS, _read_classes(estimator, fields, reader), 1
    elif isinstance(estimator, Regression):
        allowed, n_outputs = links.REGRESSION_LINKS, _read_target_shape(estimator, fields)
        n_steps, calibration = n_outputs, fields.optional_part("calibration")
        estimator._calibration = ensembles.read_calibration(calibration, n_levels)
    else:
        allowed, n_outputs, n_steps = links.REGRESSION_LINKS[:1], 1, 1
    model = estimator._model = (
        ensembles.read_forest(content, n_levels, allowed)
        if isinstance(estimator, TreeBoosting)
        else ensembles.read_mixture(content, n_levels, allowed, reader)
    )
    content.require("start", model.n_outputs == n_outputs, f"have {n_outputs} entries")
    content.require("trees", model.rounds, "make at least one round")
    _read_record(estimator, fields, n_steps)
    _read_settings(estimator, fields, reader)


def _read_offsets(fields: Fields, schema: Schema) -> Offsets:
    positions = []
    for name in "offset_column", "exposure_column":
        position = fields.get(name, int, NoneType)
        fits = position is None or (
            0 <= position < schema.n_columns and is_quantity(schema, position)
        )
        fields.require(name, fits, "be null or the position of a column of numbers")
        positions.append(position)
    offsets = Offsets(positions[0], positions[1], fields.get("needs_argument", bool))
    leaves_features = len(set(offsets.columns)) == len(offsets.columns) < schema.n_columns
    fields.require("exposure_column", leaves_features, "leave a column for the trees")
    return offsets


def _read_classes(estimator: Any, fields: Fields, reader: Reader) -> int:
    """Returns the number of outputs that they need."""
    classes = estimator.classes_ = reader.field(fields, "classes")
    fields.require("classes", isinstance(classes, np.ndarray) and classes.ndim == 1, "be an array")
    try:
        n_classes = len(set(classes.tolist()))
    except TypeError as error:
        raise ValueError(f"{fields.path('classes')} must hold labels: {error}") from error
    fields.require("classes", len(classes) == n_classes >= 2, "hold two or more distinct labels")
    return n_classes if n_classes > 2 else 1


def _read_target_shape(estimator: Any, fields: Fields) -> int:
    """Returns the number of outputs that it needs."""
    shape = estimator._target_shape = tuple(fields.integers("target_shape", 1, 2**31).tolist())
    fields.require("target_shape", len(shape) <= 1, "have at most one entry")
    estimator._levels = None
    if fields.get("quantiles") is None:
        return int(math.prod(shape))
    levels = estimator._levels = fields.floats("quantiles").tolist()
    fields.require("quantiles", all(0 < level < 1 for level in levels), "lie between 0 and 1")
    fields.require("quantiles", math.prod(shape) == 1, "be null when there are many targets")
    return len(levels)


def _read_record(estimator: Any, fields: Fields, n_steps: int) -> None:
    n_rounds = estimator.n_estimators_ = len(estimator._model.rounds)
    steps = fields.floats("step_sizes", n_rounds * n_steps)
    estimator.step_sizes_ = steps if n_steps == 1 else steps.reshape(n_rounds, n_steps)
    history = fields.part("history")
    estimator.history_ = {name: history.floats(name) for name in history.content}


def _read_settings(estimator: Any, fields: Fields, reader: Reader) -> None:
    content = fields.part("settings")
    settings = estimator.settings_ = reader.each(content)
    estimator.trials_ = list(map(reader.each, fields.parts("trials")))
    check_parameters(settings, estimator._rules())
    for name in _NEEDED_SETTINGS:  # a warm start carries on with them
        if hasattr(type(estimator), name):
            content.require(name, not is_auto(settings.get(name, "auto")), "have a value")
