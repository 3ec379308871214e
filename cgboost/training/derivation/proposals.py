"""Which derived features a table may have, and which are worth a trial."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from cgboost.data.cells import Cells
from cgboost.data.derived import loops
from cgboost.data.levels import MAX_LEVELS
from cgboost.data.scalars import DATE_KINDS
from cgboost.data.table import Table
from cgboost.data.words import Parted
from cgboost.model.fitted import Model
from cgboost.runtime.arrays import Floats
from cgboost.runtime.peers import Peers
from cgboost.training import constraints
from cgboost.training.derivation import specs
from cgboost.training.derivation.specs import FAMILIES, Spec
from cgboost.training.plan import Plan, is_auto

_ON_A_CLUSTER = ("calendar", "trend", "arithmetic", "statistics")
_DAY = 86_400
# A part helps only if the table has seen it come round again.
_LEAST_DAYS = {"hour": 2, "weekday": 14, "day": 60, "month": 400, "day_of_year": 400}
_MOST_DATES = 8
_ARITHMETIC_COLUMNS, _MOST_ARITHMETIC = 9, 12
_MOST_SINGLES, _PAIRED_COLUMNS, _TRIPLED_COLUMNS = 16, 6, 4
_FEW_LEVELS, MANY_LEVELS = 4, 16
_SCORE_COLUMNS = {"linear": 200, "kernel": 32}


def word_columns(plan: Plan, is_cluster: bool) -> Any:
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
    return [*listed, *(each["columns"][0] for each in given if specs.is_valid(each))]


def with_own_values(
    plan: Plan, model: Model[Any], table: Table, read: Callable[[Table, list[int]], Table]
) -> Table:
    """`read` adds the cells of the columns whose own values some feature may need."""
    schema, full = model.schema, []
    worded = (
        [] if schema.is_numeric else [i for i, each in enumerate(schema.columns) if each.has_words]
    )
    if plan.parameters.get("derived_features") is not None:
        full = np.flatnonzero(schema.n_levels == MAX_LEVELS).tolist()
    table = read(table, sorted({*worded, *full, *model.features.text_columns}))
    cells = dict(table.cells)
    for i in worded:
        cells[i] = cells[i]._replace(parted=functools.cache(functools.partial(_parted, cells[i])))
    return Table(table.values, cells) if worded else table


def _parted(cells: Cells) -> Parted:
    return Parted.for_learning(map(str, cells.coded()[0]))


class Proposals:
    """`order` is as in a `Spec`. A feature never undoes a constraint on the user's columns."""

    def __init__(
        self,
        plan: Plan,
        model: Model[Any],
        columns: Table,
        peers: Peers,
        is_cluster: bool,
        order: int | str | None = None,
    ) -> None:
        self.plan, self.schema, self.columns, self.peers = plan, model.schema, columns, peers
        self.order, wanted = order, plan.parameters.get("derived_features")
        self.is_free = np.zeros(self.schema.n_columns, bool)
        self.is_free[model.features.plain.inputs] = True
        monotone = plan.parameters.get("monotonic_cst")
        if (directions := constraints.monotone_directions(monotone, self.schema, 2)) is not None:
            self.is_free &= directions == 0
        self.may_combine = plan.parameters.get("interaction_cst") is None
        # An additive model is given only features that its rating tables can show plainly.
        self.is_additive = constraints.is_additive(plan.parameters.get("interaction_cst"))
        possible = () if columns.matrix.is_sparse else _ON_A_CLUSTER if is_cluster else FAMILIES
        entries = possible if is_auto(wanted) else () if wanted is None else list(wanted)
        self.families = {each for each in entries if isinstance(each, str)}
        self.given = [
            specs.read(each, self.schema) for each in entries if isinstance(each, Mapping)
        ]
        if refused := (self.families | {spec.family for spec in self.given}) - {*possible}:
            place = "from a sparse table" if columns.matrix.is_sparse else "on a cluster"
            raise ValueError(
                f"derived_features asks for {sorted(refused)}, which cannot be made {place}"
            )
        for spec in self.given:
            if not self.is_free[list(spec.columns)].all() or (
                len(spec.columns) > 1 and not self.may_combine
            ):
                raise ValueError(
                    f"derived_features has {spec.written(self.schema)}, which reads a column that "
                    "is no feature, or would undo monotonic_cst or interaction_cst; leave it out"
                )

    def always(self) -> list[Spec]:
        """Those that every forest has."""
        return list(dict.fromkeys([*self.given, *self._calendar(), *self.words(only_needed=True)]))

    def _calendar(self) -> list[Spec]:
        if "calendar" not in self.families:
            return []
        dates = [
            i for i, c in enumerate(self.schema.columns) if c.kind in DATE_KINDS and not c.is_coded
        ]
        free = [column for column in dates if self.is_free[column]][:_MOST_DATES]
        return [Spec(part, (column,)) for column in free for part in self._useful_parts(column)]

    def _useful_parts(self, column: int) -> Iterator[str]:
        steps = [loops.Copy([column]), *(loops.Calendar([column], part) for part in loops.PARTS)]
        values = loops.Program(steps, self.schema.n_columns).run(self.columns.matrix)
        values = values[:, np.isfinite(values[0])]
        ends = np.array([values.max(axis=1, initial=-np.inf), -values.min(axis=1, initial=np.inf)])
        seconds, *ranges = self.peers.max(ends).sum(axis=0).tolist()
        for part, spread in zip(loops.PARTS, ranges, strict=True):
            if spread > 0 and seconds >= _LEAST_DAYS[part] * _DAY:
                yield part

    def words(self, only_needed: bool = False) -> list[Spec]:
        """The needed ones are those that were listed, or whose texts are not all levels."""
        if "words" not in self.families:
            return []
        is_found = only_needed and is_auto(self.plan["text_features"])
        given = {spec.columns for spec in self.given if spec.kind == "words"}
        return [
            Spec("words", (i,), order=self.order)
            for i, each in enumerate(self.schema.columns)
            if each.has_words and (each.is_pooled or not is_found) and (i,) not in given
        ]

    def _ranked(self, gains: Floats) -> list[int]:
        """The columns that may be combined, from the most important down."""
        ranked = np.argsort(-gains, kind="stable")
        return [i for i in ranked[self.is_free[ranked]].tolist() if i != self.order]

    def scores(self, kind: str, gains: Floats) -> list[Spec]:
        if kind not in self.families or not self.may_combine:
            return []
        ranked = [i for i in self._ranked(gains) if kind == "linear" or gains[i] > 0]
        columns = tuple(ranked[: _SCORE_COLUMNS[kind]])
        weights = tuple(max(_rounded(gains[column]), 1e-6) for column in columns)
        return [Spec(kind, columns, weights=weights, order=self.order)] if len(columns) > 1 else []

    def statistics(self, gains: Floats, sample: Floats, n_targets: int) -> list[Spec]:
        """`sample` holds some training rows. Numbers count if they have few distinct values."""
        if "statistics" not in self.families:
            return []
        n_levels, sizes = self.schema.n_levels, dict[int, int]()
        for column in self._ranked(gains):
            if n_levels[column] or (len(sizes) < 2 * _MOST_SINGLES and not self.is_additive):
                sizes[column] = n_levels[column] or len(np.unique(sample[:, column]))
        keys = [i for i, n in sizes.items() if n > 1 and (n_levels[i] or 2 < n < len(sample) / 20)]
        singles = [i for i in keys if sizes[i] > (_FEW_LEVELS if n_levels[i] else 12)]
        groups: list[tuple[int, ...]] = [(column,) for column in singles[:_MOST_SINGLES]]
        if self.may_combine and n_targets <= 3 and any(n_levels[i] for i in keys):
            groups += combinations(keys[:_PAIRED_COLUMNS], 2)
            many = [column for column in keys if n_levels[column] > MANY_LEVELS]
            groups += combinations(many[:_TRIPLED_COLUMNS], 3)
        return [Spec("statistics", group, order=self.order) for group in groups]

    def arithmetic(
        self, gains: Floats, sample: Floats, audition: Callable[[list[Spec]], Floats]
    ) -> list[Spec]:
        """`audition` gives each spec's gain in a short fit on all of them."""
        if "arithmetic" not in self.families or not self.may_combine:
            return []
        spreads: dict[int, float] = {}
        for column in self._ranked(gains):
            values = np.unique(sample[:, column][np.isfinite(sample[:, column])])
            if len(values) > 4 and not self.schema.n_levels[column]:
                spreads[column] = _spread(sample[:, column])
                if len(spreads) == _ARITHMETIC_COLUMNS:
                    break
        tried = [
            spec for pair in combinations(spreads, 2) for spec in self._formulas(pair, spreads)
        ]
        if not tried:
            return []
        found = audition(tried)
        best = np.argsort(-found, kind="stable")[: min(_MOST_ARITHMETIC, max(4, len(tried) // 4))]
        return [tried[index] for index in best.tolist() if found[index] > 0]

    def _formulas(self, pair: tuple[int, int], spreads: dict[int, float]) -> list[Spec]:
        first, second = (self.schema.columns[column].kind for column in pair)
        if first in DATE_KINDS or second in DATE_KINDS:
            return [Spec("sum", pair, -1.0)] if first == second else []
        formulas = [Spec("product", pair), Spec("ratio", pair)]
        if all(1e-100 < spreads[column] < 1e100 for column in pair):
            factor = _rounded(spreads[pair[0]] / spreads[pair[1]])
            factors = dict.fromkeys([factor, -factor] + [-1.0] * (0.3 < factor < 3))
            formulas += [Spec("sum", pair, each) for each in factors]
        return formulas


def _spread(values: Floats) -> float:
    """The standard deviation of the finite values."""
    values = values[np.isfinite(values)].astype(np.float64)
    largest = float(np.abs(values).max())
    values /= largest
    return largest * math.sqrt(np.square(values - values.mean()).mean())


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
