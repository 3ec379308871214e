"""Exact tree growth. `_tree.pyx` has the glossary and the outline."""

from typing import TYPE_CHECKING

from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.tree import _tree as kernels
else:
    kernels = load_kernels("cgboost.tree._tree")

__all__ = ["kernels"]
