"""From the arguments of `fit` to numbers, and to a model that knows its columns and its task."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from cgboost.data import vectors
from cgboost.data.columns.cells import Cells
from cgboost.data.columns.levels import MAX_LEVELS
from cgboost.data.columns.schema import Declared, Schema, Source
from cgboost.data.columns.words import Parted
from cgboost.data.dataset import Dataset
from cgboost.data.messages import among, row_label
from cgboost.data.table import Table
from cgboost.features.features import Features
from cgboost.model.fitted import Model
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import Task
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import Peers
from cgboost.runtime.weights import exact_sum
from cgboost.training import constraints
from cgboost.training.host import Host
from cgboost.training.plan import Given, Plan, is_auto


class Examples(NamedTuple):
    """Rows that have been read. Those of weight 0 are dropped, so that they shape nothing."""

    model: Model[Any]  # that read them, with whatever it learned of them
    data: Dataset  # whose table has that model's features
    columns: Table  # the user's
    given: Given
    is_kept: Array  # for each of the user's rows
    n_merged: int = 0  # copies that became weights
    has_twins: bool = False  # the data's groups are near twins that were found, and not the user's
    time: int | None = None  # the column that says when a row is
    total_weight: float = 0.0  # of the kept rows, in the user's units
    stand_ins: Array | None = None  # for each of the user's rows, the one that it was merged into
    is_ordered: bool = False  # The rows follow that column, or the user named it.

    def take(self, rows: Array) -> Examples:
        """Only these of the kept rows."""
        is_kept = np.zeros_like(self.is_kept)
        is_kept[np.flatnonzero(self.is_kept)[rows]] = True
        data, columns = self.data.take(rows), self.columns.take(rows)
        return self._replace(data=data, columns=columns, is_kept=is_kept)


def read(
    plan: Plan,
    host: Host,
    given: Given,
    model: Model[Any] | None,
    normalizes: bool,
    purpose: Literal["training", "validation"],
) -> Examples:
    """Without a model, it makes one with no rounds. A warm start's model learns new levels."""
    peers, suffix = host.peers, given.suffix
    with host.naming_rows(given):
        source, y, weights = _read_arguments(plan, given, peers, is_first=model is None)
        n_rows = source.n_rows
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        kept = slice(None) if rows is None else rows
        if model is None:
            with among(rows):
                task = plan.task.learn(y[kept], peers)
            model, columns = _new_model(plan, source, task.named_after(given.y), rows, host)
        elif purpose == "training" and model.ensemble.takes_new_levels:
            listed = plan["categorical_features"]
            schema, columns = model.schema.extend(source, listed, rows, plan.owner, peers)
            old = model.features
            model = replace(model, features=Features(schema, old.roles, old.dropped, old.derived))
        else:
            columns = model.schema.read(source, rows, plan.owner, peers)
        columns = _with_own_values(plan, model, columns, source, rows)
        model.task.check_names(given.y, f"y{suffix}")
        with among(rows):
            target = model.task.encode(y[kept], f"y{suffix}")
            model.task.check_range(target, plan.link, f"y{suffix}")
        for loss in plan.losses if target.size else ():  # a shard may have no rows
            loss.check_target(target.reshape(-1))
        offset = _read_offset(model, given, columns, n_rows, kept)
        groups = vectors.read_groups(given.groups, plan.groups_name + suffix, n_rows)
        if plan["group_column"] is not None and (
            purpose == "training" or plan.groups_name == "qid"
        ):
            groups = groups_in_column(plan, model.schema, source, given)
    is_kept = np.ones(n_rows, bool) if weights is None else weights > 0
    kept_weights = None if weights is None else weights[kept]
    data = Dataset(
        model.features.table(columns),
        target,
        vectors.normalised(kept_weights, columns.n_rows, peers, normalizes),
        offset,
        None if groups is None else groups[kept],
        host.row_numbers(given, is_kept, source.n_columns),
    )
    is_argument = purpose == "training" and not model.offsets.columns
    if is_argument and offset is not None and data.weights.largest(offset):
        model = replace(model, offsets=model.offsets._replace(needs_argument=True))
    total = peers.sum(columns.n_rows) if kept_weights is None else exact_sum(kept_weights, peers)
    return Examples(model, data, columns, given, is_kept, total_weight=total)


def _read_arguments(
    plan: Plan, given: Given, peers: Peers, is_first: bool
) -> tuple[Source, Array, Floats | None]:
    suffix = given.suffix
    if given.y is None:
        raise ValueError(f"{plan.owner} requires y{suffix} to be passed, but the target y is None")
    source = Source(given.X)
    names = "y", "sample_weight", "offset", plan.groups_name
    beside = {name + suffix: it for name, it in zip(names, given[1:5], strict=True)}
    vectors.check_aligned(given.X, beside, f"X{suffix}")
    n_rows = source.n_rows
    if not peers.sum(n_rows) or not source.n_columns:
        lack = "0 feature(s)" if n_rows else "no rows, 0 sample(s)"
        raise ValueError(
            f"X{suffix} has {lack} (shape=({n_rows}, {source.n_columns})) while a minimum of 1 is "
            "required."
        )
    y = vectors.read_column(given.y, f"y{suffix}", n_rows, may_be_empty=True)
    weights = vectors.read_weights(given.sample_weight, f"sample_weight{suffix}", n_rows, peers)
    if (class_weight := plan.parameters.get("class_weight")) is not None:
        weights = _with_class_weights(class_weight, y, weights, peers, is_first)
    return source, y, weights


def _with_class_weights(
    class_weight: Any, y: Array, weights: Floats | None, peers: Peers, is_first: bool
) -> Floats | None:
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"class_weight weighs rows by their one class, but y has {y.shape[1]} labels; leave it "
            "out, and choose a threshold on each column of predict_proba, or pass sample_weight"
        )
    labels, positions = vectors.distinct(vectors.as_flat(y, "y"), "y", peers)
    base = np.ones(len(y)) if weights is None else weights
    if isinstance(class_weight, str):
        totals = np.array([exact_sum(base[positions == k], peers) for k in range(len(labels))])
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(base * (share / np.where(totals > 0, totals, 1.0))[positions])
    known = labels.tolist()
    for label, weight in class_weight.items():
        # A fold may lack a class; a key is a mistake only if some class then goes unnamed.
        if is_first and label not in known and not set(known) <= set(class_weight):
            raise ValueError(f"class_weight has {label!r}, but y's labels are {known[:20]}")
        if isinstance(weight, bool) or not (
            isinstance(weight, Real) and 0 <= float(weight) < 2**127
        ):
            raise ValueError(f"class_weight must be finite and at least 0, but has {weight!r}")
    factors = np.array([class_weight.get(label, 1.0) for label in known])
    return vectors.read_weights(base * factors[positions], "class_weight", len(y), peers)


def _new_model(
    plan: Plan, source: Source, task: Task, rows: Array | None, host: Host
) -> tuple[Model[Any], Table]:
    texts = plan.parameters.get("text_features")
    declared = Declared(
        plan["categorical_features"],
        texts,
        plan["group_column"],
        plan["time_column"],
        _word_columns(plan, host.is_cluster),
    )
    schema, columns = Schema.learn(source, declared, rows, host.peers)
    offsets = Offsets.in_columns(schema, plan["offset_column"], plan["exposure_column"])
    if offsets.exposure_column is not None and plan.link == "identity":
        raise ValueError(
            "exposure_column multiplies the prediction only under a log link; use a loss such "
            "as 'poisson', 'gamma' or 'tweedie', or offset_column to add the column as it is"
        )
    if offsets.columns and task.heads[0].are_classes:
        raise ValueError(
            "one offset for all of three or more classes changes no probability; in place of "
            "offset_column or exposure_column, pass offset= with a column for each class"
        )
    roles = offsets.columns + [i for i, column in enumerate(schema.columns) if column.is_ignored]
    if len(set(roles)) < len(roles):
        raise ValueError("group_column names the same column as the offset or exposure")
    if len(roles) == schema.n_columns:
        raise ValueError("X has no column to learn from besides the offset, exposure or groups")
    nothing = Forest(np.zeros(task.n_outputs), plan.link, [])
    return Model(plan.owner, Features(schema, roles), offsets, task, nothing), columns


def _word_columns(plan: Plan, is_cluster: bool) -> Any:
    """Those whose words the parameters let the model read, as they name them, or "auto"."""
    wanted, texts = (plan.parameters.get(name) for name in ("derived_features", "text_features"))
    if wanted is None or is_cluster:
        return []
    if is_auto(wanted) and is_auto(texts) and constraints.is_additive(plan["interaction_cst"]):
        return []
    listed = texts if texts is not None and (is_auto(wanted) or "words" in list(wanted)) else []
    if is_auto(wanted) or is_auto(listed):
        return listed
    given = [each for each in wanted if isinstance(each, Mapping) and each.get("kind") == "words"]
    lists = [each["columns"] for each in given if isinstance(each.get("columns"), list | tuple)]
    return [*listed, *(columns[0] for columns in lists if len(columns) == 1)]


def _with_own_values(
    plan: Plan, model: Model[Any], table: Table, source: Source, rows: Array | None
) -> Table:
    """With the cells of the columns whose own values some feature may need."""
    schema, full = model.schema, []
    worded = [] if schema.is_numeric else [i for i, c in enumerate(schema.columns) if c.has_words]
    if plan.parameters.get("derived_features") is not None:
        full = np.flatnonzero(schema.n_levels == MAX_LEVELS).tolist()
    own = sorted({*worded, *full, *model.features.text_columns})
    table = schema.with_cells(table, source, rows, own, plan.owner)
    cells = dict(table.cells)
    for i in worded:
        cells[i] = cells[i]._replace(parted=functools.cache(functools.partial(_parted, cells[i])))
    return Table(table.values, cells) if worded else table


def _parted(cells: Cells) -> Parted:
    return Parted.for_learning(map(str, cells.coded()[0]))


def groups_in_column(plan: Plan, schema: Schema, source: Source, given: Given) -> Array:
    position = schema.position(plan["group_column"], "group_column")
    label = schema.label(position)
    if given.groups is not None:
        raise ValueError(f"{plan.groups_name} was passed, but group_column gives them; keep one")
    if not schema.columns[position].is_ignored:
        raise ValueError(f"group_column has {label}, which the fitted model reads as a feature")
    name = schema.columns[position].name
    if source.names is not None and schema.names is not None and name not in source.names:
        raise ValueError(f"X{given.suffix} lacks {label}, which is the group_column")
    values, codes = source.cells(schema.match(source, plan.owner)[position], None).coded()
    if codes.min(initial=0) < 0:
        raise ValueError(f"{label}, the group_column, is missing at {row_label(codes.argmin())}")
    return np.asarray(vectors.distinct(np.array(values, object), label)[1][codes])


def _read_offset(
    model: Model[Any], given: Given, columns: Table, n_rows: int, kept: slice | Array
) -> Floats | None:
    name, n_outputs = f"offset{given.suffix}", model.task.n_outputs
    model.offsets.check_argument(given.offset, name)
    if model.offsets.columns:
        return model.offsets.read(model.schema, columns.values, n_outputs)
    offset = vectors.read_offset(given.offset, name, n_rows, n_outputs)
    return None if offset is None else offset[:, kept]
