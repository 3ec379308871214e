from collections.abc import Sequence
from typing import Any

from cgboost.model.tree import Tree
from cgboost.runtime._matrix import Matrix
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

def add_lines(lines: Sequence[tuple[Any, ...]], matrix: Matrix, scores: Floats) -> None: ...
def add_tree(tree: Tree, matrix: Matrix, scores: Floats, pool: Pool) -> None: ...
def find_leaves(tree: Tree, matrix: Matrix, leaves: Array, pool: Pool) -> None: ...
