from cgboost.model.tree import Tree

class Trees:
    n_trees: int
    n_nodes: int
    depth: int
    depths: list[int]
    def __init__(self, trees: list[Tree]) -> None: ...
