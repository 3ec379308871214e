"""What a model predicts, and what it has learned of its errors or of the times of events."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cgboost.features.features import Features
from cgboost.files import ensembles
from cgboost.files.fields import Fields, flat_floats
from cgboost.files.values import Reader, Writer
from cgboost.losses.survival import SURVIVAL_LOSSES
from cgboost.model.calibration import Calibration, Forecast
from cgboost.model.fitted import Model
from cgboost.model.survival import Baseline, LogLogistic, StepHazard, SurvivalTask
from cgboost.model.tasks import ClassTask, LabelTask, RankingTask, RegressionTask, Task


def write(model: Model[Any], writer: Writer) -> dict[str, Any]:
    if isinstance(task := model.task, SurvivalTask):
        return {"risk": task.loss, "baseline": _write_baseline(model.baseline)}
    if isinstance(task, LabelTask):
        labels = {"label_counts": task.counts.tolist(), "label_names": list(task.names or ())}
        return {"classes": writer.write(task.classes)} | labels
    if isinstance(task, ClassTask):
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


def _write_baseline(baseline: Baseline | None) -> dict[str, Any] | None:
    return baseline and {name: flat_floats(it) for name, it in baseline._asdict().items()}


def read(
    fields: Fields, reader: Reader, kind: type[Task], plain: Features
) -> tuple[Task, dict[str, Any]]:
    """The task, and those of the model's fields that only some tasks have."""
    if kind is ClassTask:
        return _read_classes(fields, reader), {}
    if kind is RegressionTask:
        calibration, forecast = _read_errors(fields, reader, plain)
        return _read_targets(fields), {"calibration": calibration, "forecast": forecast}
    if kind is SurvivalTask:
        loss, content = fields.choice("risk", SURVIVAL_LOSSES), fields.optional_part("baseline")
        return SurvivalTask(loss), {} if content is None else {
            "baseline": _read_baseline(content, loss)
        }
    return RankingTask(), {}


def _read_classes(fields: Fields, reader: Reader) -> ClassTask:
    classes = reader.field(fields, "classes")
    fields.require("classes", isinstance(classes, np.ndarray) and classes.ndim == 1, "be an array")
    try:
        n_classes = len(set(classes.tolist()))
    except TypeError as error:
        raise ValueError(f"{fields.path('classes')} must hold labels: {error}") from error
    fields.require("classes", len(classes) == n_classes >= 2, "hold two or more distinct labels")
    if "label_counts" not in fields.content:
        return ClassTask(classes)
    counts = fields.integers("label_counts", 0, 2**63 - 1)
    fields.require("label_counts", len(counts) > 1, "have two or more entries")
    fields.require("classes", classes.tolist() == [0, 1], "be 0 and 1 when there are many labels")
    names = fields.get("label_names", list)
    are_names = all(type(name) is str for name in names) and len(set(names)) == len(names)
    fields.require("label_names", are_names and len(names) in (0, len(counts)), "name each label")
    return LabelTask(classes, counts, tuple(names) or None)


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


def _read_baseline(fields: Fields, loss: str) -> Baseline:
    if loss == "aft":
        scale, last_time = (
            fields.finite_floats(name, 1).item() for name in LogLogistic._fields[:2]
        )
        fields.require("scale", scale >= 1e-100, "be positive")
        fields.require("last_time", last_time > 0, "be positive")
        if "knots" not in fields.content:
            return LogLogistic(scale, last_time)
        knots = fields.finite_floats("knots")
        warped = fields.finite_floats("warped", len(knots))
        fields.require("knots", (np.diff([knots, warped]) > 0).all(), "rise, as must warped")
        return LogLogistic(scale, last_time, tuple(knots.tolist()), tuple(warped.tolist()))
    times = fields.finite_floats("times")
    is_sorted = len(times) and times[0] >= 0 and np.all(times[1:] > times[:-1])
    fields.require("times", is_sorted, "hold one or more times, in ascending order")
    logs = fields.finite_floats("log_hazards", len(times))
    fields.require("log_hazards", np.all(logs[1:] >= logs[:-1]), "never fall")
    return StepHazard(times, logs)
