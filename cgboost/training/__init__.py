"""From the user's rows to a fitted model. Nothing here knows an estimator.

The first six import only those below them.

run          the whole fit, step by step
finishing/   shifts the model, measures it, and calibrates its intervals or curves
search/      what "auto" tries, and what it chooses
fitting/     fits given members on given folds
families/    chooses and learns derived features
problem      the rows of a fit, with all that is needed to learn from them
validation/  which rows a fit holds out
reading      from the arguments of `fit` to numbers
budget       every limit on work and time, which `haste` changes for a quick search
host         where the fit runs: here on one machine, in `dask/shard.py` on a cluster's worker
progress     a run of rounds as the user follows it
tasks        what differs between tasks, such as their `metrics`
constraints  monotone directions and interaction groups
plan         what an estimator asks for
"""
