"""Refuses a keyword that an estimator does not have, and says which one to use."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

Fit = TypeVar("Fit", bound=Callable[..., Any])
_OTHER_CENSORING = "entry", "start", "lower_bound", "upper_bound", "label_lower_bound"


def advising(fit: Fit) -> Fit:
    """Makes `fit` answer an unknown keyword with advice, and keeps its signature."""

    @functools.wraps(fit)
    def checked_fit(self: Any, *arguments: Any, **keywords: Any) -> Any:
        check(type(self), fit, keywords)
        return fit(self, *arguments, **keywords)

    return cast(Fit, checked_fit)


def check(owner: type, method: Callable[..., Any], names: Collection[str]) -> None:
    if not names:
        return
    accepted = inspect.signature(method).parameters
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in accepted.values())
    if not takes_any and (unknown := sorted(set(names) - set(accepted))):
        raise TypeError(refusal(owner, unknown, in_fit=method.__name__ == "fit"))


def refusal(owner: Any, names: list[str], in_fit: bool) -> str:
    """A line for each unknown name, so that ported code is mended in one go."""
    parameters = [field.name for field in dataclasses.fields(owner)]
    places = dict.fromkeys(parameters, " in the constructor" if in_fit else "")
    for argument in list(inspect.signature(owner.fit).parameters)[1:]:
        places[argument] = "" if in_fit else " in fit"
    lack = ".fit has no argument" if in_fit else " has no parameter"
    return "\n".join(f"{owner.__name__}{lack} {name!r}; {_advice(name, places)}" for name in names)


def _advice(name: str, places: dict[str, str]) -> str:
    """`places` has each name that the estimator knows, and where to pass it if not here."""
    from difflib import get_close_matches

    from cgboost.estimators.equivalents import PARAMETERS

    if name in places:
        return f"pass it{places[name]}"
    if "event" in places and name.removesuffix("_col") in _OTHER_CENSORING:
        from cgboost.data.outcomes import ONLY_RIGHT

        return ONLY_RIGHT
    rows = [row for row in PARAMETERS if name == row.ours or row.libraries_with(name)]
    if usable := [row for row in rows if not row.ours or row.ours in places]:
        return "; ".join(row.advice(name, places.get(row.ours, "")) for row in usable)
    if rows:
        inner = "; a learner's own parameters go on base_learner" * ("base_learner" in places)
        return f"cgboost's {rows[0].ours} does not apply to this estimator{inner}"
    spellings = {key.lower(): key + place for key, place in places.items()}
    if nearest := get_close_matches(name.lower(), spellings, n=1):
        return f"did you mean {spellings[nearest[0]]}?"
    return "the choices are " + ", ".join(sorted(key for key in places if not places[key]))
