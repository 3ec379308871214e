"""What is to be derived, before anything is learned, and how `settings_` writes that."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from cgboost.data.derived import loops
from cgboost.data.schema import Schema

FAMILIES = ("calendar", "trend", "arithmetic", "statistics", "linear", "kernel", "words")
_MANY = 10_000


class Kind(NamedTuple):
    family: str
    n_columns: range


KINDS = {
    **dict.fromkeys(loops.PARTS, Kind("calendar", range(1, 2))),
    **dict.fromkeys(loops.OPERATIONS, Kind("arithmetic", range(2, 3))),
    "statistics": Kind("statistics", range(1, 4)),
    "linear": Kind("linear", range(1, _MANY)),
    "kernel": Kind("kernel", range(1, _MANY)),
    "words": Kind("words", range(1, 2)),
}


class Spec(NamedTuple):
    kind: str
    columns: tuple[int, ...]
    factor: float = 1.0  # arithmetic: multiplies the second column
    weights: tuple[float, ...] = ()  # scores: each column's importance
    order: int | str | None = None  # rows depend on their neighbours in a time column, or in "rows"
    is_shared: bool = False  # of many labels: it is learned once, from all of them

    @property
    def family(self) -> str:
        return KINDS[self.kind].family

    @property
    def uses_target(self) -> bool:
        return self.family not in ("calendar", "arithmetic")

    @property
    def is_score(self) -> bool:
        return self.kind in ("linear", "kernel")

    def written(self, schema: Schema) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "kind": self.kind,
            "columns": [key(schema, i) for i in self.columns],
        }
        if self.factor != 1:
            entry["factor"] = self.factor
        if self.weights:
            entry["weights"] = list(self.weights)
        if isinstance(self.order, int):
            entry["time_column"] = key(schema, self.order)
        elif self.order:
            entry["runs"] = True
        if self.is_shared:
            entry["shared"] = True
        return entry


def key(schema: Schema, position: int) -> str | int:
    """A column as a parameter names it."""
    return schema.columns[position].name or position


def is_valid(entry: Mapping[str, Any]) -> bool:
    kind, columns = entry.get("kind"), entry.get("columns")
    factor, weights = entry.get("factor", 1.0), entry.get("weights", ())
    return (
        entry.keys() <= {"kind", "columns", "factor", "weights", "time_column", "runs", "shared"}
        and isinstance(kind, str)
        and kind in KINDS
        and isinstance(columns, list | tuple)
        and len(columns) in KINDS[kind].n_columns
        and isinstance(weights, list | tuple)
        and len(weights) in (0, len(columns))
        and all(isinstance(each, Real) and abs(float(each)) < 1e300 for each in (factor, *weights))
        and min(weights, default=0) >= 0
    )


def read(entry: Mapping[str, Any], schema: Schema) -> Spec:
    if not is_valid(entry):
        raise ValueError(
            f"derived_features has {entry!r}; each entry must be one of {FAMILIES}, or a dict as "
            f"in settings_, with a kind from {list(KINDS)} and a list of its columns"
        )
    order = "rows" if entry.get("runs") else None
    time = entry.get("time_column")
    spec = Spec(
        entry["kind"],
        tuple(schema.position(column, "derived_features") for column in entry["columns"]),
        float(entry.get("factor", 1.0)),
        tuple(map(float, entry.get("weights", ()))),
        order if time is None else schema.position(time, "derived_features"),
        bool(entry.get("shared")),
    )
    if spec.kind == "words" and not schema.columns[spec.columns[0]].has_words:
        raise ValueError(f"derived_features has {entry!r}, but that column is not read as words")
    return spec
