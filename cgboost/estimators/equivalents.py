"""Other libraries' names for our parameters and losses. They are advice, never aliases."""

from __future__ import annotations

from typing import NamedTuple

LIBRARIES = ("scikit-learn", "XGBoost", "LightGBM", "CatBoost")


class Equivalent(NamedTuple):
    """Each library's names are parted by spaces. With nothing in `ours`, the note says why."""

    ours: str
    sklearn: str = ""
    xgboost: str = ""
    lightgbm: str = ""
    catboost: str = ""
    note: str = ""

    @property
    def theirs(self) -> dict[str, list[str]]:
        names = self.sklearn, self.xgboost, self.lightgbm, self.catboost
        return dict(zip(LIBRARIES, map(str.split, names), strict=True))

    def libraries_with(self, name: str) -> list[str]:
        return [library for library, names in self.theirs.items() if name in names]

    def advice(self, name: str, place: str = "") -> str:
        origin = f"for {name} as in {' and '.join(self.libraries_with(name))}"
        if not self.ours:
            return f"{origin}, leave it out: {self.note}"
        return f"{origin}, use {self.ours}{place}" + (f" ({self.note})" if self.note else "")


# fmt: off
PARAMETERS = [
    Equivalent("n_estimators", "max_iter", "num_boost_round num_round",
               "num_iterations num_boost_round num_trees num_rounds", "iterations"),
    Equivalent("learning_rate", "", "eta", "shrinkage_rate"),
    Equivalent("loss", "", "objective obj", "objective application", "loss_function"),
    Equivalent("quantile", "alpha", "quantile_alpha", "alpha", note="the quantile loss's level"),
    Equivalent("huber_quantile", "alpha", "huber_slope", "alpha",
               note="the share of residuals that count as small"),
    Equivalent("tweedie_power", "", "tweedie_variance_power", "tweedie_variance_power"),
    Equivalent("aft_scale", "", "aft_loss_distribution_scale", note="by default it is learned"),
    Equivalent("ndcg_at", "", "lambdarank_num_pair_per_sample",
               "lambdarank_truncation_level eval_at"),
    Equivalent("method", "criterion", "", "", "leaf_estimation_method"),
    Equivalent("init", "", "base_score", "boost_from_average", "boost_from_average",
               note="for a start of your own, pass offset to fit"),
    Equivalent("base_learner", "estimator base_estimator"),
    Equivalent("max_depth", catboost="depth"),
    Equivalent("max_leaf_nodes", "", "max_leaves grow_policy", "num_leaves",
               "max_leaves grow_policy", note="setting it grows the best leaf first"),
    Equivalent("min_samples_leaf", "min_samples_split", "", "min_child_samples min_data_in_leaf",
               "min_data_in_leaf", note="the fewest rows in each child"),
    Equivalent("min_hessian_leaf", "min_weight_fraction_leaf", "min_child_weight",
               "min_child_weight min_sum_hessian_in_leaf", note="a sum of hessians"),
    Equivalent("min_gain", "min_impurity_decrease ccp_alpha", "gamma min_split_loss",
               "min_split_gain min_gain_to_split", note="a gain summed over the node's rows"),
    Equivalent("l2_regularization", "", "reg_lambda lambda", "reg_lambda lambda_l2", "l2_leaf_reg"),
    Equivalent("l1_regularization", "", "reg_alpha alpha", "reg_alpha lambda_l1"),
    Equivalent("subsample", "", "sampling_method", "bagging_fraction bagging_freq subsample_freq",
               "bootstrap_type bagging_temperature", note="a share of rows, drawn in every round"),
    Equivalent("max_features", "", "colsample_bynode colsample_bylevel colsample_bytree",
               "feature_fraction_bynode feature_fraction colsample_bytree", "rsm colsample_bylevel",
               note="a share of columns, drawn at every node"),
    Equivalent("monotonic_cst", "", *["monotone_constraints"] * 3),
    Equivalent("interaction_cst", "", "interaction_constraints", "interaction_constraints"),
    Equivalent("categorical_features", "", "enable_categorical feature_types",
               "categorical_feature", "cat_features",
               note="string and categorical columns need no setting"),
    Equivalent("class_weight", "", "scale_pos_weight", "scale_pos_weight is_unbalance",
               "class_weights auto_class_weights", note="a dict of factors, or 'balanced'"),
    Equivalent("validation", "validation_fraction early_stopping", "nfold folds", "nfold folds",
               "eval_fraction", note="n_estimators='auto' stops early by it"),
    Equivalent("n_iter_no_change", "tol", "early_stopping_rounds",
               "early_stopping_rounds early_stopping_round",
               "early_stopping_rounds od_wait od_type use_best_model",
               note="the rounds to wait for any improvement; the best round is kept"),
    Equivalent("scoring", "", "eval_metric custom_metric", "eval_metric metric feval",
               "eval_metric"),
    Equivalent("warm_start", "", "xgb_model", "init_model", "init_model",
               note="raise n_estimators and fit the same estimator again"),
    Equivalent("callbacks", "monitor"),
    Equivalent("n_jobs", "", "nthread", "num_threads", "thread_count"),
    Equivalent("random_state", "", "seed", "seed bagging_seed feature_fraction_seed",
               "random_seed"),
    Equivalent("verbose", "", "verbosity verbose_eval", "verbosity", "silent logging_level"),
    Equivalent("sample_weight", "", "weight", "weight"),
    Equivalent("offset", "", "base_margin", "init_score", "baseline",
               note="pass it to predict too, or use offset_column"),
    Equivalent("qid", "", "group", "group", "group_id",
               note="each row's query id, not the queries' sizes"),
    Equivalent("X_val", "", "eval_set evals", "eval_set eval_X eval_y valid_sets", "eval_set",
               note="one table, with its target in y_val"),
    Equivalent("sample_weight_val", "", "sample_weight_eval_set", "eval_sample_weight"),
    Equivalent("offset_val", "", "base_margin_eval_set", "eval_init_score"),
    Equivalent("qid_val", "", "eval_qid eval_group", "eval_group"),
    Equivalent("", "max_bins", "max_bin tree_method", "max_bin subsample_for_bin min_data_in_bin",
               "border_count", note="splits are exact, so there are no bins"),
    Equivalent("", "", "booster", "boosting_type boosting", "boosting_type",
               note="for learners other than trees, there are the GenericBoosting estimators"),
    Equivalent("", "", "device", "device device_type", "task_type", note="fits run on the CPU"),
    Equivalent("", "", "aft_loss_distribution", note="loss='aft' is log-logistic"),
    Equivalent("", "", "num_class", "num_class", "classes_count",
               note="the classes are read from y"),
    Equivalent("", "", "missing", "use_missing zero_as_missing", "nan_mode",
               note="NaN and null are missing, and no other value is"),
    Equivalent("", "", "feature_names", "feature_name", note="names are read from a frame"),
    Equivalent("", "", "max_cat_to_onehot max_cat_threshold",
               "max_cat_to_onehot max_cat_threshold cat_smooth cat_l2", "one_hot_max_size",
               note="category splits have no settings"),
    Equivalent("", "", "", "deterministic force_row_wise force_col_wise",
               note="the model never depends on threads or layout"),
]

LOSSES = [
    Equivalent("squared_error", "ls least_squares", "reg:squarederror reg:linear",
               "regression regression_l2 l2 mse mean_squared_error rmse", "RMSE MultiRMSE"),
    Equivalent("absolute_error", "lad least_absolute_deviation", "reg:absoluteerror",
               "regression_l1 l1 mae mean_absolute_error", "MAE"),
    Equivalent("huber", "", "reg:pseudohubererror", "", "Huber"),
    Equivalent("quantile", "", "reg:quantileerror", "", "Quantile MultiQuantile"),
    Equivalent("poisson", "", "count:poisson", "", "Poisson"),
    Equivalent("gamma", "", "reg:gamma"),
    Equivalent("tweedie", "", "reg:tweedie", "", "Tweedie"),
    Equivalent("log_loss", "deviance binary_crossentropy categorical_crossentropy",
               "binary:logistic binary:logitraw reg:logistic multi:softprob multi:softmax",
               "binary multiclass softmax cross_entropy", "Logloss CrossEntropy MultiClass"),
    Equivalent("cox", "coxph", "survival:cox", "", "Cox"),
    Equivalent("aft", "", "survival:aft", "", "SurvivalAft"),
    Equivalent("lambdarank", "", "rank:ndcg rank:map", "rank_xendcg", "LambdaMart YetiRank"),
    Equivalent("pairwise", "", "rank:pairwise", "", "PairLogit"),
]

# For each parameter: what to use, in place of other libraries' values in lower case.
VALUES = {
    "max_depth": {"max_depth=None for no limit": "-1 0"},
    "max_leaf_nodes": {"max_leaf_nodes=None for no limit": "-1 0"},
    "max_features": {"max_features=1.0 for every column": "none",
                     "a share, such as n ** -0.5 for the root of n columns": "sqrt log2"},
    "min_samples_leaf": {"min_samples_leaf=1 for no floor": "0"},
    "n_iter_no_change": {"n_iter_no_change=None never to stop early": "0 -1"},
    "n_jobs": {"n_jobs=None for all the CPUs allowed": "0"},
    "verbose": {"verbose=False for silence": "-1 none silent"},
    "class_weight": {"class_weight='balanced'": "balanced true auto"},
    "categorical_features": {"categorical_features='auto'": "from_dtype none"},
    "scoring": {
        "scoring=None for the loss": "loss",
        "scoring='roc_auc'": "auc roc_auc",
        "scoring='roc_auc_ovr'": "auc_mu",
        "scoring='average_precision'": "aucpr prauc",
        "scoring='accuracy'": "error merror binary_error multi_error accuracy",
        "scoring='neg_log_loss'": "logloss log_loss mlogloss binary_logloss multi_logloss",
        "scoring='neg_root_mean_squared_error'": "rmse l2_root root_mean_squared_error",
        "scoring='neg_mean_squared_error'": "mse l2 mean_squared_error",
        "scoring='neg_mean_absolute_error'": "mae l1 mean_absolute_error",
        "scoring='neg_mean_absolute_percentage_error'": "mape",
        "scoring='neg_root_mean_squared_log_error'": "rmsle",
        "scoring='neg_mean_poisson_deviance'": "poisson poisson-nloglik",
        "scoring='neg_mean_gamma_deviance'": "gamma-deviance gamma_deviance",
        "scoring='matthews_corrcoef'": "mcc",
    },
}
# fmt: on


def our_value(name: str, value: object) -> str | None:
    """What to use in place of another library's value for one of our parameters."""
    word = str(value).lower()
    return next(
        (ours for ours, theirs in VALUES.get(name, {}).items() if word in theirs.split()), None
    )


def our_loss(name: str) -> str | None:
    """Our name for another library's loss, in any case."""
    for row in LOSSES:
        if any(name.lower() == their.lower() for names in row.theirs.values() for their in names):
            return row.ours
    return None
