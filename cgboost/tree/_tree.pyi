from cgboost.model.tree import Tree
from cgboost.runtime._matrix import Matrix
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import Peers
from cgboost.runtime.weights import Weights
from cgboost.tree.settings import TreeSettings

class SortedTable:
    @property
    def matrix(self) -> Matrix: ...
    def __init__(self, matrix: Matrix, n_levels: Array, pool: Pool, peers: Peers = ...) -> None: ...

class Grower:
    def __init__(
        self,
        table: SortedTable,
        settings: TreeSettings,
        weights: Weights,
        pool: Pool,
        independent: bool = False,
    ) -> None: ...
    def grow(
        self, gradient: Floats, hessian: Floats | None, bag: Rows | None, key: int
    ) -> Tree: ...
    def leaves(self) -> tuple[Array, Rows, Array]: ...
    def add_leaf_values(self, values: Floats, others: Rows | None, scores: Floats) -> None: ...
