"""From the user's rows to a fitted model. Nothing here knows an estimator.

run          the whole fit, step by step
plan         what an estimator asks for
host         where the fit runs: here on one machine, in `dask/shard.py` on a cluster's worker
reading      from the arguments of `fit` to numbers
copies       finds rows that were copied, and turns them into weights
dependence   finds rows that are in time order, or come in runs
folds        ways to hold rows out
splitting    which of those ways a fit takes
workspace    the rows of a fit, and the tables and boosters that are made from them
stage        one run of rounds: a trial, or the final fit
trials       runs a candidate on the folds
candidates   which forests are worth a trial, and in what order
search       tries as many of them as the budget and the clock allow
weighing     weighs the trials against each other
blending     writes a blend into the settings, and reads it back
clock        how a time limit is shared out
teams        the forests of the final fit, with their rates and counts
final        fits the model that the settings describe
defaults     the values that "auto" starts from
derivation/  derived features
trend        a first tree that carries a trend past the training period
learners     trees, or any other predictor
sizes        whether a count or an amount has groups of very unequal sizes
constraints  monotone directions and interaction groups
conclusion   shifts the final model, measures it and calibrates its intervals
held_out     what the errors on held-out rows teach: a shift, metrics and intervals
metrics      how the model did on held-out rows
spread       the calibration of prediction intervals
memory       scores kept between warm starts
"""
