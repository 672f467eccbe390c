"""What each buffer starts with."""

from __future__ import annotations

from math import prod

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Problem, listing
from pipeline.expr.functions import whole_number
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.buffers.layouts import InputSource, has_input
from pipeline.frontend.resolve.compute import promotion
from pipeline.frontend.resolve.compute.fills import lower_fill
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.values.buffer_views import type_of, view_of
from pipeline.frontend.resolve.values.by_value import by_value
from pipeline.frontend.resolve.values.evaluation import evaluate_constant, evaluate_integer, known_now
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Data, Input, Random, Values
from pipeline.ir.packing import pack
from pipeline.support.dtypes import Array, ElementType, Numeric, Shape, Struct, host_layout, host_view, stored_layout


def initial_keys(model: models.BufferTable) -> list[str]:
    keys = [key for key in ("values", "fill", "random") if getattr(model, key) is not None]
    return ["input", *keys] if has_input(model) else keys


def initialise(scope: Scope, name: str, origin: op.Origin) -> list[op.Operation]:
    """The operations that give a buffer its first contents."""
    resolution, model = scope.resolution, scope.spec.buffers.get(name)
    view, place = view_of(scope, name), scope.place / "buffers" / name
    if model is None:
        return [op.Fill(origin, view)]
    keys = initial_keys(model)
    if len(keys) > 1:
        message = f'"{name}" has both {keys[0]} and {keys[1]}'
        raise Problem("conflicting-keys", message, "keep one of them", place=(place / keys[1]).key)
    buffer = resolution.draft.buffers.get(view.buffer)
    if buffer is not None:
        _check_image(buffer, place)
    if not keys:
        return [op.Fill(origin, view)]
    if keys == ["fill"]:
        filled = scope.findings.attempt(place / "fill", lower_fill, scope, view, model.fill, origin, place / "fill")
        return [op.Fill(origin, view), *([op.Unresolved(origin, (), (view.buffer,))] if filled is UNKNOWN else filled)]
    data = scope.findings.attempt(place / keys[0], _data, scope, name, buffer, place / keys[0])
    if data is not UNKNOWN:
        resolution.draft.data[view.buffer] = data
    return [op.Upload(origin, view, view.buffer)]


def _check_image(buffer: Buffer, place: SpecPlace) -> None:
    element = buffer.element
    if not buffer.image:
        return
    channels = element.lanes if isinstance(element, Numeric) else 0
    if channels not in (1, 2, 4) or element.itemsize > 4 * channels or str(element) == "bool":
        message = f"an image cannot hold {element}"
        remedy = "use 1, 2 or 4 channels of an integer of up to 32 bits, half or float"
        raise Problem("image-format", message, remedy, place=place / "dtype")
    if len(buffer.shape) not in (2, 3) or 0 in buffer.shape:
        message = f"an image cannot have the shape {list(buffer.shape)}"
        raise Problem("image-format", message, "give it 2 or 3 sizes, none of them 0", place=place / "shape")


def _data(scope: Scope, name: str, buffer: Buffer | None, place: SpecPlace) -> Data:
    model = scope.spec.buffers[name]
    if model.random is not None:
        return _random(scope, model.random, type_of(scope, name), place)
    found = scope.definitions[Key("source" if has_input(model) else "values", name)]
    if found is UNKNOWN or buffer is None:
        raise Undetermined
    if isinstance(found, InputSource):
        _check_source(name, found, buffer)
        return Input(found.path, found.index, found.axis, of_used_spec=not scope.is_root)
    return Values(stored_values(scope, found, buffer.element, buffer.shape, place))


def _check_source(name: str, source: InputSource, buffer: Buffer) -> None:
    dtype, shape = host_layout(buffer.element, buffer.shape)
    header = source.header
    if header is None:
        wanted = prod(shape) * dtype.itemsize
        if source.path and source.present and (found := source.path.file.stat().st_size) != wanted:
            raise Problem(
                "input-shape",
                f'"{source.path}" has {found} bytes, but {list(buffer.shape)} of {buffer.element} takes {wanted}',
                "check the dtype and shape, and that the file has no header",
            )
    elif source.path is None:
        if [size for size in header.shape if size != 1] != [size for size in shape if size != 1]:
            message = f'the array for "{name}" has shape {list(header.shape)}, but the spec declares {list(shape)}'
            raise Problem("input-shape", message, "pass an array of that shape, or leave shape out of the spec")
    else:
        formats.check_shape(source.path, header.shape, shape)


def stored_values(scope: Scope, given: Array, element: ElementType, shape: Shape, place: SpecPlace) -> Array:
    """A `values` list in the layout of a buffer."""
    dtype, stored_shape = stored_layout(element, shape)
    wanted = host_layout(element, shape)[1]
    if given.shape not in (wanted, (prod(wanted),)):
        message = f"the values have shape {list(given.shape)}, but the buffer has {list(wanted)}"
        raise Problem("values-shape", message, f"give {prod(wanted)} values, flat or nested like the buffer")
    if isinstance(element, Struct):
        structs = [
            known_now(by_value(scope, table, element, "each value", place / n, {}), "values")
            for n, table in enumerate(given.flat)
        ]
        return np.frombuffer(b"".join(pack(struct, element, "a value") for struct in structs), dtype).reshape(shape)
    stored = np.zeros(stored_shape, dtype)
    formats.convert_into(given.reshape(wanted), host_view(stored, element), "values")
    return stored


def _random(scope: Scope, model: models.RandomTable, element: ElementType, place: SpecPlace) -> Random:
    seed = evaluate_integer(scope, model.seed, place / "seed", "the seed")
    given = {
        key: evaluate_constant(scope, getattr(model, key), place / key, key)
        for key in model.model_fields_set - {"seed"}
    }
    if element is UNKNOWN or any(value is UNKNOWN for value in (seed, *given.values())):
        raise Undetermined
    if not isinstance(element, Numeric):
        raise Problem("random-values", f"there are no random values of {element}", "use values or an input")
    for key, value in given.items():
        pack(value, Numeric("float64"), key)
    is_normal, is_float = bool(given.keys() & {"mean", "std"}), promotion.is_float(element.scalar)
    if is_normal and given.keys() & {"low", "high"}:
        message = f"random mixes two distributions: {listing(sorted(given))}"
        raise Problem("conflicting-keys", message, "give low and high, or mean and std")
    if is_normal:
        if not is_float or not given.get("std", 1) >= 0:
            raise Problem(
                "random-values", "a normal distribution needs a float dtype, and std of 0 or more", "change them"
            )
        return Random(seed, "normal", (given.get("mean", 0.0), given.get("std", 1.0)))
    if not is_float and "high" not in given and element.scalar != "bool":
        raise Problem("missing-key", "random integers need an upper bound", "give high, which is excluded")
    low, high = given.get("low", 0), given.get("high", 1 if is_float else 2)
    if not (low < high and np.isfinite(float(high - low))):
        raise Problem("random-values", f"there are no random values from {low} to {high}", "make low less than high")
    if is_float:
        return Random(seed, "uniform", (low, high))
    low, high = whole_number(low, "low"), whole_number(high, "high")
    if element.scalar == "bool" and (low < 0 or high > 2):
        raise Problem("random-values", f"bool cannot hold values from {low} to {high}", "use low = 0 and high = 2")
    pack(low, Numeric(element.scalar), "the least random value")
    pack(high - 1, Numeric(element.scalar), "the greatest random value")
    return Random(seed, "integers", (low, high))
