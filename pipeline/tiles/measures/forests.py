"""Union-find over all edges at once."""

from __future__ import annotations

import numpy as np

from pipeline.support.dtypes import Array


def least_connected(count: int, first: Array, second: Array) -> Array:
    """For each of so many nodes, the least that it is connected to. The edges go from `first` to `second`.

    In each round, every root hooks onto its least neighbour. A tree is merged in one of any two rounds.
    """
    parents = np.arange(count)
    while len(first):
        higher = np.maximum(first, second)
        np.minimum.at(parents, higher, np.minimum(first, second))
        _flatten(parents, higher)
        first, second = parents[first], parents[second]
        apart = first != second
        first, second = first[apart], second[apart]
    _flatten(parents, np.arange(count))
    return parents


def _flatten(parents: Array, nodes: Array) -> None:
    """Point the nodes at their roots. Their ancestors are among them, so each pass halves the way."""
    while len(nodes):
        old = parents[nodes]
        parents[nodes] = new = parents[old]
        nodes = nodes[new != old]
