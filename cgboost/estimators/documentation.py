"""What each parameter means, written once for every estimator's docstring."""

from __future__ import annotations

from typing import Any, TypeVar

Class = TypeVar("Class", bound=type[Any])

MEANINGS = {
    "n_estimators": 'The number of rounds; "auto" finds it by validation.',
    "learning_rate": "The factor that shrinks each round's step.",
    "loss": "What the fit minimises.",
    "quantile": "The level of the quantile loss. A list gives a column of predictions for each.",
    "huber_quantile": "The share of residuals that the Huber loss treats as small, and squares.",
    "tweedie_power": "The Tweedie loss's variance power: near 1 is Poisson, near 2 is gamma.",
    "ndcg_at": "How many of each query's top places count, in lambdarank and in score.",
    "method": "How trees are fitted to the loss's derivatives, and how far each one moves.",
    "init": "The start: the best constant, zero or, in generic boosting, a fitted estimator.",
    "base_learner": "Copied and fitted in each round. A classifier votes ±1. None: depth-3 trees.",
    "max_depth": "The most splits from a tree's root to a leaf. None is no limit.",
    "max_leaf_nodes": "The most leaves in a tree, grown best first. None grows level by level.",
    "min_samples_leaf": "The fewest rows in a leaf.",
    "min_hessian_leaf": "The least sum of weighted hessians in a leaf.",
    "min_gain": "A split must gain more than this.",
    "l2_regularization": "The penalty on the squares of leaf values.",
    "l1_regularization": "The penalty on the sizes of leaf values.",
    "subsample": "Each row's chance of being used in a round.",
    "max_features": "The share of columns that each node may split on.",
    "monotonic_cst": "By column: 1 if predictions may only rise with it, -1 only fall, else 0.",
    "interaction_cst": "Groups of columns. Each path from root to leaf stays within one group.",
    "categorical_features": "Columns to read as categories, besides strings and categoricals.",
    "offset_column": "A column of X that is added to the raw score, and is not a feature.",
    "exposure_column": "A column of X whose log is added to the raw score, and is not a feature.",
    "normalize_weights": "Whether weights are scaled to average 1, as an automatic fit does.",
    "class_weight": 'A factor on each label\'s rows; "balanced" gives the classes equal totals.',
    "validation": 'The share held out, fold count or splitter that n_estimators="auto" uses.',
    "n_iter_no_change": "The rounds to wait for a better validation result. None never stops.",
    "scoring": "What picks the best round, where higher is better. None uses the loss.",
    "warm_start": "Whether another fit adds rounds to the model, up to n_estimators in all.",
    "callbacks": "Called with the progress after each round. Returning True stops the fit.",
    "n_jobs": "The number of threads, which never changes the model. None uses the CPUs allowed.",
    "random_state": "Seeds every draw: an integer, a NumPy generator, or None for a fresh seed.",
    "verbose": "Whether a fit reports its progress.",
}


def documented(estimator: Class) -> Class:
    """Adds the parameters to a public estimator's docstring. It goes above `@dataclass`."""
    default = estimator()
    values, rules = default.get_params(), default._rules()
    entries = [
        f"        {name}: {meaning}\n"
        f"            Takes {rules[name].description}. The default is {values[name]!r}.\n"
        for name, meaning in MEANINGS.items()
        if name in values
    ]
    estimator.__doc__ = (
        f"{(estimator.__doc__ or '').rstrip()}\n\n"
        '    Parameters are given by keyword. Those left on "auto" are chosen from the table.\n\n'
        f"    Args:\n{''.join(entries)}"
    )
    return estimator
