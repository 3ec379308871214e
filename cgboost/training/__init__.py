"""From the user's rows to a fitted model. Nothing here knows an estimator.

run          the whole fit, step by step
plan         what an estimator asks for
host         where the fit runs: here on one machine, in `dask/shard.py` on a cluster's worker
reading      from the arguments of `fit` to numbers
validation/  which rows a fit holds out
workspace    the rows of a fit, and the tables and boosters that are made from them
boosters     whether a stage's boosters take turns, or run at the same time
stage        one run of rounds: a trial, or the final fit
tuning/      what "auto" tries, and what it chooses
blending     writes a blend into the settings, and reads it back
clock        how a time limit is shared out
final        fits the model that the settings describe
derivation/  derived features
staircase    a first tree that follows a trend or a derived score in a straight line
learners     trees, or any other predictor
sizes        whether a count or an amount has groups of very unequal sizes
constraints  monotone directions and interaction groups
conclusion   shifts the final model, measures it and calibrates its intervals
held_out     what the errors on held-out rows teach: a shift, metrics and intervals
metrics      how the model did on held-out rows
spread       the calibration of prediction intervals
memory       scores kept between warm starts
"""
