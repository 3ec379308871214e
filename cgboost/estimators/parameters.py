"""The one table of parameters: what each accepts, and what it means."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cgboost.losses import BUILT_IN, Loss
from cgboost.training import families

Class = TypeVar("Class", bound=type[Any])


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

FINITE = number(lambda x: abs(x) <= 1e100, "that is finite")
FAMILY = one_of(*families.CHOICES)
ESTIMATOR = with_methods("fit", "predict")


class Parameter(NamedTuple):
    rule: Rule  # an estimator may replace it, in `_rules`
    meaning: str
    is_chosen: bool = (
        False  # a setting of one forest, whose "auto" `training/search/defaults.py` resolves
    )


PARAMETERS = {
    "n_estimators": Parameter(
        AUTO | integer(1), 'The number of rounds; "auto" finds it by validation.', is_chosen=True
    ),
    "learning_rate": Parameter(
        AUTO | number(lambda x: 0 < x < 2**127, "above 0"),
        "The factor that shrinks each round's step.",
        is_chosen=True,
    ),
    "loss": Parameter(LOSS, "What the fit minimises."),
    "quantile": Parameter(
        LEVEL | list_of(LEVEL, "a list of such numbers"),
        "The level of the quantile loss. A list gives a column of predictions for each.",
    ),
    "huber_quantile": Parameter(
        SHARE, "The share of residuals that the Huber loss treats as small, and squares."
    ),
    "tweedie_power": Parameter(
        number(lambda x: 1 < x < 2, "between 1 and 2"),
        "The Tweedie loss's variance power: near 1 is Poisson, near 2 is gamma.",
    ),
    "aft_scale": Parameter(
        AUTO | number(lambda x: 1e-100 <= x <= 1e100, "above 0"),
        "The scale of the survival curves under the aft loss. It does not change the trees.",
    ),
    "ndcg_at": Parameter(
        integer(1), "How many of each query's top places count, in lambdarank and in score."
    ),
    "method": Parameter(
        one_of("newton", "friedman", "line_search"),
        "How trees are fitted to the loss's derivatives, and how far each one moves.",
    ),
    "init": Parameter(
        one_of("constant", "zero"),
        "The start: the best constant, zero or, in generic boosting, a fitted estimator.",
    ),
    "base_learner": Parameter(
        NONE | ESTIMATOR,
        "Copied and fitted in each round. A classifier votes ±1. None: depth-3 trees.",
    ),
    "max_depth": Parameter(
        AUTO | NONE | integer(1),
        "The most splits from a tree's root to a leaf. None is no limit.",
        is_chosen=True,
    ),
    "max_leaf_nodes": Parameter(
        NONE | integer(2), "The most leaves in a tree, grown best first. None grows level by level."
    ),
    "min_samples_leaf": Parameter(AUTO | integer(1), "The fewest rows in a leaf.", is_chosen=True),
    "min_hessian_leaf": Parameter(NOT_NEGATIVE, "The least sum of weighted hessians in a leaf."),
    "min_gain": Parameter(NOT_NEGATIVE, "A split must gain more than this."),
    "l2_regularization": Parameter(
        AUTO | NOT_NEGATIVE, "The penalty on the squares of leaf values.", is_chosen=True
    ),
    "l1_regularization": Parameter(NOT_NEGATIVE, "The penalty on the sizes of leaf values."),
    "subsample": Parameter(
        AUTO | SHARE, "Each row's chance of being used in a round.", is_chosen=True
    ),
    "max_features": Parameter(
        AUTO | SHARE, "The share of columns that each node may split on.", is_chosen=True
    ),
    "monotonic_cst": Parameter(
        NONE | MAPPING | LIST,
        "By column: 1 if predictions may only rise with it, -1 only fall, else 0.",
    ),
    "interaction_cst": Parameter(
        NONE | one_of("pairwise", "no_interactions") | list_of(LIST, "lists in a list"),
        "Groups of columns. Each path from root to leaf stays within one group.",
    ),
    "categorical_features": Parameter(
        AUTO | LIST, "Columns to read as categories, besides strings and categoricals."
    ),
    "offset_column": Parameter(
        NONE | COLUMN, "A column of X that is added to the raw score, and is not a feature."
    ),
    "exposure_column": Parameter(
        NONE | COLUMN, "A column of X whose log is added to the raw score, and is not a feature."
    ),
    "normalize_weights": Parameter(
        AUTO | FLAG,
        "Whether weights are scaled to average 1, as an automatic fit does.",
    ),
    "merge_copies": Parameter(
        AUTO | FLAG, "Whether copied rows become weights, and near twins stay in one fold."
    ),
    "group_column": Parameter(
        NONE | COLUMN, "A column of X that serves as groups, and is not a feature."
    ),
    "time_column": Parameter(
        AUTO | NONE | COLUMN,
        "The column that says when a row is. None treats the rows as timeless.",
    ),
    "effort": Parameter(
        number(lambda x: 0 < x <= 1000, "above 0 and at most 1000"),
        "How much work an automatic fit may spend, as a multiple of the default's.",
    ),
    "time_limit": Parameter(
        NONE | number(lambda x: x > 0, "above 0"), "The seconds that fit may take, trials included."
    ),
    "derived_features": Parameter(
        AUTO
        | NONE
        | list_of(FAMILY | MAPPING, f"a list of {FAMILY.description} and dicts as in settings_"),
        "The families of features that the model may make from the columns.",
    ),
    "text_features": Parameter(AUTO | NONE | LIST, "Columns to read as words."),
    "blend": Parameter(
        AUTO | NONE | list_of(MAPPING, "a list of dicts as in settings_"),
        "The forests whose weighted mean is the model. None fits a single forest.",
    ),
    "shift": Parameter(
        AUTO | FINITE | list_of(FINITE, "a list of such numbers"),
        "Added to each raw score at the end, to make quantiles cover and totals add up.",
    ),
    "class_weight": Parameter(
        NONE | one_of("balanced") | MAPPING,
        'A factor on each label\'s rows; "balanced" gives the classes equal totals.',
    ),
    "validation": Parameter(
        AUTO | LEVEL | integer(2) | with_methods("split"),
        'The share held out, fold count or splitter that n_estimators="auto" uses.',
    ),
    "n_iter_no_change": Parameter(
        AUTO | NONE | integer(1),
        "The rounds to wait for a better validation result. None never stops.",
    ),
    "scoring": Parameter(
        NONE | Rule(lambda value: isinstance(value, str), "a scorer's name") | CALLABLE,
        "What picks the best round, where higher is better. None uses the loss.",
    ),
    "warm_start": Parameter(
        FLAG, "Whether another fit adds rounds to the model, up to n_estimators in all."
    ),
    "callbacks": Parameter(
        NONE | CALLABLE | list_of(CALLABLE, "a list of functions"),
        "Called with the progress after each round. Returning True stops the fit.",
    ),
    "trial_callbacks": Parameter(
        NONE | CALLABLE | list_of(CALLABLE, "a list of functions"),
        "Called with the progress after each round of each trial. Returning True ends the trials.",
    ),
    "n_jobs": Parameter(
        NONE | Rule(lambda n: integer(-math.inf).accepts(n) and n != 0, "an integer, not 0"),
        "The number of threads, which never changes the model. None uses the CPUs allowed.",
    ),
    "random_state": Parameter(
        NONE | integer(0) | with_methods("bytes"),
        "Seeds every draw: an integer, a NumPy generator, or None for a fresh seed.",
    ),
    "verbose": Parameter(
        AUTO | FLAG | integer(0),
        "Whether a fit shows a progress bar. An integer n above 1 prints every nth round.",
    ),
}
RULES = {name: parameter.rule for name, parameter in PARAMETERS.items()}


def built_in_losses(links: tuple[str, ...]) -> Rule:
    return one_of(*(name for name, loss in BUILT_IN.items() if loss.link in links)) | LOSS


def documented(estimator: Class) -> Class:
    """Adds the parameters to a public estimator's docstring. It goes above `@dataclass`."""
    default = estimator()
    values, rules = default.get_params(), default._rules()
    entries = [
        f"        {name}: {parameter.meaning}\n"
        f"            Takes {rules[name].description}. The default is {values[name]!r}.\n"
        for name, parameter in PARAMETERS.items()
        if name in values
    ]
    estimator.__doc__ = (
        f"{(estimator.__doc__ or '').rstrip()}\n\n"
        '    Parameters are given by keyword. Those left on "auto" are chosen from the table.\n\n'
        f"    Args:\n{''.join(entries)}"
    )
    return estimator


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
