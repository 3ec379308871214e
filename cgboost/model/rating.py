"""What `effects` returns, and how it prints."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cgboost.model.links import response
from cgboost.runtime.arrays import Array, Floats

_ENDS_SHOWN = 10  # rows at each end of a long table, in its repr
_KEYS = ("label", "kind", "lower", "upper", "level")  # the fields that say which row applies


class EffectTable(dict[str, Array]):
    """One rating table, as a dict of fields that `pandas.DataFrame` accepts.

    Every value of the column belongs to exactly one row.

    - `label` describes the row in words.
    - `kind` is "range", "level", "other" (any level that is not listed), "missing" or "line".
      Across a "line", the effect goes straight from the previous row's to its own.
    - `lower` and `upper` bound a range, which holds the values with `lower < value <= upper`.
      An open end is None for times. For numbers it is an infinity, which the range holds too.
    - `level` takes their place in a table of categories.
    - `effect` is what the row adds to the raw score.
    - `factor`, under a log link, is what it multiplies the prediction by.
    - `weight` is that of its training rows. With an offset under a log link, it is `exposure`.

    With many outputs, each has its own fields, such as `effect[setosa]`.
    """

    def to_frame(self) -> Any:
        """The table as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self)

    def __str__(self) -> str:
        return _grid(self, "", is_whole=True)

    def __repr__(self) -> str:
        return _grid(self, "", is_whole=False)


class Effects(dict[str, EffectTable]):
    """An additive model, as a dict from each column's name to its `EffectTable`.

    A row's raw score is `base_value`, plus one effect from each table, plus any offset. A calendar
    part or a trend has a table of its own, under a name such as `weekday(date)` or `trend(date)`.

    Attributes
    ----------
    base_value : float or array of shape (outputs,)
        The mean raw score of the training rows, without their offsets.
    link : str
        The loss's link, which relates the raw score to the prediction.
    output_names : list of str or None
        With many outputs, the classes, quantile levels or targets' positions.
    offset_column, exposure_column : str or None
        The columns that are added to the raw score, the first as it is and the second as its log.
        They have no tables.
    needs_offset : bool
        Whether the model was fitted with `offset=`, which must then be added too.
    """

    def __init__(
        self,
        tables: Mapping[str, EffectTable],
        base_values: Floats,
        link: str,
        output_names: list[str] | None,
        offset_column: str | None,
        exposure_column: str | None,
        needs_offset: bool,
    ) -> None:
        super().__init__(tables)
        self.base_value: Any = base_values if output_names else float(base_values[0])
        self.link, self.output_names, self.needs_offset = link, output_names, needs_offset
        self.offset_column, self.exposure_column = offset_column, exposure_column

    @property
    def base_factor(self) -> Any:
        """Under a log link, the number that the tables' factors and the exposure multiply."""
        if self.link != "log":
            raise AttributeError(f"base_factor needs a log link, not {self.link!r}; use base_value")
        return response(self.base_value, self.link)

    def to_frame(self) -> Any:
        """All the tables as one pandas frame, whose `column` says which table a row is from.

        The first rows are the base value and any offsets. Their `kind` is "base", "offset" or
        "exposure".
        """
        import pandas as pd

        base = self._base()
        rows = [_rows(base)[0] | {"kind": "base"}]
        rows += [
            {"column": name, "label": text, "kind": kind} for kind, name, text in self._given()
        ]
        rows += [row | {"column": name} for name, table in self.items() for row in _rows(table)]
        figures = dict.fromkeys(
            name for table in [base, *self.values()] for name in _figures(table)
        )
        frame = pd.DataFrame(rows, columns=["column", *_KEYS, *figures], dtype=object)
        # Levels stay objects, since a large integer would lose digits as a float.
        return frame.assign(**frame.drop(columns="level").infer_objects())

    def _base(self) -> EffectTable:
        figures = figure_fields(np.atleast_2d(self.base_value), self.link, self.output_names)
        return EffectTable(label=np.array(["base value"], object), **figures)

    def _given(self) -> list[tuple[str, str | None, str]]:
        """The kind, the column and a description of each term that is not looked up."""
        terms: list[tuple[str, str | None, str]] = []
        if self.offset_column is not None or self.needs_offset:
            name = "the offset" if self.offset_column is None else self.offset_column
            text = f"times exp({name})" if self.link == "log" else f"plus {name}"
            terms.append(("offset", self.offset_column, text))
        if (exposure := self.exposure_column) is not None:
            text = f"times {exposure}" if self.link == "log" else f"plus log({exposure})"
            terms.append(("exposure", exposure, text))
        return terms

    def _text(self, is_whole: bool) -> str:
        rule = (
            "The prediction is the base factor, times one factor from each table"
            if self.link == "log"
            else f"The raw score ({self.link} link) is the base value, plus one effect from each "
            "table"
        )
        rule = ", ".join([rule, *(text for _, _, text in self._given())]) + "."
        grids = (
            _grid(table, name, is_whole) for name, table in [("", self._base()), *self.items()]
        )
        return "\n\n".join([rule, *grids])

    def __str__(self) -> str:
        return self._text(is_whole=True)

    def __repr__(self) -> str:
        return self._text(is_whole=False)


def figure_fields(effects: Floats, link: str, output_names: list[str] | None) -> dict[str, Array]:
    """The fields that hold these effects, which are shaped (rows, outputs)."""
    figures = {"effect": effects} | ({"factor": response(effects, link)} if link == "log" else {})
    endings = [f"[{name}]" for name in output_names] if output_names else [""]
    return {
        field + ending: column
        for field, values in figures.items()
        for ending, column in zip(endings, values.T, strict=True)
    }


def _figures(table: EffectTable) -> list[str]:
    return [field for field in table if field not in _KEYS]


def _rows(table: EffectTable) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _precision(values: Floats) -> str:
    """A format that lines up the decimal points, and gives a typical value five digits or more."""
    size = float(np.median(np.abs(values))) or float(np.abs(values).max()) or 1.0
    return f".{max(4 - math.floor(math.log10(size)), 2)}f" if 1e-6 < size < 1e12 else ".4e"


def _grid(table: EffectTable, title: str, is_whole: bool) -> str:
    n_rows, fields = len(table["label"]), _figures(table)
    n_hidden = 0 if is_whole or n_rows <= 3 * _ENDS_SHOWN else n_rows - 2 * _ENDS_SHOWN
    rows = np.delete(np.arange(n_rows), np.s_[_ENDS_SHOWN : _ENDS_SHOWN + n_hidden])
    labels = [text if text.isprintable() else repr(text) for text in (title, *table["label"][rows])]
    width = max(map(len, labels))
    columns = [[label.ljust(width) for label in labels]]
    for field in fields:
        style = "+" * field.startswith("effect") + _precision(np.nan_to_num(table[field]))
        style = ",.1f" if field in ("weight", "exposure") else style
        cells = [field, *(format(value, style) for value in table[field][rows])]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) for cell in cells])
    lines = ["  ".join(cells) for cells in zip(*columns, strict=True)]
    if n_hidden:
        lines.insert(1 + _ENDS_SHOWN, f"... {n_hidden:,} more rows, which print() shows")
    return "\n".join(lines)
