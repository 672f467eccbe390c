"""Small results that all of a launch's work-items share: a histogram, a flag, a number for each group.

Each tile runs the work-items that it owns on a copy, and the host joins the copies.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.expr.values import Value, fold
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.support.cache import key_of
from pipeline.support.dtypes import Array
from pipeline.tiles.cuttable import Visit
from pipeline.tiles.drafts import TileDraft

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COUNTED_ONCE = ("add", "xor")


def start_total(draft: TileDraft, name: str, operation: str, is_first: Value) -> View:
    """The tile's copy. `is_first` holds in just one of the tiles."""
    origin, buffer = replace(draft.origin, when=True), draft.buffer(name)

    def copy(key: str, rows: Value | None = None, when: Value = True) -> View:
        view = draft.temporary(buffer.element, buffer.shape, zeroed=when is not True)
        draft.add(op.Copy(replace(origin, when=when), buffer.view, view))
        draft.give_part(key, view, rows)
        return view

    if operation == "store":
        copy(_key("before", name), fold("if", is_first, buffer.shape[0], 0))
    return copy(_key("after", name), when=is_first if operation in _COUNTED_ONCE else True)


def joined_total(visit: Visit, name: str, operation: str, unit: str) -> Array:
    """`unit` is the type of what one access touches."""
    first = visit.parts(visit.tiles[0])
    like = first[_key("after", name)]
    parts = (_units(visit.parts(tile)[_key("after", name)], unit) for tile in visit.tiles)
    if operation == "store":
        before = _units(first[_key("before", name)], unit)
        total = before.copy()
        for part in parts:
            np.copyto(total, part, where=part != before)
    else:
        total = reduce(_UFUNCS[operation], parts)
    return total.view(like.dtype).reshape(like.shape)


def _units(array: Array, unit: str) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(unit)


def _key(moment: str, name: str) -> str:
    """Parts are files, and a buffer's name may hold a slash."""
    return f"{moment}-{key_of(name)[:16]}"
