"""The ranker and its losses, against all-pairs NumPy versions and scikit-learn's NDCG."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import ndcg_score

from cgboost import CGBoostRanker, CGBoostRegressor
from cgboost.losses import Loss
from cgboost.losses.objective import Targets
from cgboost.losses.ranking import LambdaRank, Pairwise
from cgboost.runtime._pool import Pool
from cgboost.runtime.weights import Weights

each_loss = pytest.mark.parametrize("loss", ["lambdarank", "pairwise"])
each_method = pytest.mark.parametrize("method", ["newton", "friedman", "line_search"])


def searches(n_queries=60, size=12, seed=0):
    """Shuffled queries, each with a level of its own (column 2) that says nothing about order."""
    rng = np.random.default_rng(seed)
    qid = rng.permutation(np.arange(n_queries).repeat(size))
    X = rng.normal(size=(len(qid), 4))
    X[:, 2] = rng.normal(size=n_queries)[qid]
    merit = X[:, 0] - X[:, 1] ** 2 / 2 + X[:, 2] / 2 + 0.3 * rng.normal(size=len(qid))
    return X, np.clip(np.round(merit + 2), 0, 4), qid


def ranker(**parameters):
    defaults = {"n_estimators": 15, "learning_rate": 0.2, "max_depth": 3, "n_jobs": 1}
    return CGBoostRanker(**defaults | parameters)


def bind(loss, y, qid, weights=None, pool=None):
    weights = Weights.unit(len(y)) if weights is None else Weights.of(weights)
    return loss._bind(Targets(y, weights, 1, qid), pool or Pool(1))


def all_pairs(y, raw, share, stake):
    """Each row's gradient and hessian, and the total pull; `stake[i, j]` counts if i is better."""
    stake = stake * (y[:, None] > y)
    wrong = expit(raw - raw[:, None])
    pull, curvature = stake * wrong, stake * wrong * wrong.T
    return (pull.T - pull) @ share, (curvature + curvature.T) @ share, share @ pull @ share


def plain_lambdas(y, raw, share):
    rank = np.argsort(np.lexsort((-share, y, -raw)))
    gain, discount = 2**y - 1, 1 / np.log2(rank + 2)
    ideal = np.sort(gain)[::-1][:10] @ np.sort(discount)[::-1][:10]
    swap = np.abs((gain[:, None] - gain) * (discount[:, None] - discount)) / (ideal or 1)
    stake = swap / (0.01 + np.abs(raw[:, None] - raw)) * (np.minimum(rank[:, None], rank) < 32)
    gradient, hessian, pull = all_pairs(y, raw, share, stake)
    alike = (y[:, None] == y) & (raw[:, None] == raw) & (share[:, None] == share)
    factor = np.log1p(2 * pull) / np.log(2) / (2 * pull) if pull else 1
    return [factor * alike @ values / alike.sum(axis=1) for values in (gradient, hessian)]


def plain_pairwise(y, raw, share):
    return all_pairs(y, raw, share, 1 / len(y))[:2]


@pytest.mark.parametrize(
    ("loss", "plain"), [(LambdaRank(), plain_lambdas), (Pairwise(), plain_pairwise)]
)
@pytest.mark.parametrize("spread", [0, 1, 400])
@pytest.mark.parametrize("weighted", [False, True])
def test_derivatives_equal_the_all_pairs_version(loss, plain, spread, weighted):
    rng = np.random.default_rng(0)
    qid = rng.permutation(np.arange(7).repeat([1, 2, 5, 17, 33, 70, 129]))
    y = rng.integers(0, 9, len(qid)) / 2
    raw = np.round(rng.normal(size=len(y)) * spread, 1)
    weights = rng.choice([0, 0.5, 1, 3], len(y)) if weighted else np.ones(len(y))
    objective = bind(loss, y, qid, weights)
    objective.evaluate(raw[None])
    expected = np.zeros((2, len(y)))
    for query in np.unique(qid[weights > 0]):
        rows = (qid == query) & (weights > 0)
        expected[:, rows] = plain(y[rows], raw[rows], weights[rows] / weights[rows].mean())
    assert_allclose([objective.gradient[0], objective.hessian[0]], expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("size", [20, 300])
def test_pairwise_derivatives_equal_numerical_ones(size):
    _, y, qid = searches(2, size)
    rng = np.random.default_rng(1)
    raw, weights = rng.normal(size=(1, len(y))), rng.uniform(0.5, 2, len(y))
    objective = bind(Pairwise(), y, qid, weights)
    objective.evaluate(raw)
    for row, nudge in enumerate(np.eye(len(y))[:20] * 1e-6):
        up, down = (objective.value_at(raw + d, objective.weights) for d in (nudge, -nudge))
        slope = (up - down) / 2e-6 * weights.sum() / weights[row]
        bend = (objective.gradient_at(raw + nudge) - objective.gradient_at(raw - nudge)) / 2e-6
        assert slope == pytest.approx(objective.gradient[0, row], abs=1e-6)
        assert bend[0, row] == pytest.approx(objective.hessian[0, row], abs=1e-6)


@pytest.mark.parametrize(("size", "tolerance"), [(129, 1e-12), (1000, 0.01)])
def test_pairwise_loss_is_that_of_all_pairs_or_close_to_it(size, tolerance):
    X, y, _ = searches(1, size)
    raw = X[:, 0].copy()
    expected = (np.logaddexp(0, raw - raw[:, None]) * (y[:, None] > y)).mean()
    assert Pairwise().value(y, raw).mean() == pytest.approx(expected, rel=tolerance)
    exact = plain_pairwise(y, raw, np.ones(size))[0]
    assert np.corrcoef(Pairwise().gradient(y, raw), exact)[0, 1] > 1 - tolerance


def test_pairwise_weights_are_repeated_rows():
    X, y, qid = searches(10)
    counts = np.random.default_rng(0).integers(1, 4, len(y))
    weighted = bind(Pairwise(), y, qid, counts.astype(float))
    repeated = bind(Pairwise(), y.repeat(counts), qid.repeat(counts))
    raw = X[:, :1].T
    assert weighted.evaluate(raw) == pytest.approx(repeated.evaluate(raw.repeat(counts, 1)))
    assert_allclose(weighted.gradient.repeat(counts, 1), repeated.gradient, atol=1e-14)


@each_loss
def test_a_weight_on_a_whole_query_repeats_or_drops_it(loss):
    X, y, qid = searches()
    counts = qid % 3
    rows = np.concatenate([np.flatnonzero(counts > copy) for copy in (0, 1)])
    copies = qid[rows] + 1000 * (np.arange(len(rows)) >= np.count_nonzero(counts))
    weighted = ranker(loss=loss, min_samples_leaf=1).fit(X, y, counts, qid=qid)
    repeated = ranker(loss=loss, min_samples_leaf=1).fit(X[rows], y[rows], qid=copies)
    assert_array_equal(weighted.predict(X), repeated.predict(X))


@pytest.mark.parametrize("loss", [LambdaRank(), Pairwise()])
def test_queries_of_weight_zero_add_nothing_to_the_loss(loss):
    X, y, qid = searches()
    raw, kept = X[:, :1].T, qid % 2 == 0
    expected = bind(loss, y[kept], qid[kept]).evaluate(raw[:, kept])
    assert bind(loss, y, qid, kept * 1.0).evaluate(raw) == expected
    assert bind(loss, y, qid).value_at(raw, Weights.of(kept * 1.0)) == expected


@pytest.mark.parametrize("cut", [1, 3, 10, 10**30])
@pytest.mark.parametrize("scale", [1e-20, 0.3, 1, 12.25, 200])
def test_score_equals_scikit_learns_ndcg(cut, scale):
    X, y, qid = searches()
    y = y * scale * (qid > 0)  # one query has nothing relevant
    model = ranker(n_estimators=2, ndcg_at=cut).fit(X, y, qid=qid)  # few scores, so many ties
    table, weights = np.argsort(qid).reshape(60, 12), np.linspace(0.1, 2, 60)
    gains = np.expm1(y * np.log(2))
    gains /= gains.max()  # scikit-learn warns of values beyond int64
    expected = ndcg_score(
        gains[table], model.predict(X)[table], k=min(cut, 12), sample_weight=weights
    )
    assert model.score(X, y, weights[qid], qid=qid) == pytest.approx(expected, rel=1e-11)


@each_loss
@each_method
@pytest.mark.parametrize("share", [1.0, 0.5])
def test_every_method_learns_to_rank_unseen_queries(loss, method, share):
    X, y, qid = searches(150)
    model = ranker(loss=loss, method=method, n_estimators=40, subsample=share, max_features=share)
    model.fit(X, y, qid=qid)
    X, y, qid = searches(seed=1)
    assert model.score(X, y, qid=qid) > 0.95
    assert model.step_sizes_[0] > 0
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@each_loss
@each_method
def test_separable_queries_end_with_finite_scores(loss, method):
    _, y, qid = searches(10)
    model = ranker(loss=loss, method=method, learning_rate=1.0, n_estimators=60, max_depth=4)
    model.set_params(min_samples_leaf=1, l2_regularization=0.0).fit(y[:, None], y, qid=qid)
    assert np.isfinite(model.step_sizes_).all()
    assert np.isfinite(model.predict(y[:, None])).all()
    assert model.score(y[:, None], y, qid=qid) == pytest.approx(1)


def test_pairwise_line_search_finds_the_minimum():
    X, y, qid = searches()
    model = ranker(loss="pairwise", method="line_search", learning_rate=1.0, n_estimators=1)
    raw, objective = model.fit(X, y, qid=qid).predict(X)[None], bind(Pairwise(), y, qid)
    short, found, long = (objective.evaluate(raw * factor) for factor in (0.999, 1, 1.001))
    assert found < min(short, long)


@each_loss
@each_method
@pytest.mark.parametrize("shape", [(100, 12), (3, 400)])
def test_row_order_and_query_labels_change_no_bit(loss, method, shape):
    X, y, qid = searches(*shape)
    rng = np.random.default_rng(2)
    weights, order = rng.choice([0.3, 1.1, 2.7], len(y)), rng.permutation(len(y))
    labels = np.array([f"query {99 - query}" for query in qid], object)
    first = ranker(loss=loss, method=method, n_estimators=5).fit(X, y, weights, qid=qid)
    second = clone(first).fit(X[order], y[order], weights[order], qid=labels[order])
    assert_array_equal(first.predict(X), second.predict(X))
    assert_array_equal(first.history_["train_loss"], second.history_["train_loss"])


@pytest.mark.parametrize("loss", [LambdaRank(), Pairwise()])
def test_threads_change_no_bit(loss):
    X, y, qid = searches(300, 40)
    with Pool(3) as pool:
        alone, threaded = bind(loss, y, qid), bind(loss, y, qid, pool=pool)
        assert alone.evaluate(X[:, :1].T) == threaded.evaluate(X[:, :1].T)
    assert_array_equal([alone.gradient, alone.hessian], [threaded.gradient, threaded.hessian])


@each_loss
def test_one_query_of_100_000_rows(loss):
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    y, qid = np.digitize(X[:, 0], [0, 1, 3.5]), np.zeros(len(X))  # a few dozen rows are the best
    # The penalty would put off, for some rounds, a leaf as small as theirs.
    model = ranker(loss=loss, n_estimators=3, l2_regularization=0.0).fit(X, y, qid=qid)
    assert model.score(X, y, qid=qid) == pytest.approx(1)


@each_loss
def test_huge_relevance(loss):
    X, y, qid = searches()
    assert ranker(loss=loss).fit(X, y * 1e6, qid=qid).score(X, y * 1e6, qid=qid) > 0.85


@each_loss
@each_method
def test_nothing_to_order_gives_constant_scores(loss, method):
    X, y, qid = searches(5)
    for relevance, queries in [(y, np.arange(len(y))), (0 * y, qid), (qid, qid)]:
        assert not ranker(loss=loss, method=method).fit(X, relevance, qid=queries).predict(X).any()


@each_loss
@each_method
def test_monotone_constraints_hold(loss, method):
    X, y, qid = searches()
    model = ranker(loss=loss, method=method, monotonic_cst=[1, -1, 0, 0]).fit(X, y, qid=qid)
    for column, sign in [(0, 1), (1, -1)]:
        grid = X[:20].repeat(30, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 30), 20)
        rises = sign * np.diff(model.predict(grid).reshape(20, 30))
        assert rises.min() >= 0
        assert rises.max() > 0


def own_scorer(model, X, y, qid):
    return model.score(X, y, qid=qid)


@pytest.mark.parametrize(
    ("loss", "scoring"), [("lambdarank", None), ("pairwise", "ndcg"), ("pairwise", own_scorer)]
)
def test_early_stopping_keeps_the_round_with_the_best_ndcg(loss, scoring):
    X, y, qid = searches()
    X_val, y_val, qid_val = searches(seed=1)
    model = ranker(loss=loss, scoring=scoring, n_estimators=300, n_iter_no_change=5)
    model.fit(X, y, qid=qid, X_val=X_val, y_val=y_val, qid_val=qid_val)
    history = model.history_
    ndcg = history["validation_score"] if scoring else 1 - history["validation_loss"]
    assert model.n_estimators_ == ndcg.argmax() + 1 == len(ndcg) - 5
    assert model.score(X_val, y_val, qid=qid_val) == pytest.approx(ndcg.max())


@each_loss
def test_warm_start_and_offset_continue_a_fit(loss):
    X, y, qid = searches()
    whole = ranker(loss=loss, n_estimators=10).fit(X, y, qid=qid)
    half = ranker(loss=loss, n_estimators=5, warm_start=True).fit(X, y, qid=qid)
    offset = half.predict(X)
    rest = ranker(loss=loss, n_estimators=5).fit(X, y, qid=qid, offset=offset)
    assert_array_equal(rest.predict(X, offset=offset), whole.predict(X))
    assert rest.score(X, y, qid=qid, offset=offset) == whole.score(X, y, qid=qid)
    half = pickle.loads(pickle.dumps(half)).set_params(n_estimators=10)
    assert_array_equal(half.fit(X, y, qid=qid).predict(X), whole.predict(X))


class Squared(Loss):
    def value(self, y, raw):
        return (raw - y) ** 2 / 2

    def gradient(self, y, raw):
        return raw - y


def test_a_users_loss_is_boosted_as_by_the_regressor():
    X, y, qid = searches()
    model = ranker(loss=Squared()).fit(X, y, qid=qid)
    common = {name: value for name, value in model.get_params().items() if name != "ndcg_at"}
    assert_array_equal(model.predict(X), CGBoostRegressor(**common).fit(X, y).predict(X))


def test_bad_input_is_named():
    X, y, qid = searches(5)
    for arguments, message in [
        ({"qid": None}, "qid is missing"),
        ({"qid": [12] * 5}, "X and qid have inconsistent"),
        ({"qid": np.where(qid == 1, np.nan, qid)}, "qid contains NaN"),
        ({"y": y - 5}, "y holds a negative relevance"),
        ({"y": np.c_[y, y]}, "y must have one value"),
        ({"X_val": X, "y_val": y}, "qid_val is missing"),
        ({"X_val": X, "y_val": -y, "qid_val": qid}, "y_val holds a negative"),
        ({"qid_val": qid}, "X_val"),
        ({"X_val": X, "y_val": y, "qid_val": qid, "offset": y}, "offset_val"),
    ]:
        with pytest.raises(ValueError, match=message):
            ranker().fit(**{"X": X, "y": y, "qid": qid} | arguments)
    for name, value in [("ndcg_at", 0), ("loss", "squared_error")]:
        with pytest.raises(ValueError, match=name):
            ranker(**{name: value}).fit(X, y, qid=qid)
    with pytest.raises(ValueError, match="qid is missing"):
        ranker().fit(X, y, qid=qid).score(X, y)
