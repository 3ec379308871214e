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
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import ClassTask, RegressionTask, Task
from cgboost.model.tree import NODE, Tree
from cgboost.runtime.arrays import Array, Floats

if TYPE_CHECKING:
    from treelite import Model
    from treelite.model_builder import ModelBuilder

_CATEGORY_LIMIT = 2**24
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
    if needs_input := bool(features.derived or features.dropped):
        forest = _with_a_guard(forest, features.count)
    else:
        _check_array_needs_no_codes(features)
    builder = _builder(forest, features.count + needs_input, model.task)
    categories = [_categories(column) for column in features.columns]
    are_sparse, have_gaps = np.array(
        [(c.is_sparse, c.has_gaps) for c in (*features.columns, Column())]
    ).T
    for tree in forest.trees:
        _add_tree(builder, _with_absent_as_zero(tree, are_sparse, have_gaps, features), categories)
    built = builder.commit()
    return _refusing_narrow_input(built) if needs_input else built


def _with_a_guard(forest: Forest, column: int) -> Forest:
    """Treelite pads a narrow matrix with missing values, so the user's own would be misread.

    `matrix` therefore ends in a column of zeros, and one more round predicts NaN without it.
    """
    nodes = np.zeros(3, NODE)
    nodes[["feature", "left", "value", "count"]] = [
        (column, 1, 0, 1),
        (-1, -1, 0, 1),
        (-1, -1, np.nan, 1),
    ]
    guards = [Tree(nodes, np.empty(0, np.uint32))] * forest.n_outputs
    return Forest(forest.start, forest.link, [*forest.rounds, guards])


class _Width(int):
    """Treelite asks whether this exceeds a matrix's width just before it pads the matrix."""

    def __gt__(self, width: int) -> bool:
        if 0 < width < int(self):
            raise ValueError(
                f"this model reads {int(self)} columns, derived features included, but the matrix "
                f"has {width}; pass the estimator's treelite_input(X) in place of X"
            )
        return int(self) > width


def _refusing_narrow_input(model: Model) -> Model:
    width = _Width(model.num_feature)
    model.__class__ = type("Model", (type(model),), {"num_feature": width})
    return model


def matrix(table: Table, features: Features) -> Floats:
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
    needs_guard = bool(features.derived or features.dropped)
    return np.pad(values, ((0, 0), (0, 1))) if needs_guard else values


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
    outputs, zeros = [index % n_outputs for index in range(n_trees)], [0] * n_trees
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
