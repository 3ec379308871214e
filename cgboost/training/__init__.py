"""From the user's rows to a fitted model. Nothing here knows an estimator.

plan         what an estimator asks for
host         where the fit runs: here on one machine, in `dask/shard.py` on a cluster's worker
reading      from the arguments of `fit` to numbers
folds        which rows are held out
defaults     what each "auto" comes to
learners     trees, or any other predictor
sizes        whether a count or an amount has groups of very unequal sizes
constraints  monotone directions and interaction groups
stage        one run of rounds: a trial, or the final fit
run          the whole fit, stage after stage
spread       the calibration of prediction intervals
memory       scores kept between warm starts
"""
