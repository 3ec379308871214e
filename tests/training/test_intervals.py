import numpy as np
import pytest
from numpy.testing import assert_allclose

from cgboost import CGBoostRegressor, load, losses

QUICK = {
    "max_depth": 3,
    "min_samples_leaf": 20,
    "l2_regularization": 1.0,
    "max_features": 1.0,
    "learning_rate": 0.2,
}


def uneven(n_rows, seed):
    """Skewed noise, five times as large where the second column is positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 3 * X[:, 0] + np.where(X[:, 1] > 0, 5, 1) * rng.gamma(3, 0.5, n_rows)


def covers(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


def interval_score(ends, y, coverage):
    miss = np.maximum(ends[:, 0] - y, 0) + np.maximum(y - ends[:, 1], 0)
    return np.mean(ends[:, 1] - ends[:, 0] + 2 / (1 - coverage) * miss)


@pytest.fixture(scope="module")
def model():
    return CGBoostRegressor(**QUICK).fit(*uneven(4000, 0))


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9])
def test_intervals_cover_and_beat_a_constant_width(model, coverage):
    X, y = uneven(20_000, 1)
    ends, predicted = model.predict_interval(X, coverage), model.predict(X)
    assert ends.shape == (20_000, 2)
    assert covers(ends, y).mean() == pytest.approx(coverage, abs=0.03)
    assert covers(ends, predicted).all()
    constant = predicted[:, None] + np.quantile(np.abs(y - predicted), coverage) * np.array([-1, 1])
    assert interval_score(ends, y, coverage) < interval_score(constant, y, coverage)


def test_intervals_are_wider_where_errors_are_larger(model):
    X, y = uneven(5000, 1)
    ends, is_noisy = model.predict_interval(X), X[:, 1] > 0
    widths = np.diff(ends)[:, 0]
    assert widths[is_noisy].mean() > 3 * widths[~is_noisy].mean()
    assert covers(ends, y)[is_noisy].mean() == pytest.approx(0.9, abs=0.05)


def test_a_fit_with_no_held_out_rows_needs_calibrate():
    model = CGBoostRegressor(n_estimators=30).fit(*uneven(500, 0))
    X, y = uneven(5000, 1)
    with pytest.raises(ValueError, match=r"held out no rows.*calibrate"):
        model.predict_interval(X)
    assert model.calibrate(*uneven(2000, 2)) is model
    assert covers(model.predict_interval(X, 0.8), y).mean() == pytest.approx(0.8, abs=0.03)
    with pytest.raises(ValueError, match="calibrate"):  # a new fit outdates the calibration
        model.fit(X[:50], y[:50]).predict_interval(X)


def test_the_ends_are_the_conformal_order_statistics():
    X = np.zeros((39, 1))
    model = CGBoostRegressor(n_estimators=1).fit(X, np.zeros(39)).calibrate(X, np.arange(39) - 19.0)
    assert_allclose(model.predict_interval(X[:1], 0.9), [[-18, 18]])
    assert_allclose(model.predict_interval(X[:1], 0.95), [[-19, 19]])
    with pytest.raises(ValueError, match=r"needs at least 49 held-out rows.*39.*calibrate"):
        model.predict_interval(X, 0.96)


def test_weights_say_which_rows_count():
    X, y = np.zeros((80, 1)), np.tile([-1.0, 1.0, -9.0, 9.0], 20)
    model = CGBoostRegressor(n_estimators=1).fit(X, y)
    model.calibrate(X, y, np.tile([50, 50, 1, 1], 20))
    assert_allclose(model.predict_interval(X[:1], 0.8), [[-1, 1]])


def test_x_val_calibrates():
    (X, y), (X_val, y_val) = uneven(1000, 0), uneven(2000, 2)
    model = CGBoostRegressor(**QUICK, n_estimators=50).fit(X, y, X_val=X_val, y_val=y_val)
    X, y = uneven(5000, 1)
    assert covers(model.predict_interval(X), y).mean() == pytest.approx(0.9, abs=0.03)


def test_count_intervals_follow_the_offset_and_are_not_negative():
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(6000, 2)), rng.uniform(0, 5, 6000)
    y = rng.poisson(np.exp(offset + X[:, 0] / 2))
    model = CGBoostRegressor(**QUICK, loss="poisson").fit(X[:2000], y[:2000], offset=offset[:2000])
    ends = model.predict_interval(X[2000:], offset=offset[2000:])
    assert ends.min() >= 0
    assert covers(ends, y[2000:]).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", np.nan])
def test_coverage_must_be_a_share(model, coverage):
    with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
        model.predict_interval(np.zeros((1, 3)), coverage)


def test_many_outputs_are_refused():
    X, y = uneven(50, 0)
    model = CGBoostRegressor(n_estimators=1).fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match="one target"):
        model.predict_interval(X)


def test_a_default_fit_that_a_callback_cut_short_needs_calibrate():
    X, y = uneven(200, 0)
    model = CGBoostRegressor(**QUICK, callbacks=lambda progress: progress.round == 2).fit(X, y)
    with pytest.raises(ValueError, match=r"cut short.*calibrate"):
        model.predict_interval(X)
    model.set_params(callbacks=lambda progress: False).fit(X, y)
    assert covers(model.predict_interval(X), y).mean() > 0.85


def test_calibrate_asks_for_a_loss_that_the_file_left_out(tmp_path):
    class Mine(losses.SquaredError):
        pass

    X, y = uneven(50, 0)
    CGBoostRegressor(loss=Mine(), n_estimators=2).fit(X, y).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"loss.*Mine.*set_params"):
        load(tmp_path / "model.json").calibrate(X, y)


def test_rows_of_negligible_weight_do_not_narrow_an_interval():
    X, y = np.zeros((99, 1)), np.r_[np.arange(19) - 9.0, np.zeros(80)]
    model = CGBoostRegressor(n_estimators=1).fit(X, np.zeros(99))
    alone = model.calibrate(X[:19], y[:19]).predict_interval(X[:1], 0.75)
    model.calibrate(X, y, np.where(np.arange(99) < 19, 1.0, 1e-9))
    assert_allclose(model.predict_interval(X[:1], 0.75), alone)


@pytest.mark.parametrize("n_estimators", ["auto", 20])
def test_a_few_positive_rows_do_not_cut_off_a_target_that_can_be_negative(n_estimators):
    X = np.random.default_rng(0).normal(size=(300, 2))
    model, y = CGBoostRegressor(n_estimators=n_estimators).fit(X, X[:, 0]), X[:, 0]
    model.calibrate(X[y > 0][:20], y[y > 0][:20])
    assert (model.predict_interval(X[y < -1], 0.5)[:, 1] < 0).all()
