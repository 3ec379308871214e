"""What `explain` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cgboost.runtime.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each column's part in each row's raw score: `values.sum(axis=1) + base_values` is the score.

    Attributes
    ----------
    values : array of shape (rows, columns) or (rows, columns, outputs)
        The SHAP values. Interaction values have a second axis of columns after the first.
    standard_errors : array shaped like `values`
        It is 0 where a value is exact, and not estimated.
    base_values : array of shape (rows,) or (rows, outputs)
        The mean raw score of the training rows or of the background, plus each row's offset.
    data : array of shape (rows, columns)
        The rows' own values: floats, or objects if there are categories or times. Missing is NaN.
    feature_names : list of str
        The columns' names, or "x0", "x1" and so on.
    output_names : list of str or None
        With many outputs, the classes, quantile levels or targets' positions.
    link : str
        The loss's link, which relates the raw score to the prediction.
    offsets : array shaped like `base_values`, or None
        The part of `base_values` that is the rows' offsets, with the log of any exposure.
    offset_names : tuple of str
        The columns that the offsets came from, if they were not passed as an argument.
    are_classes : bool
        Whether the outputs are those of classes, which share one probability.
    """

    values: Floats
    base_values: Floats
    data: Array
    feature_names: list[str]
    output_names: list[str] | None = None
    link: str = "identity"
    offsets: Floats | None = None
    offset_names: tuple[str, ...] = ()
    standard_errors: Any = None
    are_classes: bool = False

    def __post_init__(self) -> None:
        if self.standard_errors is None:  # Zeros that take no memory.
            object.__setattr__(self, "standard_errors", np.broadcast_to(0.0, np.shape(self.values)))

    @property
    def has_interactions(self) -> bool:
        """Whether `values` has two axes of columns."""
        return self.values.ndim == self.base_values.ndim + 2

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for that package's plots.

        They compute with `data` and take labels from `display_data`. So text and times are numbered
        in sorted order in the first, and are strings in the second.
        """
        import shap

        numbers, labels = self.data.copy(), None
        for position in range(numbers.shape[1]) if numbers.dtype == object else ():
            column = self.data[:, position]
            if not all(isinstance(value, int | float) for value in column):
                labels = self.data.copy() if labels is None else labels
                numbers[:, position], labels[:, position] = _ranks(column), list(map(str, column))
        return shap.Explanation(
            self.values,
            self.base_values,
            numbers.astype(np.float64, copy=False),
            labels,
            feature_names=self.feature_names,
            output_names=self.output_names,
            error_std=self.standard_errors if self.standard_errors.any() else None,
        )


def _ranks(column: Array) -> list[int]:
    """Each value's place among the distinct ones. Missing values come last."""
    present = {value for value in column if value == value}
    ordered = sorted(present, key=lambda value: (type(value).__name__, value))
    places = {value: place for place, value in enumerate(ordered)}
    return [places.get(value, len(places)) for value in column]
