import pickle
import subprocess
import sys

import numpy as np
import pytest
from loss_cases import (
    LOSSES,
    best_move,
    estimator,
    huber_delta,
    random_weights,
    raw_scores,
    sample,
    staged_raw,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

X, y = sample("squared_error")
WEIGHTS = random_weights()


def generic(name="squared_error", **parameters):
    return estimator(name, generic=True, **parameters)


class Line:
    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, X, y):
        self.slopes = np.linalg.lstsq(X, y, rcond=None)[0]

    def predict(self, X):
        return np.multiply.outer(X @ self.slopes, self.factor)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_voting_stumps_under_exponential_loss_are_adaboost(weights):
    X, y = sample("exponential")
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    ours = generic("exponential", base_learner=stump, init="zero", learning_rate=1, n_estimators=25)
    ours.fit(X, y, weights)
    peer = AdaBoostClassifier(stump, n_estimators=25, random_state=0).fit(X, y, weights)
    assert_allclose(ours.step_sizes_, peer.estimator_weights_ / 2, rtol=1e-9)
    assert_array_equal(list(ours.staged_predict(X)), list(peer.staged_predict(X)))


@pytest.mark.parametrize("name", LOSSES)
def test_steps_of_a_spline_are_scipys_minimisers(name):
    X, y = sample(name)
    spline = make_pipeline(SplineTransformer(n_knots=3), Ridge())
    model = generic(name, base_learner=spline, n_estimators=2).fit(X, y, WEIGHTS)
    (before, after), step = staged_raw(model, X), model.step_sizes_[1]
    delta = huber_delta(y - before, WEIGHTS) if name == "huber" else None
    direction = (after - before) / (0.5 * step)
    assert step == pytest.approx(best_move(name, y, before, direction, WEIGHTS, delta), 1e-6)


@pytest.mark.parametrize("name", ["huber", "softmax"])
def test_the_default_learner_is_an_exact_tree(name):
    X, y = sample(name)
    trees = estimator(name, method="line_search", min_samples_leaf=1, l2_regularization=0)
    assert_array_equal(raw_scores(generic(name).fit(X, y), X), raw_scores(trees.fit(X, y), X))


def test_weights_reach_the_base_learner():
    model = generic(base_learner=LinearRegression(), n_estimators=1, learning_rate=1)
    expected = LinearRegression().fit(X, y, WEIGHTS).predict(X)
    assert_allclose(model.fit(X, y, WEIGHTS).predict(X), expected)


@pytest.mark.parametrize("factor", [1.0, -4.0])
def test_the_step_undoes_a_plain_objects_scale_and_sign(factor):
    line = Line(factor)
    model = generic(base_learner=line, n_estimators=1, init="zero").fit(X, y)
    assert_allclose(model.step_sizes_, [1 / factor])
    assert not hasattr(line, "slopes")


def test_scikit_learn_is_not_needed():
    script = """
import sys, numpy, cgboost
X = numpy.arange(40.0)[:, None]
tree = cgboost.CGBoostRegressor(n_estimators=1)
cgboost.GenericBoostingRegressor(base_learner=tree, init=tree, n_estimators=2).fit(X, X[:, 0])
print("sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("own_seed", [None, 5])
def test_only_an_unseeded_learner_is_seeded_from_ours(own_seed):
    learner = make_pipeline(ExtraTreeRegressor(max_depth=2, random_state=own_seed))
    a, b, c = (
        generic(base_learner=learner, random_state=s).fit(X, y).predict(X) for s in (1, 1, 2)
    )
    assert_array_equal(a, b)
    assert np.array_equal(a, c) == (own_seed is not None)


def test_warm_start_sampling_and_pickling_change_nothing():
    settings = {"base_learner": ExtraTreeRegressor(max_depth=2), "subsample": 0.5, "init": Ridge()}
    model = pickle.loads(pickle.dumps(generic(warm_start=True, **settings).fit(X, y)))
    model.set_params(n_estimators=10).fit(X, y)
    assert_array_equal(model.predict(X), generic(n_estimators=10, **settings).fit(X, y).predict(X))


def test_a_round_where_all_signs_agree_votes_a_constant():
    model = generic(base_learner=LogisticRegression(), init="zero", n_estimators=1, learning_rate=1)
    assert_allclose(model.fit(X, y - 100).predict(X), y.mean() - 100)
    assert_array_equal(model.fit(X, 0 * y).predict(X), 0)


@pytest.mark.parametrize("name", ["log_loss", "exponential"])
@pytest.mark.parametrize("learner", [DecisionTreeClassifier(), DecisionTreeRegressor(), None])
def test_a_perfect_learner_gets_finite_steps(name, learner):
    model = generic(name, base_learner=learner, learning_rate=1, n_estimators=30)
    assert model.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) == 1
    assert np.isfinite(model.step_sizes_).all()


def test_a_learner_cannot_edit_the_callers_table():
    table = X.copy()
    generic(base_learner=LinearRegression(copy_X=False)).fit(table, y)
    assert_array_equal(table, X)
    assert table.flags.writeable


@pytest.mark.parametrize(
    ("name", "init"),
    [("huber", Ridge()), ("poisson", PoissonRegressor())]
    + [(name, LogisticRegression()) for name in ("log_loss", "exponential", "softmax")],
)
def test_the_model_starts_from_a_fitted_init(name, init):
    X, y = sample(name)
    model = generic(name, init=init, n_estimators=1, learning_rate=1e-300).fit(X, y, WEIGHTS)
    output = "predict_proba" if hasattr(model, "classes_") else "predict"
    assert not hasattr(init, "coef_")
    assert_allclose(getattr(model, output)(X), getattr(init.fit(X, y, WEIGHTS), output)(X))


@pytest.mark.parametrize("name", ["squared_error", "poisson"])
def test_init_does_not_learn_the_offset_again(name):
    Y, offset = np.c_[np.full(len(X), 6.0), np.full(len(X), 9.0)], np.full(len(X), 2.0)
    model = generic(name, init=DummyRegressor(), n_estimators=1, learning_rate=1e-300)
    assert_allclose(model.fit(X, Y, offset=offset).predict(X, offset=offset), Y)


@pytest.mark.parametrize(
    ("name", "init"),
    [
        ("poisson", DummyRegressor(strategy="constant", constant=-1)),
        ("softmax", DummyClassifier(strategy="most_frequent")),
    ],
)
def test_an_init_outside_the_links_range_still_learns(name, init):
    curve = generic(name, init=init).fit(*sample(name)).history_["train_loss"]
    assert np.all(np.diff(curve) < 0)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (generic(base_learner=Ridge), {}, "base_learner must be"),
        (
            generic(base_learner=KNeighborsRegressor()),
            {"sample_weight": WEIGHTS},
            "must take sample_weight",
        ),
        (generic(base_learner=KNeighborsClassifier()), {}, "must take sample_weight"),
        (generic(base_learner=Line(np.nan)), {}, "Line.predict returned NaN"),
        (generic(base_learner=Line(np.ones(2))), {}, "Line.predict returned shape"),
        (generic(init=LogisticRegression()), {}, "init must be a regressor"),
        (generic("log_loss", init=Ridge()), {}, "predict_proba"),
        (generic("log_loss", init=LogisticRegression()), {"offset": y}, "offset"),
    ],
)
def test_an_unsuitable_estimator_is_named(model, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y > 0, **keywords)
