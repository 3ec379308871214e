import numpy as np
import pytest
from loss_cases import METHODS, estimator, formula, random_weights, raw_scores, sample
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from cgboost import losses


class Squared(losses.Loss):
    def value(self, y, raw):
        return (raw - y) ** 2 / 2

    def gradient(self, y, raw):
        return raw - y


class Logistic(losses.Loss):
    def value(self, y, raw):
        return formula("log_loss" if raw.ndim == 1 else "softmax", y, raw)

    def gradient(self, y, raw):
        if raw.ndim == 1:
            return expit(raw) - y
        return softmax(raw, axis=1) - np.eye(raw.shape[1])[y.astype(int)]


class CurvedLogistic(Logistic):
    def hessian(self, y, raw):
        p = expit(raw) if raw.ndim == 1 else softmax(raw, axis=1)
        return p * (1 - p)


class Counts(losses.Loss):
    link = "log"

    def value(self, y, raw):
        return np.exp(raw) - y * raw

    def gradient(self, y, raw):
        return np.exp(raw) - y


@pytest.mark.parametrize(
    ("name", "loss", "method"),
    [("squared_error", Squared(), method) for method in METHODS]
    + [(name, CurvedLogistic(), method) for name in ("log_loss", "softmax") for method in METHODS]
    + [(name, Logistic(), "line_search") for name in ("log_loss", "softmax")]
    + [("poisson", Counts(), "line_search")],
)
def test_a_rewritten_loss_gives_the_built_in_model(name, loss, method):
    X, y = sample(name)
    own, built_in = (
        estimator(name, method=method, l2_regularization=0, **choice).fit(X, y, random_weights())
        for choice in ({"loss": loss}, {})
    )
    output = "predict_proba" if hasattr(own, "classes_") else "predict"
    assert_allclose(getattr(own, output)(X), getattr(built_in, output)(X), atol=1e-7)


@pytest.mark.parametrize("name", ["log_loss", "softmax"])
def test_value_and_gradient_are_enough_for_a_good_classifier(name):
    (X, y), (new, truth) = sample(name, n=400), sample(name, n=2000, seed=1)

    def held_out_loss(**choice):
        model = estimator(name, n_estimators=25, learning_rate=0.2, **choice).fit(X, y)
        return formula(name, truth, raw_scores(model, new)).mean()

    assert held_out_loss(loss=Logistic()) < 1.1 * held_out_loss()


def test_searched_leaves_are_minimisers_or_one_where_there_is_none():
    X, y = np.repeat([[0.0], [1.0]], 20, axis=0), np.repeat([0.0, 50.0], 20)
    model = estimator("poisson", loss=Counts(), init="zero", n_estimators=1, learning_rate=1)
    assert_allclose(model.fit(X, y).predict(X[[0, -1]]), [np.exp(-1), 50])


@pytest.mark.parametrize("scale", [1e-9, 1e20])
def test_searches_follow_the_unit_of_y(scale):
    X, y = sample("squared_error")
    model = estimator("squared_error", loss=Squared())
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y * scale).predict(X) / scale, expected, atol=1e-9)


def test_a_subclass_of_a_built_in_loss_is_obeyed():
    class Shifted(losses.SquaredError):
        def value(self, y, raw):
            return super().value(y + 10, raw)

        def gradient(self, y, raw):
            return super().gradient(y + 10, raw)

    X, y = sample("squared_error")
    expected = estimator("squared_error", l2_regularization=1).fit(X, y).predict(X) + 10
    model = estimator("squared_error", loss=Shifted(), l2_regularization=1).fit(X, y)
    assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    ("method", "broken", "message"),
    [
        ("value", lambda self, y, raw: 1.0, "value returned shape"),
        ("gradient", lambda self, y, raw: raw[:, None], "gradient returned shape"),
        ("gradient", lambda self, y, raw: raw * np.nan, "NaN"),
        ("gradient", lambda self, y, raw: np.subtract(raw, y, out=raw), "read-only"),
        ("gradient", lambda self, y, raw: np.subtract(raw, y, out=y), "read-only"),
    ],
)
def test_a_faulty_loss_is_reported(method, broken, message, generic):
    loss = type("Broken", (Squared,), {method: broken})()
    with pytest.raises(ValueError, match=message):
        estimator("squared_error", generic, loss=loss).fit(*sample("squared_error"))


@pytest.mark.parametrize("method", ["newton", "friedman"])
@pytest.mark.parametrize("curvature", [0.0, -1.0])
def test_a_hessian_that_allows_no_newton_step_is_done_without(method, curvature):
    def predictions(hessian):
        loss = type("Own", (Squared,), {"hessian": hessian})()
        X, y = sample("squared_error")
        return estimator("squared_error", loss=loss, method=method).fit(X, y).predict(X)

    assert_allclose(
        predictions(lambda self, y, raw: np.full(len(y), curvature)),
        predictions(lambda self, y, raw: None),
    )
