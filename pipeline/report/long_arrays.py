"""Every element of a large array, in NumPy's layout. NumPy's own printer takes time quadratic in a row's length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pipeline.support.dtypes import Array

_LINE_WIDTH = 75


def long_array_text(array: Array, indent: int) -> str:
    """The array, which is not empty, as it looks after `indent` characters of its first line."""
    words = _words(array.reshape(-1))
    width = max(map(len, words))
    # Each axis takes a bracket at either end of a line.
    a_line = max(1, (_LINE_WIDTH - indent - 2 * array.ndim + 2) // (width + 2))
    words = [word.rjust(width) for word in words]
    wrap = ",\n" + " " * (indent + array.ndim)
    parts = [f"[{wrap.join(map(', '.join, _runs(row, a_line)))}]" for row in _runs(words, array.shape[-1])]
    for axis in reversed(range(array.ndim - 1)):
        gap = "," + "\n" * (array.ndim - 1 - axis) + " " * (indent + axis + 1)
        parts = [f"[{gap.join(run)}]" for run in _runs(parts, array.shape[axis])]
    return parts[0]


def _words(items: Array) -> list[str]:
    """The text of each item along the first axis. A float has the fewest digits that tell it from its neighbours."""
    if items.ndim > 1:
        inner = _words(items.reshape(-1, *items.shape[2:]))
        return [f"[{', '.join(run)}]" for run in _runs(inner, items.shape[1])]
    if names := items.dtype.names:
        end = ",)" if len(names) == 1 else ")"
        return ["(" + ", ".join(fields) + end for fields in zip(*(_words(items[name]) for name in names), strict=True)]
    is_narrow_float = items.dtype.kind in "fc" and items.real.itemsize < 8
    return list(map(str, items if is_narrow_float else items.tolist()))


def _runs(items: Sequence[str], length: int) -> Iterator[Sequence[str]]:
    return (items[start : start + length] for start in range(0, len(items), length))
