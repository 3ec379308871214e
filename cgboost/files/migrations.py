"""Brings a document in an earlier version of the format up to the current one."""

from __future__ import annotations

from typing import Any

from cgboost.files.fields import Fields

_VERSION_1_COLUMN = {
    "after_pool": 0,
    "ordered": False,
    "exact": True,
    "gaps": True,
    "numbered": False,
    "sparse": False,
    "ignored": False,
}
_VERSION_1_CALIBRATION = {"reads_score": False, "count": False}


def upgraded(document: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_version_1(document) if version == 1 else document


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    if (fitted := Fields(document).optional_part("fitted")) is None:
        return document
    # Version 1 did not record whether the fit had an offset, so none can be demanded.
    offsets = {"offset_column": None, "exposure_column": None, "needs_argument": False}
    columns = [_VERSION_1_COLUMN | column.content for column in fitted.parts("columns")]
    added: dict[str, Any] = {
        "columns": columns,
        "offsets": offsets,
        "features": {"dropped": [], "derived": []},
        "metrics": {},
        "forecast": None,
    }
    if fitted.content.get("calibration") is not None:
        added["calibration"] = fitted.part("calibration").content | _VERSION_1_CALIBRATION
    return document | {"fitted": fitted.content | added}
