"""The conversion rule: a float may be rounded to a narrower float, and no other value may change."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import zip_longest

import numpy as np

from pipeline.diagnostics import Problem, listing
from pipeline.support.dtypes import Array, DType, Shape

# Small enough that a chunk and its temporaries stay in the processor's cache.
_CHUNK_ELEMENTS = 1 << 16


def convert_into(
    data: Array, out: Array, origin: str, place: Callable[[int], str] | None = None, corner: Shape = ()
) -> None:
    """Copy `data` into `out`, or raise at the first value that would change.

    `origin` names the data in messages, and `place` puts a flat index into words.
    If `data` is a box of a larger array, `corner` is the index of its first element there.
    """
    if data.shape != out.shape and np.squeeze(data).shape != np.squeeze(out).shape:
        raise Problem(
            "input-shape",
            f"{origin} has shape {list(data.shape)}, but {list(out.shape)} is needed",
            "change the data or the buffer's shape so that they agree",
        )
    if out.dtype.names is not None:
        _convert_fields(data.reshape(out.shape), out, origin, corner)
    elif data.dtype.kind in "biufc" and _keeps_every_value(data.dtype, out.dtype):
        np.copyto(out, data.reshape(out.shape), casting="unsafe")
    elif data.dtype.kind in "iufc" and out.dtype.kind == "c":
        convert_into(data.real, out.real, origin, place, corner)
        convert_into(data.imag, out.imag, origin, place, corner)
    elif data.dtype.kind in "iuf":
        _convert_checked(data, out, origin, place or (lambda flat: index_text(flat, data.shape, corner)))
    else:
        held = f"records of {listing(data.dtype.names)}" if data.dtype.names else data.dtype
        raise Problem(
            "input-format",
            f"{origin} holds {held}, which cannot be converted to {out.dtype}",
            "give the buffer a struct dtype" if data.dtype.names else "supply real numbers, or declare a complex dtype",
        )


def index_text(flat: int, shape: Shape, corner: Shape = ()) -> str:
    within = np.unravel_index(flat, shape or (1,))
    return f"index {[int(index) + start for index, start in zip_longest(within, corner, fillvalue=0)]}"


def changed_value(origin: str, value: object, place: str, dtype: DType) -> Problem:
    if dtype.kind == "b":
        holds = "only 0 and 1"
    elif dtype.kind in "iu":
        holds = f"whole numbers from {np.iinfo(dtype).min} to {np.iinfo(dtype).max}"
    else:
        limits = np.finfo(dtype)
        holds = f"numbers up to {float(limits.max):.5g}, and every integer only up to {2 << limits.nmant}"
    return Problem(
        "input-value",
        f"{origin} has the value {value!s} at {place}, which {dtype.name} cannot hold",
        f"{dtype.name} holds {holds}; declare a dtype that fits the data, and cast it in a compute task",
    )


def _convert_fields(data: Array, out: Array, origin: str, corner: Shape) -> None:
    names = out.dtype.names or ()
    for name in names:
        if name not in (data.dtype.names or ()):
            held = f"the fields {listing(data.dtype.names)}" if data.dtype.names else f"plain {data.dtype}"
            raise Problem(
                "input-format",
                f'{origin} has no field "{name}": it holds {held}',
                f"supply a structured array with the fields {listing(names)}",
            )
        source, target = data[name], out[name]
        if target.ndim > out.ndim + 1 and (source.shape[-1:], target.shape[-1]) == ((3,), 4):
            # An array of 3-vectors inside a struct shows its padding lane, which data need not have.
            target[..., 3] = 0
            target = target[..., :3]
        convert_into(source, target, f'field "{name}" of {origin}', corner=corner)


def _keeps_every_value(source: DType, target: DType) -> bool:
    # NumPy calls int64 to float64 safe, though it rounds.
    if source.kind in "iu" and target.kind in "fc":
        return source.itemsize < np.finfo(target).dtype.itemsize
    return bool(np.can_cast(source, target, "safe"))


def _convert_checked(data: Array, out: Array, origin: str, place: Callable[[int], str]) -> None:
    done = 0
    with np.errstate(all="ignore"):
        for source, target in _chunks(np.atleast_1d(data.reshape(out.shape)), np.atleast_1d(out)):
            # The check never reads `out`, which may be device memory that is slow to read.
            converted = source.astype(out.dtype)
            changed = _changed(source, converted)
            if changed is not None and changed.any():
                first = int(changed.argmax())
                raise changed_value(origin, source.flat[first], place(done + first), out.dtype)
            target[...] = converted
            done += source.size


def _chunks(data: Array, out: Array) -> Iterator[tuple[Array, Array]]:
    """Matching pieces of two arrays of one shape, in C order, whatever their strides."""
    row_size = math.prod(data.shape[1:])
    if row_size > _CHUNK_ELEMENTS:
        for data_row, out_row in zip(data, out, strict=True):
            yield from _chunks(data_row, out_row)
    elif row_size:
        step = _CHUNK_ELEMENTS // row_size
        for start in range(0, len(data), step):
            yield data[start : start + step], out[start : start + step]


def _changed(source: Array, converted: Array) -> Array | None:
    """Where the conversion broke the rule, or None if a quick look shows that it did not."""
    changed: Array
    if converted.dtype.kind == "b":
        changed = source != converted
    elif converted.dtype.kind in "iu":
        changed = _outside(source, converted.dtype) | (source != converted)
    elif source.dtype.kind == "f":
        overflowed = np.isinf(converted)
        if not overflowed.any():
            return None
        changed = overflowed & np.isfinite(source)
    else:
        exact_up_to = 2 << np.finfo(converted.dtype).nmant
        if -exact_up_to <= int(source.min()) and int(source.max()) <= exact_up_to:
            return None
        changed = _outside(converted, source.dtype) | (converted.astype(source.dtype) != source)
    return changed


def _outside(values: Array, integer: DType) -> Array:
    """Where values lie outside an integer type. Its two bounds are exact in float32 and wider."""
    limits = np.iinfo(integer)
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        return (values < float(limits.min)) | (values >= float(limits.max + 1))
    return (values < limits.min) | (values > limits.max)
