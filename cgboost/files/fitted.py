"""What a fit leaves, written to and read from the document's `fitted` part."""

from __future__ import annotations

import math
from types import NoneType
from typing import Any

import numpy as np

from cgboost.data.features import Features
from cgboost.data.schema import Schema
from cgboost.files import columns, ensembles, features
from cgboost.files.fields import Fields, flat_floats
from cgboost.files.values import Reader, Writer
from cgboost.model.calibration import Calibration, Forecast
from cgboost.model.fitted import FitLog, Fitted, Model
from cgboost.model.mixture import Mixture
from cgboost.model.offsets import Offsets, is_quantity
from cgboost.model.tasks import ClassTask, RankingTask, RegressionTask, Task


def write(fitted: Fitted, writer: Writer) -> dict[str, Any]:
    model, log = fitted
    return {
        "columns": columns.write(model.schema, writer),
        "offsets": model.offsets._asdict(),
        "features": features.write(model.features, writer),
        **_write_task(model, writer),
        "settings": writer.each(log.settings),
        "trials": list(map(writer.each, log.trials)),
        "metrics": writer.each(log.metrics),
        "history": {name: flat_floats(past) for name, past in log.history.items()},
        "step_sizes": flat_floats(log.step_sizes),
        "model": ensembles.write_mixture(model.ensemble, writer)
        if isinstance(model.ensemble, Mixture)
        else ensembles.write_forest(model.ensemble),
    }


def _write_task(model: Model[Any], writer: Writer) -> dict[str, Any]:
    if isinstance(task := model.task, ClassTask):
        return {"classes": writer.write(task.classes)}
    if isinstance(task, RegressionTask):
        return {
            "target_shape": list(task.shape),
            "quantiles": None if task.levels is None else list(task.levels),
            "calibration": ensembles.write_calibration(model.calibration),
            "forecast": model.forecast and _write_forecast(model.forecast, writer),
        }
    return {}


def _write_forecast(forecast: Forecast, writer: Writer) -> dict[str, Any]:
    return {
        "column": forecast.column,
        "last_time": writer.write(forecast.last_time),
        "calibration": ensembles.write_calibration(forecast.calibration),
        "horizon": writer.write(forecast.horizon),
        "drift": writer.write(forecast.drift),
    }


def read(fields: Fields, reader: Reader, owner: str, kind: type[Task], is_generic: bool) -> Fitted:
    schema = columns.read(fields.part("columns"), reader)
    offsets = _read_offsets(fields.part("offsets"), schema)
    roles = offsets.columns + [i for i, column in enumerate(schema.columns) if column.is_ignored]
    seen = features.read(fields.part("features"), reader, schema, roles)
    content = fields.part("model")
    task: Task = RankingTask()
    errors: tuple[Calibration | None, Forecast | None] = None, None
    if kind is ClassTask:
        task = _read_classes(fields, reader)
    elif kind is RegressionTask:
        task, errors = _read_targets(fields), _read_errors(fields, reader, seen.plain)
    ensemble = (
        ensembles.read_mixture(content, seen.n_levels, task.links, reader)
        if is_generic
        else ensembles.read_forest(content, seen.n_levels, task.links, reader)
    )
    content.require("start", ensemble.n_outputs == task.n_outputs, f"have {task.n_outputs} entries")
    content.require("trees", ensemble.rounds, "make at least one round")
    log = _read_log(fields, reader, len(ensemble.rounds), len(task.heads))
    return Fitted(Model(owner, seen, offsets, task, ensemble, *errors), log)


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


def _read_classes(fields: Fields, reader: Reader) -> ClassTask:
    classes = reader.field(fields, "classes")
    fields.require("classes", isinstance(classes, np.ndarray) and classes.ndim == 1, "be an array")
    try:
        n_classes = len(set(classes.tolist()))
    except TypeError as error:
        raise ValueError(f"{fields.path('classes')} must hold labels: {error}") from error
    fields.require("classes", len(classes) == n_classes >= 2, "hold two or more distinct labels")
    return ClassTask(classes)


def _read_targets(fields: Fields) -> RegressionTask:
    shape = tuple(fields.integers("target_shape", 1, 2**31).tolist())
    fields.require("target_shape", len(shape) <= 1, "have at most one entry")
    if fields.get("quantiles") is None:
        return RegressionTask(None, shape)
    levels = tuple(fields.floats("quantiles").tolist())
    are_levels = levels and all(0 < level < 1 for level in levels)
    fields.require("quantiles", are_levels, "lie between 0 and 1")
    fields.require("quantiles", math.prod(shape) == 1, "be null when there are many targets")
    return RegressionTask(levels, shape)


def _read_errors(
    fields: Fields, reader: Reader, plain: Features
) -> tuple[Calibration | None, Forecast | None]:
    calibration = forecast = None
    if (content := fields.optional_part("calibration")) is not None:
        calibration = ensembles.read_calibration(content, plain.n_levels, reader)
    if (content := fields.optional_part("forecast")) is not None:
        column = content.get("column", int)
        content.require("column", 0 <= column < plain.schema.n_columns, "be a column's position")
        ahead = ensembles.read_calibration(content.part("calibration"), plain.n_levels, reader)
        last_time, horizon, drift = (
            reader.field(content, name) for name in ("last_time", "horizon", "drift")
        )
        content.require("last_time", type(last_time) is float, "be a float")
        content.require("horizon", type(horizon) is float and horizon > 0, "be a positive float")
        content.require("drift", type(drift) is float and 0 <= drift <= 1, "be a share")
        forecast = Forecast(column, last_time, ahead, horizon, drift)
    return calibration, forecast


def _read_log(fields: Fields, reader: Reader, n_rounds: int, n_heads: int) -> FitLog:
    history = fields.part("history")
    return FitLog(
        reader.each(fields.part("settings")),
        list(map(reader.each, fields.parts("trials"))),
        {name: history.floats(name) for name in history.content},
        fields.floats("step_sizes", n_rounds * n_heads).reshape(n_rounds, n_heads),
        reader.each(fields.part("metrics")),
    )
