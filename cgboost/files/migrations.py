"""Brings a document in an earlier version of the format up to the current one."""

from __future__ import annotations

from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from cgboost.files import trees
from cgboost.files.fields import Fields
from cgboost.files.values import Writer
from cgboost.runtime.arrays import Array

_VERSION_1_COLUMN = {
    "after_pool": 0,
    "ordered": False,
    "exact": True,
    "gaps": True,
    "numbered": False,
    "sparse": False,
    "ignored": False,
}
_VERSION_2_COLUMN = {"words": False, "parsed": False, "unseen": 0.0, "zone": None}
_VERSION_1_CALIBRATION = {"reads_score": False, "count": False}


def upgraded(document: dict[str, Any], version: int) -> dict[str, Any]:
    for step in (_from_version_1, _from_version_2)[version - 1 :]:
        if document.get("fitted") is not None:  # a pickle's outer state has none
            fitted = Fields(document).part("fitted")
            document = document | {"fitted": fitted.content | step(fitted)}
    return document


def _from_version_2(fitted: Fields) -> dict[str, Any]:
    columns, features = fitted.part("columns"), fitted.part("features")
    # A number matched a level only to the bit.
    types = [
        each.content | _VERSION_2_COLUMN | ({"exact": True} if _has_number_levels(each) else {})
        for each in columns.parts("types")
    ]
    derived = list(map(_derived_from_version_2, features.parts("derived")))
    return {
        "columns": columns.content | {"types": types},
        "features": features.content | {"derived": derived},
    }


def _has_number_levels(column: Fields) -> bool:
    return column.get("kind") != "text" and any(
        type(level) is float for level in column.get("levels", list)
    )


def _derived_from_version_2(derived: Fields) -> dict[str, Any]:
    """Nothing was clipped or put into ranges. A field that its type lacks is never read."""
    n_columns, writer = len(derived.integers("columns", 0, trees.INT32_MAX)), Writer(None)
    limits = writer.write(np.tile([-np.inf, np.inf], (n_columns, 1)))
    added = {"limits": limits, "edges": [None] * n_columns, "bands": None, "zone": None}
    if derived.get("type", str) == "text":
        added["type"] = "levels" if derived.get("separator") is None else "words"
    return derived.content | added


def _from_version_1(fitted: Fields) -> dict[str, Any]:
    # Version 1 did not record whether the fit had an offset, so none can be demanded.
    offsets = {"offset_column": None, "exposure_column": None, "needs_argument": False}
    added: dict[str, Any] = {
        "columns": _columns_from_version_1(fitted.parts("columns")),
        "offsets": offsets,
        "features": {"dropped": [], "derived": []},
        "metrics": {},
        "forecast": None,
        "model": _model_from_version_1(fitted.part("model")),
    }
    if fitted.content.get("calibration") is not None:
        calibration = fitted.part("calibration")
        spread = _model_from_version_1(calibration.part("spread"))
        added["calibration"] = calibration.content | _VERSION_1_CALIBRATION | {"spread": spread}
    return added


def _columns_from_version_1(columns: list[Fields]) -> dict[str, Any]:
    names = [column.get("name", str, NoneType) for column in columns]
    return {
        "names": names if any(name is not None for name in names) else None,
        "types": [_VERSION_1_COLUMN | column.content for column in columns],
        "run_types": np.arange(len(columns)),
        "run_lengths": np.ones(len(columns), np.int64),
    }


def _model_from_version_1(model: Fields) -> dict[str, Any]:
    """Every list had an entry for each node."""
    fields = model.part("trees")
    sizes = trees.read_sizes(fields)
    feature = fields.integers("feature", -1, trees.INT32_MAX, int(sizes.sum()))
    is_split = feature >= 0
    earlier: Array = np.cumsum(is_split) - is_split
    rank = earlier - np.repeat(earlier[np.cumsum(sizes) - sizes], sizes)  # among its tree's splits
    left = fields.integers("left", -1, trees.INT32_MAX)
    is_ordered = np.array_equal(left, np.where(is_split, 2 * rank + 1, -1))
    fields.require("left", is_ordered, "number the children breadth first, and be -1 at a leaf")
    entries = fields.list_of("levels", list, NoneType, length=len(feature))
    sets = [levels for levels in entries if levels is not None]
    changed = {
        "is_split": is_split,
        "feature": feature[is_split],
        "set_sizes": list(map(len, sets)),
        "set_levels": list(chain.from_iterable(sets)),
        "set_bits": [],
    }
    return model.content | {"trees": fields.content | changed}
