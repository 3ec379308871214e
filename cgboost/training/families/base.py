"""What a family of derived features declares, and how `settings_` writes its specs."""

from __future__ import annotations

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from numbers import Real
from typing import Any, ClassVar, Self

from cgboost.data.columns.schema import Schema
from cgboost.training.families import CHOICES, NAMES
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.survey import Survey

MOST_CLASSES = 4  # that count towards a feature's width, and that get a statistic of their own


@dataclass(frozen=True)
class Spec(ABC):
    """A subclass is a family, and an instance is one of its features before anything is learned.

    A subclass may add fields with defaults: a number, or a tuple with a weight for each column.
    """

    kind: str  # one of `kinds`
    columns: tuple[int, ...]
    _: KW_ONLY
    order: int | str | None = None  # the time column, or "rows", in which neighbours are alike
    is_shared: bool = False  # It is learned once, from all of many labels.

    name: ClassVar[str]  # that of its module, and the user's word for it
    kinds: ClassVar[tuple[str, ...]]
    n_columns: ClassVar[range] = range(1, 2)
    least_rows: ClassVar[int] = 100  # for a search to try it
    uses_target: ClassVar[bool] = True  # to learn; then it must give training rows other values
    is_screened: ClassVar[bool] = False  # `propose` picks the best of many by the target
    on_cluster: ClassVar[bool] = False  # `learn` gives the same on any shards
    is_additive: ClassVar[bool] = False  # A rating table can show it.
    is_score: ClassVar[bool] = False  # It predicts the target, so a line may follow it.
    is_prediction: ClassVar[bool] = False  # It is a raw score already, so that line has slope 1.

    @classmethod
    @abstractmethod
    def propose(cls, survey: Survey) -> list[Self]:
        """Those that are worth a trial, the best first. Any that break a constraint are dropped."""

    @classmethod
    def needed(cls, survey: Survey) -> list[Self]:
        """Those that every member gets without a trial."""
        return []

    @abstractmethod
    def learn(self, learning: LearningRows) -> Learned: ...

    def replaced(self, schema: Schema) -> tuple[int, ...]:
        """The columns that the trees no longer need to split on themselves."""
        return ()

    def can_read(self, schema: Schema) -> bool:
        """Whether its columns are of the kinds that it needs."""
        return True

    def written(self, schema: Schema) -> dict[str, Any]:
        columns = [column_key(schema, column) for column in self.columns]
        entry: dict[str, Any] = {"kind": self.kind, "columns": columns}
        for name, default in _own_fields(type(self)).items():
            if (value := getattr(self, name)) != default:
                entry[name] = list(value) if default == () else value
        if isinstance(self.order, int):
            entry["time_column"] = column_key(schema, self.order)
        elif self.order:
            entry["runs"] = True
        return entry | ({"shared": True} if self.is_shared else {})


@functools.cache
def families() -> dict[str, type[Spec]]:
    return {name: import_module(f"{__package__}.{name}").FAMILY for name in NAMES}


def column_key(schema: Schema, position: int) -> str | int:
    """A column as a parameter names it."""
    return schema.columns[position].name or position


def _own_fields(family: type[Spec]) -> dict[str, Any]:
    own = dataclasses.fields(family)[len(dataclasses.fields(Spec)) :]
    return {field.name: field.default for field in own}


def read(entry: Mapping[str, Any], schema: Schema) -> Spec:
    kinds = {kind: family for family in families().values() for kind in family.kinds}
    kind = entry.get("kind")
    family = kinds.get(kind) if isinstance(kind, str) else None
    if family is None or not _is_valid(entry, family):
        raise ValueError(
            f"derived_features has {entry!r}; each entry must be one of {CHOICES}, or a dict as "
            f"in settings_, with a kind from {list(kinds)} and a list of its columns"
        )
    own: dict[str, Any] = {
        name: tuple(map(float, entry[name])) if default == () else float(entry[name])
        for name, default in _own_fields(family).items()
        if name in entry
    }

    def position(column: Any) -> int:
        return schema.position(column, "derived_features")

    order = "rows" if entry.get("runs") else None
    own["order"] = order if entry.get("time_column") is None else position(entry["time_column"])
    own["is_shared"] = bool(entry.get("shared"))
    spec = family(entry["kind"], tuple(map(position, entry["columns"])), **own)
    if not spec.can_read(schema):
        raise ValueError(f"derived_features has {entry!r}, but that column is not read as {kind}")
    return spec


def _is_valid(entry: Mapping[str, Any], family: type[Spec]) -> bool:
    own, columns = _own_fields(family), entry.get("columns")
    if not isinstance(columns, list | tuple) or len(columns) not in family.n_columns:
        return False

    def is_number(value: Any) -> bool:
        return isinstance(value, Real) and abs(float(value)) < 1e300

    def are_weights(values: Any) -> bool:
        has_shape = isinstance(values, list | tuple) and len(values) in (0, len(columns))
        return has_shape and all(is_number(each) and each >= 0 for each in values)

    return entry.keys() <= {"kind", "columns", "time_column", "runs", "shared", *own} and all(
        (are_weights if default == () else is_number)(entry.get(name, default))
        for name, default in own.items()
    )
