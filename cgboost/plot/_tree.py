"""A drawing of one tree. It grows to the right, so that each leaf has a line to itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cgboost.data.column import Column
from cgboost.data.schema import Schema
from cgboost.data.shown import shown_number
from cgboost.model.dump import feature_names
from cgboost.model.tree import Tree
from cgboost.plot._axes import GREY, axes, check_count, check_trees, position
from cgboost.plot._text import literal, shown, width_of

_FONT_SIZE = 9.0
_DEPTH_INCHES, _LINE_INCHES = 2.9, 0.48  # the room for a node at that size
_BOX_SHARE = 0.72  # of a depth's room; the rest is for the branches
_MOST_LINES = 128
_LEVELS_WIDTH = 19  # in characters


def tree(
    model: Any, index: int = 0, *, node: int = 0, max_depth: int = 3, ax: Axes | None = None
) -> Axes:
    """One tree's splits, and what its leaves add to the raw score.

    Args:
        model: A fitted tree estimator.
        index: The tree's number, as in `model.dump()`.
        node: Where to start. A branch that is cut off shows the number to give here.
        max_depth: How many splits to follow from `node`.
        ax: Where to draw; by default, in a new figure as large as the tree needs.
    """
    check_trees(model)
    check_count(max_depth, "max_depth")
    trees = model._forest.trees
    chosen = trees[position(index, "index", len(trees))]
    places = _places(chosen, position(node, "node", len(chosen.nodes)), max_depth)
    n_depths = max(depth for depth, _ in places.values()) + 1
    n_lines = max(line for _, line in places.values()) + 1
    size = np.array([n_depths * _DEPTH_INCHES, n_lines * _LINE_INCHES])
    is_given, ax = ax is not None, axes(ax, *(size + 0.2))
    ax.set(xlim=(-0.03, n_depths - 0.03), ylim=(n_lines - 0.5, -0.5))
    ax.set_axis_off()
    font_size = _FONT_SIZE * (min(1.0, *(ax.bbox.size / size / ax.figure.dpi)) if is_given else 1.0)
    for each, place in places.items():
        is_open = chosen.nodes["left"][each] in places
        text, colour = _box(chosen, each, is_open, model._schema)
        box = {"boxstyle": "round,pad=0.3", "facecolor": colour, "edgecolor": GREY}
        ax.text(*place, text, va="center", fontsize=font_size, bbox=box, **literal([text]))
        if is_open:
            _draw_branches(ax, chosen.nodes[each], place, places, font_size)
    return ax


def _places(chosen: Tree, root: int, max_depth: int) -> dict[int, tuple[int, float]]:
    """The depth and line of each node that is drawn."""
    left, depths, ends, waiting = chosen.nodes["left"].tolist(), {root: 0}, [], [root]
    while waiting:
        node = waiting.pop()
        if left[node] < 0 or depths[node] == max_depth:
            ends.append(node)
        else:
            waiting += [left[node] + 1, left[node]]
            depths |= dict.fromkeys(waiting[-2:], depths[node] + 1)
    if len(ends) > _MOST_LINES:
        raise ValueError(
            f"max_depth={max_depth} would draw {len(ends):,} branches, and the limit is "
            f"{_MOST_LINES}; lower it, and reach the deeper parts with node="
        )
    lines = {node: float(line) for line, node in enumerate(ends)}
    for node in sorted(depths.keys() - lines.keys(), reverse=True):
        lines[node] = (lines[left[node]] + lines[left[node] + 1]) / 2
    return {node: (depth, lines[node]) for node, depth in depths.items()}


def _box(chosen: Tree, node: int, is_open: bool, schema: Schema) -> tuple[str, str]:
    """A node's text and colour."""
    record = chosen.nodes[node]
    rows = f"{record['count']:,} row{'' if record['count'] == 1 else 's'}"
    if record["left"] < 0:
        return f"{record['value']:+.4g}   {rows}", "#f9dde1" if record["value"] > 0 else "#dbe9f6"
    if not is_open:
        return f"node {node} …   {rows}", "#eeeeee"
    name, column = feature_names(schema)[record["feature"]], schema.columns[record["feature"]]
    return f"{shown(name, 26)}\n{_question(chosen, node, column)}", "white"


def _question(chosen: Tree, node: int, column: Column) -> str:
    if not column.levels:
        threshold = float(chosen.nodes["threshold"][node])
        return "is present" if threshold == np.inf else f"≤ {_value(column, threshold, 26)}"
    levels = [
        _value(column, column.levels[code], _LEVELS_WIDTH) if code < len(column.levels) else "rare"
        for code in chosen.levels_of(node).tolist()
    ]
    ends = np.cumsum([width_of(level) + 2 for level in levels])
    n_shown = max(int((ends <= _LEVELS_WIDTH + 2).sum()), 1)
    more = f" +{len(levels) - n_shown:,}" if len(levels) > n_shown else ""
    return f"is {', '.join(levels[:n_shown]) or 'missing'}{more}"


def _value(column: Column, value: Any, width: int) -> str:
    return shown(shown_number(column.kind, value), width)


def _draw_branches(
    ax: Axes,
    record: Any,
    place: tuple[int, float],
    places: dict[int, tuple[int, float]],
    font_size: float,
) -> None:
    depth, line = place
    fork = depth + _BOX_SHARE
    for side, answer in enumerate(["yes", "no"]):
        _, child_line = places[record["left"] + side]
        across, down = [depth, fork, fork, depth + 1], [line, line, child_line, child_line]
        ax.plot(across, down, color=GREY, linewidth=0.8)
        label = f" {answer}, missing" if side != record["missing_left"] else f" {answer}"
        ax.text(fork, child_line, label, va="top" if side else "bottom", fontsize=0.8 * font_size)
