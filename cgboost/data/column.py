"""What a model knows about one column, and how values become its numbers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any, Literal

import numpy as np

from cgboost.data import arrays, levels, scalars
from cgboost.data.cells import Cells, joint_kind
from cgboost.data.messages import listed, warn
from cgboost.data.scalars import DESCRIPTIONS, Kind, Plain
from cgboost.runtime.arrays import Array
from cgboost.runtime.peers import Peers

UNSEEN = -1.0
Layout = Literal["dense", "sparse", "sparse with NaN"]


@dataclass(frozen=True)
class Column:
    """A record of plain values. The column is categorical if it has levels."""

    name: str | None = None
    kind: Kind = "number"
    levels: tuple[Plain, ...] = ()
    is_pooled: bool = False  # every other value shares one more level
    layout: Layout = "dense"  # of the training column

    @classmethod
    def learn(
        cls, name: str | None, cells: Cells, is_listed: bool, label: str, peers: Peers
    ) -> Column:
        """`is_listed` says whether `categorical_features` has the column."""
        own: Kind = "empty" if cells.is_empty() else cells.kind
        kinds, are_categorical = zip(*peers.gather((own, cells.is_categorical)), strict=True)
        if (kind := joint_kind(set(kinds), label)) == "empty":
            return cls(name, kind)
        is_declared = is_listed or any(are_categorical)
        if not is_declared and kind not in ("text", "mixed"):
            arrays.check_distinct_integers(cells.used_values(), label)
            return cls(name, kind)
        counts = peers.sum(cells.counts())
        if not is_declared and kind == "mixed":
            examples = {isinstance(value, str): value for value in counts}
            raise TypeError(
                f"{label} mixes text and numbers, such as {listed(list(examples.values()))}; "
                "convert it to one type, or list it in categorical_features"
            )
        if not is_declared:
            levels.warn_of_doubtful_text(counts, label)
        return cls(name, kind, *levels.choose_levels(counts))

    @property
    def n_levels(self) -> int:
        return len(self.levels) + self.is_pooled

    @cached_property
    def _codes(self) -> dict[Plain, float]:
        return {level: float(code) for code, level in enumerate(self.levels)}

    @property
    def _other_code(self) -> float:
        return float(len(self.levels)) if self.is_pooled else UNSEEN

    def encode(self, cells: Cells, label: str) -> Array:
        """A number for each row."""
        if cells.kind != self.kind and (cells.is_empty() or not self._reads(cells.kind, label)):
            return np.array(nan)
        if not self.levels:
            return cells.numbers()
        values, places = cells.coded()
        code_of, other = self._codes.get, self._other_code
        table = [code_of(value, other) for value in values]
        codes: Array = np.array([*table, nan])[places]
        if UNSEEN in table and (is_unseen := codes == UNSEEN).any():
            unseen = dict.fromkeys(values[place] for place in np.unique(places[is_unseen]))
            _warn_of_unseen(label, float(is_unseen.mean()), list(unseen))
        return codes

    def encode_one(self, value: Any, label: str) -> float:
        """What `encode` gives for a column of this one value."""
        cls = type(value)
        if self.levels:
            if cls is str and (code := self._codes.get(value)) is not None:
                return code
        elif (cls is float or cls is int) and self.kind == "number":
            return float(value)
        kind, plain = scalars.plain(value, label)
        if plain is None or not self._reads(kind, label):
            return nan
        if not self.levels:
            return float(plain)
        code = self._codes.get(plain, self._other_code)
        if code == UNSEEN:
            _warn_of_unseen(label, 1.0, [plain])
        return code

    def _reads(self, kind: Kind, label: str) -> bool:
        """False if values of this kind are to be ignored; an error if they are a mistake."""
        if kind == self.kind or (self.kind == "mixed" and kind in ("text", "number")):
            return True
        if self.kind == "empty":  # no tree has split on it, but a warm start may
            return kind == "number"
        raise ValueError(
            f"{label} holds {DESCRIPTIONS[kind]}, but in fit it held {DESCRIPTIONS[self.kind]}; "
            "convert it to that"
        )


def _warn_of_unseen(label: str, share: float, values: list[Plain]) -> None:
    warn(
        f"{label} has levels not seen in fit in {100 * share:.3g}% of rows: {listed(values)}. "
        "At each split on the column they go the way that most of the training weight went."
    )
