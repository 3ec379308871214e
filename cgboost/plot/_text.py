"""Turns the user's names and values into short labels, and finds fonts that can show them."""

from __future__ import annotations

import datetime as dt
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.textpath import text_to_path


def shown(value: Any, width: int = 36) -> str:
    if value != value:
        return "missing"
    if isinstance(value, float):
        is_long = 1e4 <= abs(value) < 1e15  # it may be an identifier, so every digit is shown
        return f"{value:.1f}".removesuffix(".0") if is_long else f"{value:.5g}"
    if isinstance(value, dt.datetime):
        value = value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return _shortened(str(value) or '""', width)


def _shortened(text: str, width: int) -> str:
    """Fit the text on one line. The middle is cut, since long names often differ at the end."""
    text = "".join(" " if unicodedata.category(each) in ("Cc", "Cs") else each for each in text)
    room = width * len(text) // width_of(text)
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"


def width_of(text: str) -> int:
    """The width of the text in Latin characters. A wide East Asian character counts as two."""
    return len(text) + sum(unicodedata.east_asian_width(each) in ("W", "F") for each in text)


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties that draw `$` as it is, and add fonts for characters the default lacks."""
    families = list(rcParams["font.family"])
    default = font_manager.findfont(font_manager.FontProperties())
    lacking = {ord(each) for text in texts for each in text if each != "\n"} - _glyphs(default)
    for font in sorted(font_manager.fontManager.ttflist, key=_preference) if lacking else ():
        is_real = font.style == "normal" and not font.name.startswith("Last Resort")
        if lacking and is_real and (found := lacking & _glyphs(font.fname)):
            families.append(font.name)
            lacking -= found
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def inches(text: str, size: float) -> float:
    """The width of the text's longest line, in inches, at this font size."""
    font = font_manager.FontProperties(family=literal([text])["fontfamily"], size=size)
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def _preference(font: font_manager.FontEntry) -> tuple[bool, bool, str]:
    return font.weight not in (400, "normal"), "Sans" not in font.name, font.name


@cache
def _glyphs(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib may still list a font that was removed
        return frozenset()
