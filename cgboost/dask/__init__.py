"""Training on a Dask cluster, with the same model as one machine gives.

estimators  what users call, and what they are refused
partitions  Dask collections in, one worker's rows out
predictions lazy results, a task for each partition
cluster     the client starts a fit on each worker, watches them, and restarts after a loss
worker      the task that a worker runs
exchange    how the workers add up and gather their figures
shard       the ordinary fit, run on one worker's rows
journal     the finished rounds, sent to the client and replayed after a restart
"""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError("cgboost.dask needs Dask; install cgboost's dask extra")

from cgboost.dask.estimators import DaskCGBoostClassifier, DaskCGBoostRegressor

__all__ = ["DaskCGBoostClassifier", "DaskCGBoostRegressor"]
