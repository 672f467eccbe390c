"""What `Pipeline.run` gives for a large output that it has written to its file."""

from __future__ import annotations

from contextlib import closing
from math import prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pipeline.diagnostics import Problem, RunError
from pipeline.formats import DataPath
from pipeline.formats.boxes import open_boxes
from pipeline.formats.cutting import sizes_of
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import file_version


class SavedArray(NDArrayOperatorsMixin):
    """An output that was written tile by tile. Slicing reads that part of its file.

    `numpy.asarray`, NumPy's functions, arithmetic and comparisons read all of it.
    """

    def __init__(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        self._path = path.absolute()
        self.dtype, self.shape = dtype, shape
        self.ndim, self.size = len(shape), prod(shape)
        self._version = self._current_version()

    def _current_version(self) -> object:
        """A file with members changes with any of them, so it cannot tell."""
        version = None if self._path.member else file_version(self._path.file)
        return version and version[:-1]  # a new link or mode changes the last, and no value

    def __getitem__(self, index: Any) -> Any:
        if self._current_version() != self._version:
            remedy = "give each run an output path of its own, or keep numpy.asarray of the result"
            raise RunError(f"{self._path} has changed since the run that gave this array\n  help: {remedy}")
        parts = index if isinstance(index, tuple) else (index,)
        box, within = [slice(0, size) for size in self.shape], list(parts)
        for place, axis in _plain_places(parts, self.ndim).items():
            part = parts[place]
            taken = range(self.shape[axis])[part]
            ends = (taken, taken) if isinstance(taken, int) else (taken[0], taken[-1]) if taken else None
            box[axis] = slice(min(ends), max(ends) + 1) if ends else slice(0, 0)
            within[place] = slice(None, None, part.step) if isinstance(part, slice) else 0
        array = np.zeros(sizes_of(tuple(box)), self.dtype)
        try:
            with closing(open_boxes(self._path, self.dtype, self.shape)) as reader:
                reader.read_into(tuple(box), array)
        except Problem as problem:
            raise RunError(f"{problem.message}\n  help: {problem.help}") from None
        return array[tuple(within)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        written = (*options.get("out", ()), *operands[: method == "at"])
        if any(isinstance(each, SavedArray) for each in written):
            raise TypeError(f"{self._path} cannot be changed through this array; take numpy.asarray of it first")

        def read(value: Any) -> Any:
            return value[...] if isinstance(value, SavedArray) else value

        return getattr(ufunc, method)(*map(read, operands), **{key: read(each) for key, each in options.items()})

    def __bool__(self) -> bool:
        return bool(self[...])

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype} {list(self.shape)} in {self._path}>"


def _plain_places(parts: tuple[Any, ...], ndim: int) -> dict[int, int]:
    """The axis of each number or slice at the start of an index, or at its end after `...`. NumPy does the rest."""

    def count_plain(some: tuple[Any, ...]) -> int:
        is_plain = (isinstance(part, int | np.integer | slice) and not isinstance(part, bool) for part in some)
        return [*is_plain, False].index(False)

    first = min(ndim, count_plain(parts))
    last = min(ndim - first, count_plain(parts[::-1])) if any(part is ... for part in parts) else 0
    return {n: n for n in range(first)} | {len(parts) - n: ndim - n for n in range(1, last + 1)}
