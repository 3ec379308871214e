"""Matches levels and column names that differ only in Unicode form, outer spaces or capitals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from unicodedata import normalize

from cgboost.data.messages import listed, warn

INVISIBLE = "\ufeff\u200b"  # a byte order mark and a space of no width, which `strip` leaves


def tidy(text: str) -> str:
    """Texts that are equal in this form look the same to a reader."""
    if text.isascii():
        return text.strip()
    return normalize("NFC", text.strip().strip(INVISIBLE).strip())


def folded(text: str) -> str:
    if text.isascii():
        return text.strip().lower()
    return normalize("NFKC", normalize("NFKC", tidy(text)).casefold())


class Spellings:
    """Finds the one known text that another stands for."""

    def __init__(self, known: Collection[str]) -> None:
        self._by_tidy, self._by_folded = _index(known, tidy), _index(known, folded)

    def find(self, text: str) -> str | None:
        found = self._by_folded.get(folded(text), ())
        if len(found) > 1:
            found = self._by_tidy.get(tidy(text), ())
        return found[0] if len(found) == 1 else None


def _index(texts: Iterable[str], form: Callable[[str], str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for text in texts:
        index[form(text)].append(text)
    return index


def warn_of_twins(texts: Collection[str], what: str, remedy: str) -> None:
    if len(set(map(folded, texts))) < len(texts):
        twins = [tuple(group) for group in _index(texts, folded).values() if len(group) > 1]
        warn(
            f"{what} that differ only in capitals or in how they are written, and they are kept "
            f"apart: {listed(twins)}. {remedy}"
        )
