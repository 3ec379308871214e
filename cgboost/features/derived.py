"""What a model asks of any feature that it makes from the user's columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.column import Column
from cgboost.data.columns.scalars import Plain
from cgboost.runtime.arrays import Floats
from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.features import _derive as loops
else:
    loops = load_kernels("cgboost.features._derive")

__all__ = ["Derived", "loops"]

_MOST_NAMED = 3  # columns in the name of a feature that reads more


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    """One or more features of the same columns, which are given by position.

    Its fields are what a file stores: arrays of floats, lists, numbers or text.
    """

    columns: tuple[int, ...]
    captions: tuple[str, ...]  # one for each feature, such as "weekday" or "count"

    name: ClassVar[str]  # in files
    uses_target: ClassVar[bool] = True
    reads_cells: ClassVar[bool] = False  # If so, `of` computes it from its column's own values.
    is_cyclic: ClassVar[bool] = False  # If so, it has a rating table apart from its column's.

    @abstractmethod
    def step(self) -> loops.Step:
        """Its compiled form. Making that checks every shape."""

    def of(self, cells: Cells) -> Floats:
        """The features, shaped (features, rows), if it `reads_cells`."""
        raise NotImplementedError

    def table_rows(self, column: Column) -> Floats | list[Plain] | None:
        """The thresholds, or the levels, that it adds to the rating table of its one column.

        None if no such table can hold it.
        """
        return [] if column.is_coded or self.is_cyclic else None

    def names(self, column_names: list[str]) -> list[str]:
        shown = [column_names[column] for column in dict.fromkeys(self.columns)]
        arguments = ", ".join(shown[:_MOST_NAMED] + ["…"] * (len(shown) > _MOST_NAMED))
        return [f"{caption}({arguments})" for caption in self.captions]
