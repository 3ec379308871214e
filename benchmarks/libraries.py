"""The same fit in each library."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.workloads import WORKLOADS, Workload

RATE, MIN_LEAF, L2 = 0.1, 20, 1.0
QUANTILE, TWEEDIE_POWER = 0.9, 1.5
HUBER_DELTA = 2.0  # LightGBM's is fixed; the others take a quantile of the residuals

Hook = Callable[[], None]

_CGBOOST_OPTIONS = {"quantile": {"quantile": QUANTILE}, "tweedie": {"tweedie_power": TWEEDIE_POWER}}
_LIGHTGBM_LOSSES = {
    "squared_error": {"objective": "l2"},
    "absolute_error": {"objective": "l1"},
    "huber": {"objective": "huber", "alpha": HUBER_DELTA},
    "quantile": {"objective": "quantile", "alpha": QUANTILE},
    "poisson": {"objective": "poisson"},
    "gamma": {"objective": "gamma"},
    "tweedie": {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER},
    "log_loss": {},
    "shares": {"objective": "cross_entropy"},
    "lambdarank": {},
}
_XGBOOST_LOSSES = {
    "squared_error": {"objective": "reg:squarederror"},
    "absolute_error": {"objective": "reg:absoluteerror"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": TWEEDIE_POWER},
    "log_loss": {},
    "labels": {},
    "shares": {"objective": "reg:logistic"},
    "cox": {"objective": "survival:cox"},
}


class UnsupportedError(Exception):
    """The library cannot fit this workload."""


def _shared_settings(work: Workload) -> dict[str, Any]:
    return {"n_estimators": work.untimed_rounds + work.rounds, "learning_rate": RATE}


def _cgboost(work: Workload, X: np.ndarray, y: np.ndarray, threads: int, hook: Hook | None) -> Any:
    import cgboost

    kind, extras = cgboost.CGBoostClassifier if work.classifies else cgboost.CGBoostRegressor, {}
    if work.ranks:
        kind, extras = cgboost.CGBoostRanker, {"qid": tables.queries(len(y))}
    elif work.is_censored:
        kind, extras, y = cgboost.CGBoostSurvival, {"event": y > 0}, np.abs(y)
    model = kind(
        **_shared_settings(work),
        **_CGBOOST_OPTIONS.get(work.loss, {}),
        loss="log_loss" if work.loss in ("shares", "labels") else work.loss,
        max_depth=work.max_depth,
        max_leaf_nodes=work.max_leaves,
        min_samples_leaf=MIN_LEAF,
        l2_regularization=L2,
        subsample=1.0,
        max_features=1.0,
        n_jobs=threads,
        callbacks=[lambda *_: hook()] if hook else None,
    )
    return model.fit(X, y, **extras)


def _lightgbm(work: Workload, X: np.ndarray, y: np.ndarray, threads: int, hook: Hook | None) -> Any:
    import lightgbm

    if work.loss not in _LIGHTGBM_LOSSES:
        raise UnsupportedError
    others = {"log_loss": lightgbm.LGBMClassifier, "lambdarank": lightgbm.LGBMRanker}
    model = others.get(work.loss, lightgbm.LGBMRegressor)(
        **_shared_settings(work),
        **_LIGHTGBM_LOSSES[work.loss],
        max_depth=work.max_depth or -1,
        num_leaves=work.max_leaves or 2**work.max_depth,
        min_child_samples=MIN_LEAF,
        reg_lambda=L2,
        n_jobs=threads,
        verbose=-1,
    )
    queries = {"group": np.bincount(tables.queries(len(y)))} if work.ranks else {}
    return model.fit(X, y, **queries, callbacks=[lambda _: hook()] if hook else None)


def _xgboost(
    method: str, work: Workload, X: np.ndarray, y: np.ndarray, threads: int, hook: Hook | None
) -> Any:
    import xgboost

    if work.loss == "aft":
        return _xgboost_aft(method, work, X, y, threads)
    needs_hist = work.max_leaves or work.loss in ("absolute_error", "quantile")
    if work.loss not in _XGBOOST_LOSSES or (needs_hist and method == "exact"):
        raise UnsupportedError

    class EachRound(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> None:
            hook()

    model = (xgboost.XGBClassifier if work.classifies else xgboost.XGBRegressor)(
        **_shared_settings(work),
        **_XGBOOST_LOSSES[work.loss],
        tree_method=method,
        enable_categorical=method == "hist",
        **_size_as_in_xgboost(work),
        n_jobs=threads,
        callbacks=[EachRound()] if hook else None,
    )
    return model.fit(X, y)


def _xgboost_aft(method: str, work: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Any:
    """Its estimators cannot take censored times under this loss, and it learns no scale."""
    import xgboost

    ends = {"label_lower_bound": np.abs(y), "label_upper_bound": np.where(y > 0, y, np.inf)}
    settings = {"objective": "survival:aft", "aft_loss_distribution": "logistic", "eta": RATE}
    settings |= {"tree_method": method, "max_depth": work.max_depth, "nthread": threads}
    settings |= {"min_child_weight": _least_hessian(work), "lambda": L2}
    booster = xgboost.train(settings, xgboost.DMatrix(X, **ends, nthread=threads), work.rounds)
    return SimpleNamespace(
        predict=lambda X: -booster.inplace_predict(X), get_booster=lambda: booster
    )


def _least_hessian(work: Workload) -> float:
    """Some peers' floor is on hessians and not rows. A row's is about 1/5 under log loss."""
    row = 0.2 if work.classifies or work.loss == "shares" else 0.5 if work.is_censored else 1
    return MIN_LEAF * row


def _hessboost(work: Workload, X: Any, y: np.ndarray, threads: int, hook: Hook | None) -> Any:
    """It takes XGBoost's settings, and needs Python 3.12."""
    from hessboost.sklearn import HessboostClassifier, HessboostRegressor

    if work.loss not in ("squared_error", "log_loss") or hasattr(X, "columns") or hook:
        raise UnsupportedError
    return (HessboostClassifier if work.classifies else HessboostRegressor)(
        **_shared_settings(work), **_size_as_in_xgboost(work), tree_method="hist", n_jobs=threads
    ).fit(X, y)


def _size_as_in_xgboost(work: Workload) -> dict[str, Any]:
    return {
        "max_depth": work.max_depth or 0,
        "max_leaves": work.max_leaves,
        "grow_policy": "lossguide" if work.max_leaves else "depthwise",
        "min_child_weight": _least_hessian(work),
        "reg_lambda": L2,
    }


def _catboost(work: Workload, X: Any, y: np.ndarray, threads: int, hook: Hook | None) -> Any:
    """For timing prediction only. Its trees are symmetric, so they are never grown best first."""
    import catboost

    if work.loss not in ("squared_error", "log_loss") or work.max_leaves:
        raise UnsupportedError
    model = (catboost.CatBoostClassifier if work.classifies else catboost.CatBoostRegressor)(
        **_shared_settings(work),
        max_depth=work.max_depth,
        reg_lambda=L2,
        thread_count=threads,
        cat_features=list(X.select_dtypes("category")) if hasattr(X, "columns") else None,
        verbose=0,
        allow_writing_files=False,
    )
    return model.fit(X, y)


def _sklearn(work: Workload, X: np.ndarray, y: np.ndarray, threads: int, hook: Hook | None) -> Any:
    """It has one thread and no penalty."""
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    losses = "squared_error", "absolute_error", "huber", "quantile", "log_loss"
    if work.loss not in losses or np.isnan(X).any():
        raise UnsupportedError
    regressor = partial(GradientBoostingRegressor, alpha=QUANTILE)
    model = (GradientBoostingClassifier if work.classifies else regressor)(
        **_shared_settings(work),
        loss=work.loss,
        max_depth=work.max_depth,
        max_leaf_nodes=work.max_leaves,
        min_samples_leaf=MIN_LEAF,
    )
    return model.fit(X, y, monitor=(lambda *_: hook()) if hook else None)


def _ydf(work: Workload, X: np.ndarray, y: np.ndarray, threads: int, hook: Hook | None) -> Any:
    """For timing plain classification only: its models do not predict as scikit-learn's do."""
    import ydf

    learner = ydf.GradientBoostedTreesLearner(
        label="y",
        num_trees=work.rounds,
        shrinkage=RATE,
        max_depth=work.max_depth + 1,  # it counts the leaves as a level
        min_examples=MIN_LEAF,
        l2_regularization=L2,
        use_hessian_gain=True,
        early_stopping="NONE",
        validation_ratio=0.0,
        num_threads=threads,
    )
    return learner.train({"y": y} | {f"x{i}": column for i, column in enumerate(X.T)}, verbose=0)


LIBRARIES = {
    "cgboost": _cgboost,
    "hessboost": _hessboost,
    "lightgbm": _lightgbm,
    "xgboost-hist": partial(_xgboost, "hist"),
    "xgboost-exact": partial(_xgboost, "exact"),
    "sklearn-exact": _sklearn,
}


def fit(
    library: str,
    work: Workload,
    X: np.ndarray,
    y: np.ndarray,
    threads: int = 1,
    after_round: Hook | None = None,
) -> Any:
    """The library's fitted estimator."""
    others = {"ydf-exact": _ydf, "catboost": _catboost}
    return (LIBRARIES | others)[library](work, X, y, threads, after_round)


def leaves_a_tree(model: Any) -> float:
    if hasattr(model, "dump"):
        nodes = model.dump()
        return (nodes["feature"] < 0).sum() / (nodes["tree"].max() + 1)
    if hasattr(model, "booster_"):
        return model.feature_importances_.sum() / model.booster_.num_trees() + 1
    if hasattr(model, "estimators_"):
        return np.mean([tree.get_n_leaves() for tree in model.estimators_.flat])
    booster = model.get_booster()
    n_splits = sum(booster.get_score(importance_type="weight").values())
    n_trees = len(booster.get_dump()) if hasattr(booster, "get_dump") else booster.num_trees()
    return n_splits / n_trees + 1


def warm_up(library: str) -> None:
    """Keeps the library's import out of the next measurement."""
    work = WORKLOADS["200-rows"]
    fit(library, work, *work.table())
