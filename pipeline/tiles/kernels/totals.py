"""Small results that all of a launch's work-items share: a histogram, a flag, a number for each group.

Each tile runs the work-items that it owns on a copy, and the host joins the copies.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pipeline.expr.values import Value, fold
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.support.cache import key_of
from pipeline.support.dtypes import Array
from pipeline.tiles.cuttable import Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.kernels.sharing import Total

_IDEMPOTENT: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum, "and": np.bitwise_and, "or": np.bitwise_or}


def start_total(draft: TileDraft, name: str, is_first: Value) -> View:
    """The tile's copy. `is_first` holds in just one of the tiles."""
    buffer = draft.buffer(name)

    def copy(key: str, rows: Value | None = None) -> View:
        view = draft.temporary(buffer.element, buffer.shape, zeroed=False)
        draft.add(op.Copy(replace(draft.origin, when=True), buffer.view, view))
        draft.give_part(_key(key, name), view, rows)
        return view

    copy("before", fold("if", is_first, buffer.shape[0], 0))
    return copy("after")


def joined_total(visit: Visit, name: str, total: Total, skipped: int) -> Array:
    """`skipped` are the indices along the first axis before the one from which `total` counts."""

    def rows_of(array: Array) -> Array:
        return np.roll(array, -skipped, 0).reshape(-1).view("uint8").reshape(-1, total.row)

    like = np.asarray(visit.parts(visit.tiles[0])[_key("before", name)])
    before, joined = rows_of(like), rows_of(like)
    for tile in visit.tiles:
        after = rows_of(np.asarray(visit.parts(tile)[_key("after", name)]))
        for start, stop, operation, unit in total.columns:
            _include(operation, *(each[:, start:stop].view(unit) for each in (joined, before, after)))
    return np.roll(joined.reshape(-1).view(like.dtype).reshape(like.shape), skipped, 0)


def _include(operation: str, joined: Array, before: Array, after: Array) -> None:
    if operation == "store":
        np.copyto(joined, after, where=after != before)
    elif operation == "add":
        joined += after - before
    elif operation == "xor":
        joined ^= after ^ before
    else:
        _IDEMPOTENT[operation](joined, after, out=joined)


def _key(moment: str, name: str) -> str:
    """Parts are files, and a buffer's name may hold a slash."""
    return f"{moment}-{key_of(name)[:16]}"
