from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights

def evaluate(
    name: str,
    parameter: float,
    y: Floats,
    raw: Floats,
    weights: Weights,
    gradient: Floats,
    hessian: Floats | None,
    pool: Pool,
    values: Floats | None = None,
) -> float: ...
