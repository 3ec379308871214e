"""Each loss as a plain formula, with data to fit it on."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import cgboost

METHODS = ["newton", "friedman", "line_search"]
RESIDUAL = ["squared_error", "absolute_error", "huber", "quantile"]
LOG_LINK = ["poisson", "gamma", "tweedie"]
CLASSES = ["log_loss", "exponential", "softmax"]
LOSSES = RESIDUAL + LOG_LINK + CLASSES
LEVEL, POWER = 0.8, 1.3


def formula(name, y, raw, delta=None):
    if name == "softmax":
        return logsumexp(raw, axis=1) - raw[np.arange(len(y)), y.astype(int)]
    r = y - raw
    return {
        "squared_error": lambda: r**2 / 2,
        "absolute_error": lambda: abs(r),
        "huber": lambda: np.where(abs(r) <= delta, r**2 / 2, delta * (abs(r) - delta / 2)),
        "quantile": lambda: np.maximum(LEVEL * r, (LEVEL - 1) * r),
        "poisson": lambda: np.exp(raw) - y * raw,
        "gamma": lambda: y * np.exp(-raw) + raw,
        "tweedie": lambda: (
            np.exp((2 - POWER) * raw) / (2 - POWER) - y * np.exp((1 - POWER) * raw) / (1 - POWER)
        ),
        "log_loss": lambda: np.logaddexp(0, raw) - y * raw,
        "exponential": lambda: np.exp((1 - 2 * y) * raw),
    }[name]()


def weighted_quantile(values, level, weights=None):
    """The least value that has this share of the weight at or below it."""
    order = np.argsort(values)
    totals = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    return values[order][np.searchsorted(totals / totals[-1], level)]


def huber_delta(residuals, weights=None):
    """The 0.9 quantile of the sizes, for data where no row ends exactly on it."""
    return weighted_quantile(abs(residuals), 0.9, weights)


def sample(name, n=203, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 1] / 2
    noisy = signal + rng.normal(size=n) / 2
    if name in CLASSES:
        return X, np.digitize(noisy, [-0.5, 0.5] if name == "softmax" else [0.2]).astype(float)
    if name in LOG_LINK:
        mean = np.exp(signal / 2)
        counts = 1 if name == "gamma" else rng.poisson(mean)
        return X, counts * (1.0 if name == "poisson" else rng.gamma(4, mean / 4))
    return X, noisy


def random_weights(n=203):
    return np.random.default_rng(1).uniform(0.6, 2.0, n)


def estimator(name, generic=False, **parameters):
    settings = {"n_estimators": 5, "learning_rate": 0.5, "subsample": 1.0, "n_jobs": 1}
    if not generic:
        settings |= {"max_depth": 3, "min_samples_leaf": 10, "max_features": 1.0}
    if name in CLASSES:
        kind = cgboost.GenericBoostingClassifier if generic else cgboost.CGBoostClassifier
        settings["loss"] = "log_loss" if name == "softmax" else name
    else:
        kind = cgboost.GenericBoostingRegressor if generic else cgboost.CGBoostRegressor
        settings |= {"loss": name}
        options = {"quantile": {"quantile": LEVEL}, "tweedie": {"tweedie_power": POWER}}
        settings |= options.get(parameters.get("loss", name), {})
    return kind(**settings | parameters)


def staged_raw(model, X, offset=0):
    keywords = {"offset": offset}
    if hasattr(model, "classes_"):
        return list(model.staged_decision_function(X, **keywords))
    logs = model.loss in LOG_LINK
    return [np.log(stage) if logs else stage for stage in model.staged_predict(X, **keywords)]


def raw_scores(model, X, **keywords):
    return staged_raw(model, X, **keywords)[-1]


def best_move(name, y, raw, direction, weights, delta=None):
    """SciPy's minimiser along a direction."""

    def total(step):
        return weights @ formula(name, y, raw + step * direction, delta)

    return minimize_scalar(total, bracket=(0, 0.1), tol=1e-12).x
