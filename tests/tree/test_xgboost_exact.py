"""Training predictions equal those of XGBoost's exact method, to its single precision."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from oracle import Rules
from problems import make_problem, raw_scores

RULES = Rules(
    n_estimators=10, learning_rate=0.3, max_depth=4, min_hessian_leaf=3.0, l2_regularization=1.0
)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize(("missing", "l1"), [(0.0, 0.0), (0.2, 0.0), (0.0, 2.0)])
def test_training_predictions(n_classes, missing, l1):
    # Random weights remove tied gains, which the two libraries break differently.
    columns = ["smooth", "tied", "few", "smooth"]
    problem = make_problem(
        2000, columns, weights="fractional", missing=missing, n_classes=n_classes
    )
    problem = problem._replace(X=problem.X.astype(np.float32))
    model = problem.fit(RULES._replace(l1_regularization=l1))
    peer = xgboost.train(
        {
            "tree_method": "exact",
            "objective": "binary:logistic" if n_classes else "reg:squarederror",
            "base_score": np.average(problem.y, weights=problem.weights),
            "eta": RULES.learning_rate,
            "max_depth": RULES.max_depth,
            "min_child_weight": RULES.min_hessian_leaf,
            "lambda": RULES.l2_regularization,
            "alpha": l1,
            "nthread": 1,
        },
        table := xgboost.DMatrix(problem.X, problem.y, weight=problem.weights, nthread=1),
        RULES.n_estimators,
    )
    expected = peer.predict(table, output_margin=True)
    assert_allclose(raw_scores(model, problem.X), expected, rtol=0, atol=2e-6)
