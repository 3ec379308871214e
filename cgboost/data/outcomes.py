"""Reads survival outcomes: each row's time, and whether its event happened then.

Inside cgboost an outcome is one number: the time, with a minus sign if the row was censored. A row
censored at time 0 is therefore -0.0, and only `numpy.signbit` tells the two kinds apart.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cgboost.data import vectors
from cgboost.data.messages import row_label
from cgboost.runtime.arrays import Array, Floats

ONLY_RIGHT = (
    "only right censoring is supported, and not late entry (left truncation) or interval censoring"
)


def paired(X: Any, y: Any, event: Any, suffix: str = "") -> Any:
    """The arguments as one `y` that holds both the times and the events."""
    if y is None or event is None:
        return y
    vectors.check_aligned(X, {f"y{suffix}": y, f"event{suffix}": event}, f"X{suffix}")
    times = vectors.read_column(y, f"y{suffix}", None)
    if times.dtype.names or times.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"with event{suffix}, y{suffix} must be one time for each row; if it holds the events "
            f"too, leave out event{suffix}"
        )
    events = vectors.as_flat(vectors.read_column(event, f"event{suffix}", None), f"event{suffix}")
    if len(events) != len(times):
        raise ValueError(
            f"y{suffix} has {len(times)} rows, but event{suffix} has {len(events)}; they must agree"
        )
    return _records(events, times.reshape(-1))


def _records(events: Array, times: Array) -> Array:
    records = np.empty(len(times), [("event", events.dtype), ("time", times.dtype)])
    records["event"], records["time"] = events, times
    return records


def as_records(outcomes: Floats) -> Array:
    """In scikit-survival's form."""
    return _records(~np.signbit(outcomes), np.abs(outcomes))


def read(y: Array, name: str) -> Floats:
    events, times = _events_and_times(y, name)
    if times.dtype.kind in "mM":
        raise ValueError(
            f"the times in {name} have dtype {times.dtype}, but must be numbers in the unit that "
            "you will predict in, such as (end - start) / numpy.timedelta64(1, 'D') for days"
        )
    times = vectors.as_numbers(times, f"the time in {name}")
    if times.min(initial=0) < 0:
        raise ValueError(
            f"{name} has a negative time, {times.min():g}, at {row_label(times.argmin())}; times "
            "must be 0 or more, and a censored row is marked by event=0, not by a minus sign"
        )
    event_name = "event" + name.removeprefix("y")
    events = vectors.as_numbers(events, event_name)
    if not (is_flag := _are_flags(events)).all():
        raise ValueError(
            f"{event_name} has {events[is_flag.argmin()]:g} at {row_label(is_flag.argmin())}; "
            "it must be 1 or True where the event happened, and 0 or False where it is censored"
        )
    if not events.any():
        raise ValueError(
            f"{event_name} is 0 in every row, so all are censored; at least one event is needed"
        )
    return np.copysign(times, events - 0.5)


def _events_and_times(y: Array, name: str) -> tuple[Array, Array]:
    if set(y.dtype.names or ()) == {"event", "time"}:
        return y["event"].reshape(-1), y["time"].reshape(-1)
    columns = [y[field].reshape(-1) for field in y.dtype.names or ()] or [*vectors.as_columns(y).T]
    if len(columns) > 2:
        raise ValueError(
            f"{name} has {len(columns)} columns, but needs only the time and the event; "
            f"{ONLY_RIGHT}"
        )
    if len(columns) == 2 and any(it.dtype.kind == "f" and np.isinf(it).any() for it in columns):
        raise ValueError(f"{name} has an infinite time, as a pair of bounds would; {ONLY_RIGHT}")
    if len(columns) != 2:
        event_name = "event" + name.removeprefix("y")
        raise ValueError(
            f"{name} does not say which rows are censored. Pass {event_name}= beside the times, "
            f"with 1 where the event happened and 0 where it had not, or give {name} two columns, "
            "the time and the event, as scikit-learn's searches and scorers need"
        )
    are_events = [column.dtype == bool for column in columns]
    if not any(are_events):
        are_events = [bool(_are_flags(vectors.as_numbers(each, name)).all()) for each in columns]
    if are_events[0] == are_events[1]:
        raise ValueError(
            f"one column of {name} must be the event, with only 0 and 1, and the other the time, "
            f"but {'both' if are_events[0] else 'neither'} of them could be the event; pass the "
            "times alone, with event= beside them"
            + f". Note that {ONLY_RIGHT}"
            * (not are_events[0])
        )
    return columns[are_events[1]], columns[are_events[0]]


def _are_flags(values: Floats) -> Array:
    return np.asarray((values == 0) | (values == 1))
