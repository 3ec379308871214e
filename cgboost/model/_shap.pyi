from cgboost.model._trees import Trees
from cgboost.runtime._matrix import Matrix
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

def add_shap_values(
    trees: Trees, matrix: Matrix, points: Floats, rules: Array, values: Floats, pool: Pool
) -> None: ...
def add_expected_values(trees: Trees, totals: Floats) -> None: ...
