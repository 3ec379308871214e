"""What kind of thing one Python value is, and the plain number or string that stands for it."""

from __future__ import annotations

import datetime as dt
from enum import Enum
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

Kind = Literal["number", "text", "mixed", "datetime", "instant", "duration", "time", "empty"]
Plain = str | int | float

DATE_KINDS = ("datetime", "instant")
DESCRIPTIONS: dict[Kind, str] = {
    "number": "numbers",
    "text": "text",
    "mixed": "text and numbers",
    "datetime": "dates or times without a time zone",
    "instant": "times with a time zone",
    "duration": "durations",
    "time": "times of day",
    "empty": "no values",
}
_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_PER_SECOND = {unit: 1000**i for i, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}
_MISSING: tuple[Kind, None] = "empty", None


def plain(value: Any, label: str) -> tuple[Kind, Plain | None]:
    """Times become seconds, and a missing value None. `label` names the column in messages."""
    if isinstance(value, Enum):
        return plain(value.value, label)
    if isinstance(value, str):
        return "text", str(value)
    if isinstance(value, np.datetime64 | np.timedelta64):  # the second is also an Integral
        return _MISSING if np.isnat(value) else (time_kind(value), float(seconds(value, label)))
    if isinstance(value, int | np.bool_ | Integral):
        if int(value).bit_length() > 1023:
            raise ValueError(f"{label} has an integer too large for float64; rescale it")
        return "number", int(value)
    names = _ancestry(value.__class__)
    if isinstance(value, float | Real) or "Decimal" in names:
        return _MISSING if value != value else ("number", float(value))
    if names & {"NoneType", "NAType", "NaTType", "MaskedConstant"}:
        return _MISSING
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _plain_time(value)
    if "Period" in names:
        return _plain_time(value.start_time)
    if isinstance(value, bytes):
        return "text", value.decode(errors="backslashreplace")
    if names & {"Interval", "UUID"}:
        return "text", str(value)
    if isinstance(value, complex | np.complexfloating):
        raise ValueError(f"Complex data not supported: {label} must hold real numbers")
    raise TypeError(
        f"{label} holds a {type(value).__name__}, but each value in the argument must be a string, "
        "a number, a date or a time; drop the column, or spread it over several"
    )


@cache
def _ancestry(cls: type) -> frozenset[str]:
    """Class names let us know the types of pandas and others without importing them."""
    return frozenset(base.__name__ for base in cls.__mro__)


def _plain_time(value: dt.date | dt.time | dt.timedelta) -> tuple[Kind, float]:
    kind: Kind
    if isinstance(value, dt.timedelta):
        kind, span = "duration", value
    elif isinstance(value, dt.time):
        kind, span = "time", dt.datetime.combine(_EPOCH, value, None) - _EPOCH
    elif not isinstance(value, dt.datetime):
        kind, span = "datetime", value - _EPOCH.date()
    elif value.utcoffset() is None:
        kind, span = "datetime", value - _EPOCH
    else:
        kind, span = "instant", value - _UTC_EPOCH
    nanoseconds = span.microseconds * 1000 + getattr(span, "nanoseconds", 0)
    return kind, span.days * 86400 + span.seconds + nanoseconds / 1e9


def time_kind(times: Any) -> Kind:
    return "datetime" if times.dtype.kind == "M" else "duration"


def seconds(times: Any, label: str) -> Any:
    """NumPy times as seconds. Whole and fraction are taken apart, so the unit changes no bit."""
    unit = np.datetime_data(times.dtype)[0]
    if times.dtype.kind == "m" and unit in ("Y", "M"):
        raise ValueError(f"{label} holds months or years, which have no fixed length; use days")
    unit = unit if unit in _PER_SECOND else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]").astype(np.int64)
    whole, rest = np.divmod(ticks, _PER_SECOND[unit])
    return np.where(np.isnat(times), np.nan, whole + rest / _PER_SECOND[unit])
