from cgboost.model.tree import Tree

class Trees:
    n_trees: int
    n_nodes: int
    n_words: int
    n_features: int
    depth: int
    depths: list[int]
    def __init__(self, trees: list[Tree]) -> None: ...
