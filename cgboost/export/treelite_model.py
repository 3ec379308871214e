"""A forest as a Treelite model, and the matrix that such a model reads."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.table import Table
from cgboost.export.forest import exported_forest
from cgboost.features.features import Features
from cgboost.model import fitted
from cgboost.model.ensemble import Ensemble
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import ClassTask, RegressionTask, Task
from cgboost.model.tree import NODE, Tree
from cgboost.runtime.arrays import Array, Floats

if TYPE_CHECKING:
    from treelite import Model
    from treelite.model_builder import ModelBuilder

_CATEGORY_LIMIT = 2**24
_BASE, _N_DIGITS = 16, 13  # These hold the 52 bits of a float64.
_POSTPROCESSORS = {
    "identity": ("identity", 1.0),
    "log": ("exponential", 1.0),
    "logit": ("sigmoid", 1.0),
    "half_logit": ("sigmoid", 2.0),
}


def build(model: fitted.Model[Any], offset: float | None) -> Model:
    forest, features = exported_forest(model, "to_treelite"), model.features
    if offset not in (None, 0) or (offset is None and model.offsets != Offsets()):
        raise ValueError(
            "Treelite cannot add an offset or an exposure; use to_onnx, or call "
            "to_treelite(offset=0) and apply it to the predictions yourself"
        )
    if isinstance(model.task, RegressionTask) and len(levels := model.task.levels or ()) > 1:
        raise ValueError(
            f"to_treelite cannot export quantile={list(levels)}: Treelite cannot sort predictions "
            "that cross; use to_onnx, or fit a model for each level"
        )
    if n_added := _n_added(forest, features):
        forest = _with_added_columns(forest, features.count)
    else:
        _check_array_needs_no_codes(features)
    builder = _builder(forest, features.count + n_added, model.task)
    categories = [_categories(column) for column in features.columns]
    are_sparse, have_gaps = np.array(
        [(c.is_sparse, c.has_gaps) for c in (*features.columns, *[Column()] * n_added)]
    ).T
    for tree in forest.trees:
        _add_tree(builder, _with_absent_as_zero(tree, are_sparse, have_gaps, features), categories)
    return builder.commit()


def _n_added(forest: Ensemble[Any], features: Features) -> int:
    if forest.lines:
        return _N_DIGITS * forest.n_outputs + 1
    return int(bool(features.derived or features.dropped))


def _with_added_columns(forest: Forest, column: int) -> Forest:
    """Treelite has no lines, so `matrix` gives their sum as digits, and a tree reads each.

    Treelite also pads a narrow matrix with missing values, so the user's own would be misread.
    `matrix` therefore ends in a column of zeros, and a last round predicts NaN without it.
    """
    rounds, bounds = list(forest.rounds), _bounds(forest)
    for place in range(1, _N_DIGITS + 1) if forest.lines else ():
        steps = 2 * bounds[:, None] * np.arange(_BASE) / _BASE**place
        rounds.append([_by_digit(column + k, own) for k, own in enumerate(steps)])
        column += forest.n_outputs
    guards = [_by_digit(column, np.array([0, np.nan]))] * forest.n_outputs
    return Forest(forest.start - bounds, forest.link, [*rounds, guards])


def _bounds(forest: Ensemble[Any]) -> Floats:
    """For each output, a power of two above any sum of its lines."""
    sizes = np.zeros(forest.n_outputs)
    for line in forest.lines:
        sizes[line.output] += abs(line.slope) * max(line.high - line.centre, line.centre - line.low)
    return np.asarray(np.ldexp(2.0 * (sizes > 0), np.frexp(sizes)[1]))


def _by_digit(column: int, values: Floats) -> Tree:
    """A balanced tree that gives the last of the values for a missing digit."""
    nodes, n_splits = np.zeros(2 * len(values) - 1, NODE), len(values) - 1
    nodes[["feature", "left", "count"]] = -1, -1, 1
    for node in range(n_splits):
        width = len(values) >> (depth := (node + 1).bit_length() - 1)
        middle = (node + 1.5 - 2**depth) * width - 0.5
        nodes[["feature", "left", "threshold"]][node] = column, 2 * node + 1, middle
    nodes["value"][n_splits:] = values
    return Tree(nodes, np.empty(0, np.uint32))


def matrix(table: Table, features: Features, forest: Ensemble[Any]) -> Floats:
    values = table.values if isinstance(table.values, np.ndarray) else table.values.toarray()
    values = np.array(values, np.float64, order="C")
    for position, (codes, column) in enumerate(zip(values.T, features.columns, strict=True)):
        if column.is_sparse and not column.has_gaps and np.isnan(codes).any():
            raise ValueError(
                f"{features.label(position)} has NaN, which the Treelite form of a model fitted "
                "on a sparse matrix takes for 0; fill it in, fit on a dense array, or use to_onnx"
            )
        if _is_own_code(column):
            known = codes >= 0
            codes[known] = _categories(column)[codes[known].astype(np.intp)]
    values = np.pad(values, ((0, 0), (0, _n_added(forest, features))))
    if forest.lines:
        bounds = _bounds(forest)
        sums = forest.start_scores(table, -forest.start[:, None]).T
        rest = (sums + bounds) / np.maximum(2 * bounds, sys.float_info.min)
        for digits in np.hsplit(values[:, features.count : -1], _N_DIGITS):
            rest, digits[:] = np.modf(rest * _BASE)
    return values


def _is_own_code(column: Column) -> bool:
    fits = (isinstance(level, int) and 0 <= level < _CATEGORY_LIMIT for level in column.levels)
    return bool(column.n_levels) and not column.is_pooled and all(fits)


def _categories(column: Column) -> Array:
    """Treelite's number for each of our codes."""
    return np.array(column.levels) if _is_own_code(column) else np.arange(column.n_levels)


def _check_array_needs_no_codes(features: Features) -> None:
    """Whoever fitted on a matrix of numbers will predict on one, and must not be misread."""
    if features.schema.names or any(
        column.kind not in ("number", "empty") for column in features.columns
    ):
        return
    for position, column in enumerate(features.columns):
        if column.is_coded and not _is_own_code(column):
            raise ValueError(
                f"to_treelite cannot export this model: the levels of {features.label(position)} "
                f"are too many, or not all whole numbers from 0 to {_CATEGORY_LIMIT - 1:,}; "
                "recode them, fit on a frame, or use to_onnx"
            )


def _with_absent_as_zero(
    tree: Tree, are_sparse: Array, have_gaps: Array, features: Features
) -> Tree:
    """Treelite reads an absent entry of a sparse matrix as missing, where we read it as 0."""
    nodes = tree.nodes.copy()
    differs = (nodes["left"] >= 0) & are_sparse[nodes["feature"]]
    differs &= nodes["missing_left"] != (nodes["threshold"] >= 0)
    if len(clashes := nodes["feature"][differs & have_gaps[nodes["feature"]]]):
        raise ValueError(
            f"to_treelite cannot export this model: it tells NaN from 0 in "
            f"{features.label(int(clashes[0]))} of a sparse matrix, and Treelite reads both NaN "
            "and an absent entry as missing; fit on a dense array, or use to_onnx"
        )
    nodes["missing_left"] ^= differs
    return tree._replace(nodes=nodes)


def _builder(forest: Forest, n_columns: int, task: Task) -> ModelBuilder:
    from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

    n_outputs, n_trees = forest.n_outputs, len(forest.trees)
    outputs, zeros = forest.outputs.tolist(), [0] * n_trees
    if task.heads[0].are_classes:
        kind, n_classes, name, slope = "kMultiClf", [n_outputs], "softmax", 1.0
        annotation = TreeAnnotation(n_trees, target_id=zeros, class_id=outputs)
    else:
        kind = "kBinaryClf" if isinstance(task, ClassTask) else "kRegressor"
        n_classes = [1] * n_outputs
        name, slope = _POSTPROCESSORS[forest.link]
        annotation = TreeAnnotation(n_trees, target_id=outputs, class_id=zeros)
    return ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(
            num_feature=n_columns,
            task_type=kind,
            average_tree_output=False,
            num_target=len(n_classes),
            num_class=n_classes,
            leaf_vector_shape=(1, 1),
        ),
        tree_annotation=annotation,
        postprocessor=PostProcessorFunc(name, sigmoid_alpha=slope),
        base_scores=forest.start.tolist(),
    )


def _add_tree(builder: ModelBuilder, tree: Tree, categories: list[Array]) -> None:
    fields = ["feature", "threshold", "value", "left", "missing_left", "set_words", "count"]
    builder.start_tree()
    for node, record in enumerate(tree.nodes[fields].tolist()):
        feature, threshold, value, left, missing_left, set_words, count = record
        ways = {"default_left": missing_left, "left_child_key": left, "right_child_key": left + 1}
        builder.start_node(node)
        if left < 0:
            builder.leaf(value)
        elif set_words and len(levels := tree.levels_of(node)):
            members = categories[feature][levels].tolist()
            builder.categorical_test(
                feature, category_list=members, category_list_right_child=False, **ways
            )
        elif set_words:  # TL2cgen would read an empty list as false for a missing value too
            builder.numerical_test(feature, -np.inf, opname="<", **ways)
        elif threshold == -np.inf:  # TL2cgen would read this threshold as false for -inf too
            builder.numerical_test(feature, -sys.float_info.max, opname="<", **ways)
        else:
            builder.numerical_test(feature, threshold, opname="<=", **ways)
        builder.data_count(count)
        builder.end_node()
    builder.end_tree()
