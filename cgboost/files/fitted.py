"""What a fit leaves, written to and read from the document's `fitted` part."""

from __future__ import annotations

from types import NoneType
from typing import Any

import numpy as np

from cgboost.data.columns.schema import Schema
from cgboost.features.features import Features
from cgboost.files import columns, ensembles, features, tasks
from cgboost.files.fields import Fields, flat_floats
from cgboost.files.values import Reader, Writer
from cgboost.model.fitted import FitLog, Fitted, Model
from cgboost.model.forest import Forest
from cgboost.model.mixture import Mixture
from cgboost.model.offsets import Offsets, is_quantity
from cgboost.model.profile import N_BINS, N_COUNTS, N_MARKS, Profile
from cgboost.model.reference import Reference
from cgboost.model.tasks import Task
from cgboost.model.terms import cells_of


def write(fitted: Fitted, writer: Writer) -> dict[str, Any]:
    model, log = fitted
    return {
        "columns": columns.write(model.schema, writer),
        "offsets": model.offsets._asdict(),
        "features": features.write(model.features, writer),
        **tasks.write(model, writer),
        "reference": model.reference
        and {name: flat_floats(each) for name, each in model.reference._asdict().items()},
        "profile": model.profile
        and {name: flat_floats(each) for name, each in model.profile._asdict().items()},
        "tallies": None if model.tallies is None else flat_floats(model.tallies),
        "settings": writer.each(log.settings),
        "trials": list(map(writer.each, log.trials)),
        "metrics": writer.each(log.metrics),
        "errors": writer.each(log.errors),
        "history": {name: flat_floats(past) for name, past in log.history.items()},
        "step_sizes": flat_floats(log.step_sizes),
        "model": ensembles.write_mixture(model.ensemble, writer)
        if isinstance(model.ensemble, Mixture)
        else ensembles.write_forest(model.ensemble),
    }


def read(fields: Fields, reader: Reader, owner: str, kind: type[Task], is_generic: bool) -> Fitted:
    schema = columns.read(fields.part("columns"), reader)
    offsets = _read_offsets(fields.part("offsets"), schema)
    roles = offsets.columns + [i for i, column in enumerate(schema.columns) if column.is_ignored]
    seen = features.read(fields.part("features"), reader, schema, roles)
    content = fields.part("model")
    task, extras = tasks.read(fields, reader, kind, seen.plain)
    ensemble = (
        ensembles.read_mixture(content, seen.n_levels, task.links, reader)
        if is_generic
        else ensembles.read_forest(content, seen.n_levels, task.links, reader)
    )
    content.require("start", ensemble.n_outputs == task.n_outputs, f"have {task.n_outputs} entries")
    content.require("trees", ensemble.rounds, "make at least one round")
    log = _read_log(fields, reader, len(ensemble.rounds), len(task.heads))
    if fields.content.get("reference") is not None:
        extras["reference"] = _read_reference(fields.part("reference"), seen)
    if fields.content.get("profile") is not None:
        extras["profile"] = _read_profile(fields.part("profile"), schema.n_columns)
    if fields.content.get("tallies") is not None and isinstance(ensemble, Forest):
        size = None if reader.skips_trees else sum(it.size for it in cells_of(seen, ensemble))
        extras["tallies"] = fields.finite_floats("tallies", size)
    return Fitted(Model(owner, seen, offsets, task, ensemble, **extras), log)


def _read_reference(fields: Fields, seen: Features) -> Reference:
    n_levels, values = seen.schema.n_levels, fields.floats("background")
    width = len(n_levels) + sum(len(each.captions) for each in seen.derived if each.reads_cells)
    fields.require("background", len(values) and not len(values) % width, f"have rows of {width}")
    rows = values.reshape(-1, width)
    codes, counts = np.nan_to_num(rows[:, np.flatnonzero(n_levels)]), n_levels[n_levels > 0]
    fields.require("background", ((codes >= -1) & (codes < counts)).all(), "hold the levels' codes")
    return Reference(rows, fields.finite_floats("importances", len(n_levels)))


def _read_profile(fields: Fields, n_columns: int) -> Profile:
    marks = fields.floats("marks", n_columns * N_MARKS).reshape(n_columns, -1)
    counts = fields.finite_floats("counts", n_columns * N_COUNTS).reshape(n_columns, -1)
    are_counts = (counts >= 0).all() and counts[:, : N_BINS + 1].sum(axis=1).all()
    fields.require("counts", are_counts, "count some rows")
    return Profile(marks, counts)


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


def _read_log(fields: Fields, reader: Reader, n_rounds: int, n_heads: int) -> FitLog:
    history, metrics = fields.part("history"), reader.each(fields.part("metrics"))
    for name, figure in metrics.items():
        types, need = (
            ((str,), "be text")
            if name.endswith(("method", "use"))
            else ((float, int), "be a number")
        )
        fields.part("metrics").require(name, isinstance(figure, types), need)
    errors = reader.each(fields.part("errors")) if "errors" in fields.content else {}
    fields.require("errors", all(type(it) is float for it in errors.values()), "hold floats")
    return FitLog(
        reader.each(fields.part("settings")),
        list(map(reader.each, fields.parts("trials"))),
        {name: history.floats(name) for name in history.content},
        fields.floats("step_sizes", n_rounds * n_heads).reshape(n_rounds, n_heads),
        metrics,
        errors,
    )
