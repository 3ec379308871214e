import numpy as np
import pytest
from loss_cases import LEVEL, LOSSES, POWER, formula, huber_delta, sample
from numpy.testing import assert_allclose

from cgboost import CGBoostClassifier, CGBoostRegressor, losses
from cgboost.runtime import _elementary

BUILT_IN = {
    "squared_error": losses.SquaredError(),
    "absolute_error": losses.AbsoluteError(),
    "huber": losses.Huber(),
    "quantile": losses.Quantile(LEVEL),
    "poisson": losses.Poisson(),
    "gamma": losses.Gamma(),
    "tweedie": losses.Tweedie(POWER),
    "log_loss": losses.LogLoss(),
    "exponential": losses.Exponential(),
    "softmax": losses.LogLoss(),
}


@pytest.mark.parametrize("name", LOSSES)
def test_value_and_derivatives_match_the_formula(name):
    loss, y = BUILT_IN[name], sample(name, n=2503)[1]
    raw = np.random.default_rng(2).normal(size=(len(y), 3) if name == "softmax" else len(y))
    delta = huber_delta(y - raw) if name == "huber" else None
    assert_allclose(loss.value(y, raw), formula(name, y, raw, delta), rtol=1e-13, atol=1e-14)
    gradient, hessian = loss.gradient(y, raw), loss.hessian(y, raw)
    assert (hessian is None) == (name in ("absolute_error", "huber", "quantile"))
    for k, unit in enumerate(np.eye(3) if name == "softmax" else [1.0]):
        below, above = (formula(name, y, raw + h * unit, delta) for h in (-1e-6, 1e-6))
        assert_allclose(gradient.reshape(len(y), -1)[:, k], (above - below) / 2e-6, atol=1e-6)
        if hessian is not None:
            below, at, above = (formula(name, y, raw + h * unit) for h in (-1e-3, 0, 1e-3))
            bend = (above - 2 * at + below) / 1e-6
            assert_allclose(hessian.reshape(len(y), -1)[:, k], bend, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", LOSSES)
def test_finite_at_extreme_scores(name):
    loss, y = BUILT_IN[name], sample(name)[1]
    extremes = np.outer([-1, 1], [0, 1e-300, 40, 709, 750, 1e4, 1e100]).ravel()
    raw = np.random.default_rng(0).choice(extremes, (len(y), 3) if name == "softmax" else len(y))
    assert np.isfinite(loss.value(y, raw)).all()
    assert np.isfinite(loss.gradient(y, raw)).all()
    if (hessian := loss.hessian(y, raw)) is not None:
        assert np.all((hessian >= 0) & (hessian < np.inf))


def test_log_loss_keeps_its_precision_when_tiny():
    raw = np.array([20.0, 50.0, 500.0])
    assert_allclose(losses.LogLoss().value(np.ones(3), raw), np.log1p(np.exp(-raw)), rtol=1e-14)


def test_exp_and_log_match_numpy():
    x = np.concatenate([np.linspace(-700, 700, 100_001), np.linspace(-1, 1, 100_001)])
    assert_allclose(_elementary.exp(x), np.exp(x), rtol=1e-15)
    x = np.concatenate([np.geomspace(1e-150, 1e300, 100_001), np.linspace(0.5, 2, 100_001)])
    assert_allclose(_elementary.log(x), np.log(x), rtol=1e-15)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (CGBoostRegressor(loss="poisson"), [1, -1, 2], "negative"),
        (CGBoostRegressor(loss="tweedie"), [1, -1, 2], "negative"),
        (CGBoostRegressor(loss="gamma"), [1, 0, 2], "positive"),
        (CGBoostClassifier(loss="exponential"), [0, 1, 2], "two classes"),
        (CGBoostRegressor(loss=losses.Exponential()), [0, 1, 1], "link"),
        (CGBoostClassifier(loss=losses.Poisson()), [0, 1, 1], "link"),
        (CGBoostRegressor(loss="sqaured_error"), [0, 1, 1], "loss must be"),
        (CGBoostRegressor(loss="quantile", quantile=[]), [0, 1, 1], "at least one level"),
    ],
)
def test_a_loss_that_does_not_suit_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y)


def test_only_the_log_loss_takes_many_scores_for_a_row():
    with pytest.raises(ValueError, match="one raw score for each row"):
        losses.Poisson().gradient(np.zeros(3), np.zeros((3, 2)))
