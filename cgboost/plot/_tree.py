"""A drawing of one tree. It grows to the right, so that each leaf has a line to itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cgboost.data.columns.column import Column
from cgboost.data.columns.shown import shown_number
from cgboost.features.features import Features
from cgboost.model.dump import grades_up_to
from cgboost.model.tree import Tree
from cgboost.plot._axes import GREY, axes, check_count, check_trees, position
from cgboost.plot._text import inches, literal, shown, width_of

_FONT_SIZE = 9.0
# In inches at that font size: a line's height, the gap after a box, and a branch's length.
_LINE, _GAP, _BRANCH = 0.48, 0.2, 0.85
_MOST_LINES = 128
_LEVELS_WIDTH = 19  # in characters


def tree(
    model: Any, index: int = 0, *, node: int = 0, max_depth: int = 3, ax: Axes | None = None
) -> Axes:
    """Draw one tree's splits, and what its leaves add to the raw score.

    Args:
        model: A fitted tree estimator.
        index: The tree's number, as in `model.dump()`.
        node: The node to start from. A branch that is cut off shows the number to give here.
        max_depth: How many splits to follow from `node`.
        ax: The axes to draw on. By default a new figure is made, as large as the tree needs.
    """
    check_trees(model)
    check_count(max_depth, "max_depth")
    trees, features = (fitted := model._model).forest.trees, fitted.features
    chosen = trees[position(index, "index", len(trees))]
    places = _places(chosen, position(node, "node", len(chosen.nodes)), max_depth)
    left = chosen.nodes["left"]
    boxes = {each: _box(chosen, each, left[each] in places, features) for each in places}
    widths = np.zeros(max(depth for depth, _ in places.values()) + 1)
    for each, (depth, _) in places.items():
        widths[depth] = max(widths[depth], inches(boxes[each][0], _FONT_SIZE))
    starts = np.cumsum([0, *(widths + _GAP + _BRANCH)])
    ax, font_size = _canvas(ax, starts[-1] - _BRANCH, max(line for _, line in places.values()) + 1)
    for each, (depth, line) in places.items():
        text, colour = boxes[each]
        box = {"boxstyle": "round,pad=0.3", "facecolor": colour, "edgecolor": GREY}
        ax.text(starts[depth], line, text, va="center", size=font_size, bbox=box, **literal([text]))
        for side in (0, 1) if left[each] in places else ():
            answer = ("yes", "no")[side]
            answer += ", missing" if side != chosen.nodes["missing_left"][each] else ""
            end = starts[depth + 1], places[left[each] + side][1]
            _draw_branch(ax, (starts[depth], line), end, answer, font_size)
    return ax


def _canvas(given: Axes | None, width: float, n_lines: float) -> tuple[Axes, float]:
    """Return axes whose x is in inches and whose y is in lines, and a font size that fits."""
    size = np.array([width + 0.1, n_lines * _LINE])
    ax = axes(given, *(size + 0.1))
    ax.set(xlim=(-0.1, width), ylim=(n_lines - 0.5, -0.5))
    ax.set_axis_off()
    scale = 1.0 if given is None else min(1.0, *(ax.bbox.size / size / ax.figure.dpi))
    return ax, _FONT_SIZE * scale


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


def _box(chosen: Tree, node: int, is_open: bool, features: Features) -> tuple[str, str]:
    """A node's text and colour."""
    record = chosen.nodes[node]
    rows = f"{record['count']:,} row{'' if record['count'] == 1 else 's'}"
    if record["left"] < 0:
        return f"{record['value']:+.4g}   {rows}", "#f9dde1" if record["value"] > 0 else "#dbe9f6"
    if not is_open:
        return f"node {node} …   {rows}", "#eeeeee"
    name, column = features.names[record["feature"]], features.columns[record["feature"]]
    return f"{shown(name, 26)}\n{_question(chosen, node, column)}", "white"


def _question(chosen: Tree, node: int, column: Column) -> str:
    if not column.n_levels:
        threshold = float(chosen.nodes["threshold"][node])
        if threshold == np.inf:
            return "is present"
        highest = grades_up_to(column, threshold)[-1:] or [threshold]
        return f"≤ {_value(column, highest[0], 26)}"
    left = [column.by_code[code] for code in chosen.levels_of(node).tolist()]
    levels = ["rare" if level is ... else _value(column, level, _LEVELS_WIDTH) for level in left]
    ends = np.cumsum([width_of(level) + 2 for level in levels])
    n_shown = max(int((ends <= _LEVELS_WIDTH + 2).sum()), 1)
    more = f" +{len(levels) - n_shown:,}" if len(levels) > n_shown else ""
    return f"is {', '.join(levels[:n_shown]) or 'missing'}{more}"


def _value(column: Column, value: Any, width: int) -> str:
    return shown(shown_number(column.kind, value), width)


def _draw_branch(
    ax: Axes, start: tuple[float, float], end: tuple[float, float], answer: str, font_size: float
) -> None:
    fork = end[0] - _BRANCH
    ax.plot([start[0], fork, fork, end[0]], [start[1], start[1], end[1], end[1]], c=GREY, lw=0.8)
    side = "top" if end[1] > start[1] else "bottom"
    ax.text(fork, end[1], f" {answer}", va=side, size=0.8 * font_size)
