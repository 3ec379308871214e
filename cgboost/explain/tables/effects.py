"""From an additive forest to rating tables.

Each tree belongs to one table. A table's effects are what its trees predict for one value from each
range or level, so they follow every rule that a prediction does.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.column import UNSEEN, Column
from cgboost.data.columns.schema import Schema
from cgboost.data.columns.shown import shown_number
from cgboost.data.table import Table
from cgboost.explain.tables import ranges
from cgboost.features.derived import Derived
from cgboost.features.features import Features
from cgboost.model.fitted import Model
from cgboost.model.forest import Forest
from cgboost.model.line import Line
from cgboost.model.predict._route import add_lines
from cgboost.model.rating import Effects, EffectTable, figure_fields
from cgboost.model.terms import TermCells, cells_of
from cgboost.model.tree import Tree, joined_nodes
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count

_REMEDY = "fit it with interaction_cst='no_interactions'"


class TableTerm:
    """The trees of one table, which read a column and its statistics, or one calendar part."""

    def __init__(self, column: Column, kind: str, n_outputs: int) -> None:
        self.column, self.kind = column, kind
        self.derived: list[Derived] = []  # each reads the column at position 0
        self.more: list[Any] = []  # the thresholds or levels that those add
        self.lines: list[Line] = []
        self.uppers = np.empty(0)  # of its ranges, once `rows` has found them
        self.trees: list[list[Tree]] = [[] for _ in range(n_outputs)]  # feature 0 is the column

    def weights(self, fields: dict[str, Array], cells: TermCells, tallies: Floats) -> Floats:
        """Those of the table's rows. A level that the trees know only by a statistic has none."""
        if cells.feature is not None:
            rows = np.append(0, np.searchsorted(self.uppers, cells.thresholds, "right"))
            return np.append(np.bincount(rows, tallies[:-1], len(fields["kind"]) - 1), tallies[-1])
        codes = [int(self.column.codes[level]) for level in self.column.levels]
        unknown = np.full(len(fields["kind"]) - len(codes) - 2, np.nan)
        other = np.delete(tallies[:-1], codes).sum()
        return np.concatenate([tallies[codes], unknown, [other, tallies[-1]]])

    def rows(self, name: str, n_jobs: int | None) -> tuple[dict[str, Array], Floats]:
        """The fields that describe the table's rows, and the sum of the trees in each."""
        return self._levels(n_jobs) if self.column.is_coded else self._ranges(name, n_jobs)

    def _ranges(self, name: str, n_jobs: int | None) -> tuple[dict[str, Array], Floats]:
        nodes = joined_nodes([tree for trees in self.trees for tree in trees])
        thresholds = np.append(nodes["threshold"][nodes["feature"] == 0], self.more)
        uppers = ranges.bounds(thresholds, self.kind)
        sums = self._sums(np.append(uppers, [ranges.greatest(self.kind), np.nan]), {}, n_jobs)
        is_end = (sums[:-2] != sums[1:-1]).any(axis=1) | bool(self.lines)
        self.uppers = uppers[is_end]
        fields = ranges.fields(self.uppers, self.kind, name)
        if self.lines:
            fields["kind"][1:-2] = "line"
            fields["label"][1:-2] += " (a straight line to this effect)"
        return fields, sums[np.append(is_end, [True, True])]

    def _levels(self, n_jobs: int | None) -> tuple[dict[str, Array], Floats]:
        column = self.column
        levels = list(dict.fromkeys([*column.levels, *self.more]))
        other = np.nan if column.is_ordered else column.codes.get(..., UNSEEN)
        codes = [other if (code := column.find(level)) is None else code for level in levels]
        cells = Cells(column.kind, np.array(levels, object), np.r_[: len(levels), -1, -1])
        shown = [shown_number(column.kind, level) for level in levels]
        fields = {
            "label": np.array([*map(ranges.written, shown), "(any other)", "(missing)"], object),
            "kind": np.array(["level"] * len(levels) + ["other", "missing"], object),
            "level": np.array([*shown, None, None], object),
        }
        return fields, self._sums(np.array([*codes, other, column.gap_code]), {0: cells}, n_jobs)

    def _sums(self, values: Floats, cells: dict[int, Cells], n_jobs: int | None) -> Floats:
        """Shaped (values, outputs)."""
        sums, table = np.zeros((len(values), len(self.trees))), Table(values[:, None], cells)
        if self.derived:
            table = Features(Schema([self.column]), derived=self.derived).table(table)
        for output, trees in enumerate(self.trees):
            if trees:
                forest = Forest(np.zeros(1), "identity", [[tree] for tree in trees])
                with Pool(thread_count(n_jobs, len(values) * len(trees) // 64)) as pool:
                    sums[:, output] = forest.scores(table, None, pool)[0]
        add_lines(self.lines, table.matrix, sums.T)
        return sums


def tabulate(model: Model[Any], n_jobs: int | None) -> Effects:
    features, forest, names = model.features, model.forest, model.schema.shown_names
    trees, n_outputs = forest.trees, forest.n_outputs
    used, owners, means = _survey(forest, features)
    terms, places = _terms(features, used, n_outputs)
    base_values = forest.start.copy()
    centres: dict[int, Floats] = defaultdict(lambda: np.zeros(n_outputs))
    for tree, owner, output, mean in zip(
        trees, owners.tolist(), forest.outputs, means, strict=True
    ):
        base_values[output] += mean
        if owner >= 0:
            terms[owner][1].trees[output].append(tree.renumbered(places))
            centres[owner][output] += mean
    for line in forest.lines:
        name, term = terms[owner := int(features.terms[line.feature])]
        if not term.column.is_coded:  # Ranges cannot hold it, so it gets a table of its own.
            own = TableTerm(term.column, term.kind, n_outputs)
            term = terms.setdefault(-1 - owner, (_unused(f"trend({name})", names), own))[1]
            term.more += line.low, line.high
        term.lines.append(line._replace(feature=int(places[line.feature])))
    output_names = model.task.output_names if n_outputs > 1 else None
    tables, tallies, start = {}, {}, 0
    for cells in () if model.tallies is None else cells_of(features, forest):
        tallies[cells.term] = (
            cells,
            cast(Floats, model.tallies)[start : (start := start + cells.size)],
        )
    has_exposure = model.link == "log" and (model.offsets.columns or model.offsets.needs_argument)
    for owner, (name, term) in terms.items():
        fields, sums = term.rows(name, n_jobs)
        figures = figure_fields(sums - centres[owner], model.link, output_names)
        if owner in tallies:
            figures["exposure" if has_exposure else "weight"] = term.weights(
                fields, *tallies[owner]
            )
        tables[name] = EffectTable(fields | figures)
    offsets = model.offsets
    offset, exposure = (
        None if position is None else names[position]
        for position in (offsets.offset_column, offsets.exposure_column)
    )
    return Effects(
        tables, base_values, model.link, output_names, offset, exposure, offsets.needs_argument
    )


def _unused(name: str, names: list[str]) -> str:
    """One of the user's columns may have the name of a derived table."""
    return _unused(f"{name} (derived)", names) if name in names else name


def _survey(forest: Forest, features: Features) -> tuple[Array, Array, Floats]:
    """Whether each feature is used, and each tree's term (-1 for a lone leaf) and mean."""
    trees = forest.trees
    nodes, sizes = joined_nodes(trees), np.array([len(tree.nodes) for tree in trees], np.intp)
    numbers, is_split = np.repeat(np.arange(len(trees)), sizes), nodes["left"] >= 0
    splits = np.where(is_split, nodes["feature"], -1)
    used = np.bincount(splits[is_split], minlength=features.count) > 0
    used[[line.feature for line in forest.lines]] = True
    for each, span in features.spans:
        if used[span].any():
            _check_derived(each, features.schema)
    roots, terms = splits[np.cumsum(sizes) - sizes], np.append(features.terms, -1)
    if len(strays := np.flatnonzero(is_split & (terms[splits] != terms[roots][numbers]))):
        tree, names = numbers[strays[0]], features.names
        raise ValueError(
            f"effects() needs an additive model, but tree {tree} splits on both "
            f"{names[roots[tree]]!r} and {names[splits[strays[0]]]!r}; {_REMEDY}, or use "
            "explain(X), which suits any model"
        )
    weights = np.where(is_split, 0.0, nodes["weight"])
    shares = weights / np.bincount(numbers, weights)[numbers]
    means = np.bincount(numbers, shares * nodes["value"]).astype(np.float64)
    return used, terms[roots], means


def _check_derived(derived: Derived, schema: Schema) -> None:
    name, column = derived.names(schema.shown_names)[0], schema.columns[derived.columns[0]]
    if len(set(derived.columns)) > 1:
        raise ValueError(
            f"effects() needs an additive model, but it uses {name!r}, which combines "
            f"columns; {_REMEDY}, or use explain(X), which suits any model"
        )
    if derived.table_rows(column) is None:
        raise ValueError(
            f"effects() cannot write {name!r} as a table of ranges or levels; {_REMEDY}, and leave "
            "derived_features and text_features at 'auto'"
        )


def _terms(
    features: Features, used: Array, n_outputs: int
) -> tuple[dict[int, tuple[str, TableTerm]], Array]:
    """The named terms in the order of the columns, and each feature's place in its own term."""
    schema, names = features.schema, features.schema.shown_names
    parts: dict[int, dict[int, tuple[str, TableTerm]]] = defaultdict(dict)
    whole = {
        position: TableTerm(schema.columns[position], schema.columns[position].kind, n_outputs)
        for position in features.plain.inputs.tolist()
    }
    places = np.zeros(features.count, np.intp)
    for each, span in features.spans:
        owner = int(features.terms[span.start])
        if not used[span].any():
            continue
        if owner in whole:
            first = 1 + sum(len(earlier.captions) for earlier in whole[owner].derived)
            places[span] = first + np.arange(len(each.captions))
            whole[owner].more.extend(cast(Any, each.table_rows(schema.columns[owner])))
            whole[owner].derived.append(replace(each, columns=(0,) * len(each.columns)))
        else:
            name = _unused(each.names(names)[0], names)
            parts[each.columns[0]][owner] = name, TableTerm(Column(), each.captions[0], n_outputs)
    terms: dict[int, tuple[str, TableTerm]] = {}
    for position, term in whole.items():
        terms |= {position: (names[position], term), **parts.get(position, {})}
    return terms, places
