"""Tables with a row for each label, which are merged from those of the tiles."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pipeline.support.dtypes import Array

# What numbering a tile's labels takes on the device, in bytes for each element, at most.
RANKING_SCRATCH = 4.0


def all_labels(lists: Iterable[Array]) -> Array:
    """In order. It holds about twice as many at most, however often they are repeated."""
    known, pending, waiting = np.zeros(0, "int64"), [], 0
    for labels in lists:
        pending.append(labels.astype("int64"))
        if (waiting := waiting + len(labels)) > len(known):
            known, pending, waiting = _distinct([known, *pending]), [], 0
    return _distinct([known, *pending])


def _distinct(lists: list[Array]) -> Array:
    labels = np.sort(np.concatenate(lists))
    return np.compress(np.diff(labels, prepend=0) != 0, labels)
