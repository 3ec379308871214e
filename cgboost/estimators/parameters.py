"""The one table of what each parameter accepts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from cgboost.losses.base import Loss


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description} or {other.description}",
        )


def one_of(*words: str) -> Rule:
    return Rule(
        lambda value: isinstance(value, str) and value in words, ", ".join(map(repr, words))
    )


def integer(least: float) -> Rule:
    return Rule(
        lambda value: isinstance(value, Integral) and not isinstance(value, bool)
        and least <= int(value),
        f"an integer of at least {least}",
    )  # fmt: skip


def number(accepts: Callable[[Any], bool], description: str) -> Rule:
    return Rule(
        lambda value: isinstance(value, Real) and not isinstance(value, bool)
        and bool(accepts(value)),
        f"a number {description}",
    )  # fmt: skip


def list_of(rule: Rule, description: str) -> Rule:
    return Rule(lambda value: is_list(value) and all(map(rule.accepts, value)), description)


def with_methods(*names: str) -> Rule:
    return Rule(
        lambda value: not isinstance(value, str | type) and all(hasattr(value, n) for n in names),
        f"an object with {' and '.join(names)}",
    )


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | range) or (
        hasattr(value, "__array__") and np.ndim(value) > 0
    )


AUTO = one_of("auto")
NONE = Rule(lambda value: value is None, "None")
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
LIST = Rule(is_list, "a list")
MAPPING = Rule(lambda value: isinstance(value, Mapping), "a dict")
CALLABLE = Rule(callable, "a function")
LOSS = Rule(lambda value: isinstance(value, Loss), "a cgboost.losses.Loss instance")
COLUMN = Rule(
    lambda value: isinstance(value, str) or integer(0).accepts(value), "a column's name or position"
)
SHARE = number(lambda x: 0 < x <= 1, "above 0 and at most 1")
LEVEL = number(lambda x: 0 < x < 1, "between 0 and 1")
NOT_NEGATIVE = number(lambda x: 0 <= x < 2**127, "of at least 0")

RULES = {
    "n_estimators": AUTO | integer(1),
    "learning_rate": AUTO | number(lambda x: 0 < x < 2**127, "above 0"),
    "quantile": LEVEL | list_of(LEVEL, "a list of such numbers"),
    "huber_quantile": SHARE,
    "tweedie_power": number(lambda x: 1 < x < 2, "between 1 and 2"),
    "method": one_of("newton", "friedman", "line_search"),
    "init": one_of("constant", "zero"),
    "max_depth": AUTO | NONE | integer(1),
    "max_leaf_nodes": NONE | integer(2),
    "min_samples_leaf": AUTO | integer(1),
    "min_hessian_leaf": NOT_NEGATIVE,
    "min_gain": NOT_NEGATIVE,
    "l2_regularization": AUTO | NOT_NEGATIVE,
    "l1_regularization": NOT_NEGATIVE,
    "subsample": AUTO | SHARE,
    "max_features": AUTO | SHARE,
    "monotonic_cst": NONE | MAPPING | LIST,
    "interaction_cst": NONE
    | one_of("pairwise", "no_interactions")
    | list_of(LIST, "lists in a list"),
    "categorical_features": AUTO | LIST,
    "class_weight": NONE | one_of("balanced") | MAPPING,
    "validation": AUTO | LEVEL | integer(2) | with_methods("split"),
    "n_iter_no_change": AUTO | NONE | integer(1),
    "scoring": NONE | Rule(lambda value: isinstance(value, str), "a scorer's name") | CALLABLE,
    "warm_start": FLAG,
    "callbacks": NONE | CALLABLE | list_of(CALLABLE, "a list of functions"),
    "n_jobs": NONE | Rule(lambda n: integer(-math.inf).accepts(n) and n != 0, "an integer, not 0"),
    "random_state": NONE | integer(0) | with_methods("bytes"),
    "verbose": AUTO | FLAG | integer(0),
    "offset_column": NONE | COLUMN,
    "exposure_column": NONE | COLUMN,
    "normalize_weights": AUTO | FLAG,
}


def check_parameters(parameters: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, value in parameters.items():
        if name in rules and not rules[name].accepts(value):
            advice = (
                _loss_advice(value, rules[name]) if name == "loss" else _value_advice(name, value)
            )
            raise ValueError(f"{name} must be {rules[name].description}, not {value!r}{advice}")


def _loss_advice(loss: Any, rule: Rule) -> str:
    from cgboost.estimators.equivalents import our_loss

    ours = our_loss(loss) if isinstance(loss, str) else None
    if ours is None:
        return ""
    if rule.accepts(ours):
        return f"; use loss={ours!r}"
    return f"; that is {ours!r}, which is a loss of another of cgboost's estimators"


def _value_advice(name: str, value: Any) -> str:
    from cgboost.estimators.equivalents import our_value

    return f"; use {advice}" if (advice := our_value(name, value)) else ""


def check_scorer_name(name: str) -> None:
    from difflib import get_close_matches

    from sklearn.metrics import get_scorer_names

    if name not in (names := get_scorer_names()):
        nearest = "".join(f"; did you mean {it!r}?" for it in get_close_matches(name, names, n=1))
        raise ValueError(
            f"scoring must be one of sklearn.metrics.get_scorer_names(), not {name!r}"
            + (_value_advice("scoring", name) or nearest)
        )


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def random_key(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state) % 2**64
    source = np.random.default_rng() if random_state is None else random_state
    return int.from_bytes(source.bytes(8), "little")
