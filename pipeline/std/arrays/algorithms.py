"""The steps of the standard library that lean on pyopencl's own scan and sort."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from pyopencl.algorithm import RadixSort
from pyopencl.scan import GenericScanKernel
from pyopencl.tools import ImmediateAllocator, MemoryPool, dtype_to_ctype

# Where element i lies, when the elements are counted line by line along an axis.
_PLACE = "#define PLACE(i) ((i) / length / stride * length * stride + (i) % length * stride + (i) / length % stride)\n"
_KEPT_KERNELS = 32


@contextmanager
def _quiet_builds() -> Iterator[None]:
    """NVIDIA's and Intel's compilers always write a log, and pyopencl warns of any."""
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        yield


def cumsum(src: Any, dst: Any, axis: int | list[int]) -> None:
    length, stride = (src.size, 1) if isinstance(axis, list) else _lines(src.shape, axis)
    scan = _scan(dst.context, _stored(src.dtype), dst.dtype, length < src.size)
    scan(src, dst, length, stride, size=src.size, queue=dst.queue)


def sort_lines(keys: Any, length: int) -> None:
    """Sort each stretch of `length` unsigned keys in place."""
    queue, lines = keys.queue, keys.size // length
    options = {"queue": queue, "allocator": MemoryPool(ImmediateAllocator(queue))}
    key_bits = 8 * keys.dtype.itemsize
    if lines == 1:
        (ordered,), done = _radix_sort(keys.context, keys.dtype, "keys[i]", False)(keys, key_bits=key_bits, **options)
    else:
        # The sort is stable, so sorting all the keys and then their lines leaves each line in order.
        with _quiet_builds():
            places = cl_array.arange(queue, keys.size, dtype=np.uint32)
        by_key = _radix_sort(keys.context, keys.dtype, "keys[i]", True)
        by_line = _radix_sort(keys.context, keys.dtype, "places[i] / length", True)
        arrays, done = by_key(keys, places, length, key_bits=key_bits, wait_for=places.events, **options)
        (ordered, _), done = by_line(*arrays, length, key_bits=(lines - 1).bit_length(), wait_for=[done], **options)
    cl.enqueue_copy(queue, keys.data, ordered.data, byte_count=keys.nbytes, wait_for=[done]).wait()


def _lines(shape: tuple[int, ...], axis: int) -> tuple[int, int]:
    """The length of the lines along an axis, and the distance between their elements."""
    return shape[axis], prod(shape[axis % len(shape) + 1 :])


def _stored(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype == np.bool_ else dtype


@lru_cache(_KEPT_KERNELS)
@_quiet_builds()
def _scan(context: Any, source: np.dtype[Any], target: np.dtype[Any], segmented: bool) -> Any:
    place = "PLACE(i)" if segmented else "i"
    stored = dtype_to_ctype(_stored(target))
    cast = "0 != " if target == np.bool_ else f"({stored})"
    return GenericScanKernel(
        context,
        # pyopencl scans nothing narrower than 4 bytes, and a sum's low bits are the same in any width.
        target if target.itemsize >= 4 else np.dtype(np.uint32),
        arguments=f"__global const {dtype_to_ctype(source)} *src, __global {stored} *dst, int length, int stride",
        input_expr=f"{cast}src[{place}]",
        scan_expr="across_seg_boundary ? b : a + b" if segmented else "a + b",
        neutral="0",
        is_segment_start_expr="i % length == 0" if segmented else None,
        output_statement=f"dst[{place}] = {cast}item;",
        preamble=_PLACE,
    )


@lru_cache(_KEPT_KERNELS)
@_quiet_builds()
def _radix_sort(context: Any, dtype: np.dtype[Any], key: str, with_places: bool) -> Any:
    arguments = f"{dtype_to_ctype(dtype)} *keys" + (
        ", unsigned int *places, unsigned int length" if with_places else ""
    )
    moved = ["keys", "places"] if with_places else ["keys"]
    return RadixSort(context, arguments, key, moved, key_dtype=np.promote_types(dtype, np.uint32))
