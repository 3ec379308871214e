"""How an estimator shows itself at a prompt."""

from __future__ import annotations

import dataclasses
import re
import reprlib
from typing import Any

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 60, 120


def as_text(estimator: Any) -> str:
    changed = [
        f"{name}={text}" for name, text, is_default in parameter_rows(estimator) if not is_default
    ]
    return f"{type(estimator).__name__}({', '.join(changed)})"


def parameter_rows(estimator: Any) -> list[tuple[str, str, bool]]:
    """Each parameter's name, its value in brief, and whether that is the default."""
    return [
        (field.name, text := brief(getattr(estimator, field.name)), text == brief(field.default))
        for field in sorted(dataclasses.fields(estimator), key=lambda field: field.name)
    ]


def brief(value: Any) -> str:
    return re.sub(r"\n\s*", " ", _BRIEF.repr(value))
