"""What a model knows about one column, and how values become its numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan, sqrt
from types import EllipsisType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cgboost.data.columns import lookalikes, parsing, scalars
from cgboost.data.columns.cells import Cells
from cgboost.data.columns.scalars import DESCRIPTIONS, Kind, Plain
from cgboost.data.columns.spelling import Spellings
from cgboost.data.columns.words import BLANK_TEXTS
from cgboost.data.messages import listed, warn
from cgboost.runtime.arrays import Array

UNSEEN = -1.0
_FAIR_CHANCE = 0.02
TEXT_KINDS = ("text", "mixed")
_READ_AS_GAPS = ("", "NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan")  # by read_csv
# Those that `encode_one` has warned of. Equal columns of two models count apart.
_WARNED: WeakValueDictionary[int, Column] = WeakValueDictionary()


@dataclass(frozen=True)
class Column:
    """A record of plain values."""

    name: str | None = None
    kind: Kind = "number"
    levels: tuple[Plain, ...] = ()
    is_pooled: bool = False  # every other value shares one more level
    n_after_pool: int = 0  # levels that a warm start added once the pool had its code
    is_ordered: bool = False  # the trees read a level's code as a number
    is_exact: bool = False  # a value matches a level only as it is spelled, or to the bit
    has_gaps: bool = False  # some training row was missing
    is_numbered: bool = False  # the name was an integer
    is_sparse: bool = False  # the training table was a sparse matrix
    is_ignored: bool = False  # it served the fit alone, as groups, and is never read again
    has_words: bool = False  # a fit may read its words
    is_parsed: bool = False  # its numbers came as text, so a later word may be one more level
    unseen_share: float = 0.0  # of new rows, that `fit` expected to hold levels that it had not met
    zone: str | None = None  # of its times, by name

    @property
    def is_coded(self) -> bool:
        """Whether a value is read as the code of its level."""
        return self.is_pooled or bool(self.levels)

    @property
    def is_prose(self) -> bool:
        """Whether it is read as words alone."""
        return self.has_words and not self.levels

    @property
    def n_levels(self) -> int:
        """How many categories the trees see. They see none in an ordered column."""
        return 0 if self.is_ordered else len(self.levels) + self.is_pooled

    @property
    def pool_code(self) -> int:
        return len(self.levels) - self.n_after_pool

    @cached_property
    def by_code(self) -> tuple[Plain | EllipsisType, ...]:
        """Each code's level, with `...` for the pool."""
        pool = (...,) if self.is_pooled else ()
        return *self.levels[: self.pool_code], *pool, *self.levels[self.pool_code :]

    @cached_property
    def codes(self) -> dict[Any, float]:
        blanks = dict.fromkeys(BLANK_TEXTS if self.is_prose else (), nan)
        return {level: float(code) for code, level in enumerate(self.by_code)} | blanks

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings([level for level in self.levels if isinstance(level, str)])

    @cached_property
    def by_single(self) -> dict[float, float]:
        """The codes of the levels that are fractions, by the float32 that only they round to."""
        fractions = [level for level in self.levels if type(level) is float and not self.is_exact]
        counts = Counter(singles := _singles(fractions))
        pairs = zip(singles, fractions, strict=True)
        return {single: self.codes[level] for single, level in pairs if counts[single] == 1}

    @cached_property
    def gap_code(self) -> float:
        """What a gap is read as. If `fit` met none, it is a level that a CSV reader has blanked."""
        blanked = [self.codes[text] for text in _READ_AS_GAPS if text in self.codes]
        return blanked[0] if len(blanked) == 1 and not self.has_gaps else nan

    def find(self, value: Plain) -> float | None:
        """The code of the level that a value stands for, if there is one."""
        code = self.codes.get(value)
        if code is None and isinstance(value, str) and self.levels and not self.is_exact:
            return self.codes.get(self._spellings.find(value))
        if code is None and isinstance(value, float) and self.by_single:
            return self.by_single.get(_singles([value])[0])
        return code

    def _code(self, value: Plain) -> float:
        code = self.find(value)
        return self.codes.get(..., UNSEEN) if code is None else code

    def converted(self, cells: Cells, label: str) -> Cells | None:
        """The cells as this column's kind, or None if they count as missing."""
        if self.is_ignored:
            return None
        if cells.kind == self.kind:
            return cells
        if cells.kind in TEXT_KINDS and self.kind not in (*TEXT_KINDS, "empty"):
            parsed = parsing.parsed(cells) or parsing.parsed(self._without_words(cells, label))
            if parsed is None:
                fitting = self.kind, "empty"
                odd = [v for v in cells.used_values() if parsing.parse(v)[0] not in fitting]
                raise self._refusal(cells.kind, label, odd)
            cells = parsed
        return None if cells.is_empty() or not self._reads(cells.kind, label) else cells

    def _without_words(self, cells: Cells, label: str) -> Cells:
        """A word is not refused, since `fit` might have read categories had it met one."""
        texts = cells.values.tolist()
        found = [text for text in cells.used_values() if self._is_stray_word(text)]
        if not found:
            return cells
        self._warn_of_words(label, list(dict.fromkeys(found)))
        strays = set(found)
        return cells._replace(values=np.array(["" if it in strays else it for it in texts], object))

    def _is_stray_word(self, value: Plain) -> bool:
        return self.is_parsed and isinstance(value, str) and lookalikes.is_word(value)

    def _warn_of_words(self, label: str, words: list[Plain]) -> None:
        warn(
            f"{label} held only numbers as text in fit, so these are read as missing: "
            f"{listed(words)}. {lookalikes.KEEP}"
        )

    def own_values(self, cells: Cells, label: str) -> Cells:
        """The cells as this column's kind, before any are pooled."""
        converted = self.converted(cells, label)
        n_rows = len(cells.values if cells.codes is None else cells.codes)
        return Cells("empty", np.full(n_rows, nan)) if converted is None else converted

    def encode(self, given: Cells, label: str) -> Array:
        """A number for each row."""
        if (cells := self.converted(given, label)) is None:
            return np.array(self.gap_code)
        if not self.is_coded:
            return cells.numbers()
        values, places = cells.coded()
        table = list(map(self.codes.get, values))
        if None in table:
            pairs = zip(values, table, strict=True)
            table = [self._code(value) if code is None else code for value, code in pairs]
        codes: Array = np.array([*table, self.gap_code])[places]
        if UNSEEN in table and (is_unseen := codes == UNSEEN).any():
            if self._is_unexpected(int(is_unseen.sum()), len(codes)):
                unseen = dict.fromkeys(values[place] for place in np.unique(places[is_unseen]))
                self._warn_of_unseen(label, float(is_unseen.mean()), list(unseen))
            if self.is_ordered:
                codes[is_unseen] = nan
        return codes

    def encode_one(self, value: Any, label: str) -> float:
        """What `encode` gives for a column of this one value."""
        if self.is_ignored:
            return nan
        cls = type(value)
        if self.levels or self.is_pooled:
            if cls is str and (code := self.codes.get(value)) is not None:
                return code
        elif (cls is float or cls is int) and self.kind == "number":
            return float(value)
        kind, plain = scalars.plain(value, label)
        if isinstance(plain, str) and self.kind not in (*TEXT_KINDS, "empty"):
            if self._is_stray_word(plain):
                self._warn_of_words(label, [plain])
                return nan
            kind, plain = parsing.parse(plain)
        if plain is None or not self._reads(kind, label, [value]):
            return self.gap_code
        if not self.is_coded:
            return float(plain)
        if (code := self._code(plain)) != UNSEEN:
            return code
        if id(self) not in _WARNED and self._is_unexpected(1, 1):
            self._warn_of_unseen(label, 1.0, [plain], " This is said once for each column.")
            _WARNED[id(self)] = self
        return nan if self.is_ordered else code

    def _is_unexpected(self, n_unseen: int, n_rows: int) -> bool:
        """Whether they are clearly more than `fit` expected. One with a fair chance is not."""
        expected = self.unseen_share * n_rows
        return n_unseen > max(2 * expected + 3 * sqrt(expected), expected > _FAIR_CHANCE)

    def _reads(self, kind: Kind, label: str, examples: Sequence[Any] = ()) -> bool:
        """False if values of this kind are to be ignored; an error if they are a mistake."""
        if kind == self.kind or (self.kind == "mixed" and kind in ("text", "number")):
            return True
        if self.kind == "empty":  # no tree has split on it, but a warm start may
            return kind == "number"
        raise self._refusal(kind, label, examples)

    def _refusal(self, kind: Kind, label: str, examples: Sequence[Any]) -> ValueError:
        cells = listed(examples[:3]) if examples else "it"
        return ValueError(
            f"{label} holds {DESCRIPTIONS[kind]}, but in fit it held {DESCRIPTIONS[self.kind]}; "
            f"convert {cells} to that"
        )

    def _warn_of_unseen(self, label: str, share: float, values: list[Plain], end: str = "") -> None:
        fate = (
            "They have no place in its order, and are read as missing."
            if self.is_ordered
            else "At each split on the column they go the way that most of the training weight "
            "went."
        )
        warn(
            f"{label} has levels not seen in fit in {100 * share:.3g}% of rows: {listed(values)}. "
            f"{fate}{end}"
        )


def _singles(numbers: list[float]) -> list[float]:
    with np.errstate(over="ignore"):
        return list(np.array(numbers).astype(np.float32).tolist())
