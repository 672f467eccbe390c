"""Puts the kernels' tasks, params and buffers together under names that a spec can hold."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from pipeline.ir.kernels import Kernel, Parameter
from pipeline.scaffold.habits import Habits
from pipeline.scaffold.reach import searches
from pipeline.scaffold.sizing import LEAST_SIDE, Shape, SizeFormula, Sizing, sizing_of
from pipeline.scaffold.toml_text import comment, entry
from pipeline.support.dtypes import ElementType, Numeric, Struct

_RESERVED = ("global_size", "local_size", "device")
_GUESSED = "shape guessed"
_CONSTANT_BYTES = 1 << 16  # what every device has
_SAMPLER = {"sampler": {"address": "clamp_to_edge", "filter": "nearest"}}


@dataclass
class _Buffer:
    dtype: str
    image: bool
    shapes: list[Shape] = field(default_factory=list)  # that its kernels need, in the spec's params
    contents: dict[str, Any] = field(default_factory=dict)
    output: str | bool = False
    is_written: bool = False  # by a task that runs
    is_constant: bool = False  # to some kernel, so it must stay small
    remark: str = ""


class SpecDraft:
    def __init__(self, types: Mapping[str, ElementType]) -> None:
        self._types = types
        self._params: dict[str, Any] = {}
        self._buffers: dict[str, _Buffer] = {}
        self._tasks: list[list[str]] = []

    @property
    def has_guesses(self) -> bool:
        return any(buffer.remark.startswith(_GUESSED) for buffer in self._buffers.values())

    def obstacle(self, kernel: Kernel) -> str:
        """Why no task can be written for the kernel, if there is a reason."""
        for parameter in kernel.parameters:
            is_nameless = parameter.kind in ("global", "constant") and self._dtype(parameter.type) is None
            if parameter.kind == "unsupported" or is_nameless or (parameter.kind == "value" and not parameter.type):
                return f"a spec cannot supply its parameter {parameter.name} ({parameter.spelling})"
        return ""

    def add(self, kernel: Kernel, habits: Habits, side: int) -> None:
        if obstacle := self.obstacle(kernel):
            self._tasks.append([comment(f"{kernel.name} is left out: {obstacle}.")])
            return
        sizing = sizing_of(kernel, habits, side)
        extents = chain(sizing.cover.extents(sizing.roles, sizing.local), *sizing.shapes.values())
        used = {*(name for extent in extents for name in extent.factors), *(each.name for each in kernel.parameters)}
        used.update(*sizing.roles.pitches.values())
        names = {name: self._param(kernel, name, value) for name, value in sizing.values.items() if name in used}
        args: dict[str, Any] = {}
        for parameter in kernel.parameters:
            if parameter.name in names:
                args[parameter.name] = names[parameter.name]
            else:
                args[parameter.name] = self._argument(kernel, parameter, habits, sizing, names, args)
        self._tasks.append(_task(kernel, sizing, names, args))

    def sections(self) -> tuple[list[str], list[str], list[list[str]]]:
        """The lines of [params], those of [buffers], and each task's."""
        buffers = []
        for name, buffer in self._buffers.items():
            table: dict[str, Any] = {"dtype": buffer.dtype, "shape": _shape_text(buffer.shapes), "image": buffer.image}
            table |= {**buffer.contents, "output": buffer.output}
            shown = {key: value for key, value in table.items() if value is not False}
            buffers.append(entry(name, shown, buffer.remark))
        return [entry(name, value) for name, value in self._params.items()], buffers, self._tasks

    def _argument(
        self,
        kernel: Kernel,
        parameter: Parameter,
        habits: Habits,
        sizing: Sizing,
        names: dict[str, str],
        others: dict[str, Any],
    ) -> Any:
        if parameter.name in sizing.roles.pitches:
            return _written(_renamed(SizeFormula(sizing.roles.pitches[parameter.name]), names))
        if parameter.kind == "sampler":
            return _SAMPLER
        if parameter.kind == "local":
            sides = [f"local_size[{axis}]" for axis in range(len(sizing.local or ()))]
            return {"local": " * ".join([str(sizing.scratch[parameter.name]), *sides])}
        if parameter.kind == "value":
            assert parameter.type is not None
            ones = _ones(parameter.type)
            return ones if isinstance(ones, dict) else self._param(kernel, parameter.name, ones)
        shape = tuple(_renamed(extent, names) for extent in sizing.shapes[parameter.name])
        return self._buffer(kernel, parameter, habits, sizing, shape, others)

    def _param(self, kernel: Kernel, wanted: str, value: Any) -> str:
        name = self._name(kernel, wanted, lambda name: repr(self._params.get(name)) == repr(value))
        self._params[name] = value
        return name

    def _buffer(
        self, kernel: Kernel, parameter: Parameter, habits: Habits, sizing: Sizing, shape: Shape, others: dict[str, Any]
    ) -> str:
        """Parameters of one name and type are one buffer, unless what an earlier kernel left may be a wild index."""
        image, is_constant = parameter.kind == "image", parameter.kind == "constant"
        dtype = habits.texels.get(parameter.name, "float4") if image else self._dtype(parameter.type)
        assert dtype is not None
        is_index = parameter.may_read and parameter.name in habits.indices and bool(sizing.guessed)
        remarks = [_GUESSED] * (parameter.name in sizing.guessed)

        def can_share(name: str) -> bool:
            old = self._buffers.get(name)
            if old is None or name in others.values() or (old.dtype, old.image) != (dtype, image):
                return False
            if is_index and old.is_written:
                remarks.append(f"stands in for {name}, whose made-up results would be wild indices")
                return False
            most = max(math.prod(extent.value(self._params) for extent in each) for each in (shape, *old.shapes))
            if (is_constant or old.is_constant) and parameter.type and most * parameter.type.itemsize > _CONSTANT_BYTES:
                return shape in old.shapes
            return not image or shape in old.shapes

        name = self._name(kernel, parameter.name, can_share)
        buffer = self._buffers.setdefault(name, _Buffer(dtype, image))
        buffer.shapes.append(shape)
        buffer.is_constant |= is_constant
        buffer.remark = buffer.remark or "; ".join(remarks)
        if is_index and searches(kernel):
            buffer.contents = {"fill": 0}  # on random data, a search may run off the end
        elif parameter.may_read and not (buffer.contents or buffer.is_written):
            buffer.contents = self._contents(parameter, habits, dtype, seed=list(self._buffers).index(name) + 1)
        if parameter.may_write:
            buffer.is_written |= not sizing.danger
            buffer.output = True if isinstance(parameter.type, Struct) else f"out/{name}.npy"
        return name

    @staticmethod
    def _contents(parameter: Parameter, habits: Habits, dtype: str, seed: int) -> dict[str, Any]:
        if isinstance(parameter.type, Struct) or parameter.name in habits.counters:
            return {"fill": 0}
        # Integers may be indices, so they are kept below every size. Indices may count from 1.
        holds_integers = not dtype.startswith(("float", "double", "half"))
        limits = ({"low": 1} if parameter.name in habits.indices else {}) | {"high": LEAST_SIDE}
        return {"random": {"seed": seed} | (limits if holds_integers else {})}

    def _name(self, kernel: Kernel, wanted: str, can_share: Callable[[str], bool]) -> str:
        name = _identifier(wanted)
        number = 1
        while (name in self._params or name in self._buffers) and not can_share(name):
            name = _identifier(f"{kernel.name}_{wanted}{number if number > 1 else ''}")
            number += 1
        return name

    def _dtype(self, element: ElementType | None) -> str | None:
        if not isinstance(element, Struct):
            return str(element or "uint8")
        names = [name for name, known in self._types.items() if known == element]
        return min(names, key=lambda name: name != element.name, default=None)


def _task(kernel: Kernel, sizing: Sizing, names: dict[str, str], args: dict[str, Any]) -> list[str]:
    declarations = [f"{each.spelling} {each.name}".replace("* ", "*") for each in kernel.parameters]
    lines = [comment(f"{kernel.name}({', '.join(declarations)})"), "[[tasks]]", entry("kernel", kernel.name)]
    if sizing.danger:
        lines.append(entry("when", False, f"switched off: {sizing.danger}"))
    if renamed := {name: value for name, value in args.items() if value != name}:
        has_local = any(parameter.kind == "local" for parameter in kernel.parameters)
        lines.append(entry("args", renamed, "local memory is in elements, and guessed" if has_local else ""))
    sizes = [_written(_renamed(extent, names)) for extent in sizing.cover.extents(sizing.roles, sizing.local)]
    lines.append(entry("global", _one_or_list(sizes), "dimension 0 first" if len(sizes) > 1 else ""))
    if sizing.cover.margin:
        remark = "the kernel reads its neighbours, so the edge is left out"
        lines.append(entry("offset", _one_or_list([sizing.cover.margin] * len(sizes)), remark))
    if sizing.local and not kernel.required_local:
        lines.append(entry("local", _one_or_list(list(sizing.local)), "guessed; it must divide global"))
    return lines


def _shape_text(shapes: list[Shape]) -> Any:
    """A shape that holds each of these, whatever the params are."""
    needed: list[Shape] = []
    for shape in shapes:
        if not any(_holds(other, shape) for other in needed):
            needed = [*(other for other in needed if not _holds(shape, other)), shape]
    if len(needed) == 1:
        return _one_or_list(list(map(_written, needed[0])))
    factors = [
        [f"({text})" if " " in text and len(shape) > 1 else text for text in map(str, map(_written, shape))]
        for shape in needed
    ]
    return f"max({', '.join(map(' * '.join, factors))})"


def _holds(large: Shape, small: Shape) -> bool:
    """Whether each extent of the one has an extent of its own in the other that is never less."""
    unused = list(large)
    for extent in small:
        fitting = (each for each in unused if each.factors == extent.factors and each.divisor <= extent.divisor)
        found = next(
            (each for each in fitting if each.multiple >= extent.multiple and each.extra >= extent.extra), None
        )
        if found is None:
            return False
        unused.remove(found)
    return True


def _renamed(extent: SizeFormula, names: dict[str, str]) -> SizeFormula:
    return replace(extent, factors=tuple(names[factor] for factor in extent.factors))


def _written(extent: SizeFormula) -> int | str:
    if not extent.factors:
        return extent.value({})
    multiple = [str(extent.multiple)] if extent.multiple > 1 else []
    product = " * ".join([*multiple, *extent.factors])
    if extent.divisor > 1:
        product += f" // {extent.divisor}"
    return f"{product} {'-' if extent.extra < 0 else '+'} {abs(extent.extra)}" if extent.extra else product


def _one_or_list(sizes: list[Any]) -> Any:
    return sizes[0] if len(sizes) == 1 else sizes


def _ones(element: ElementType, shape: tuple[int, ...] = ()) -> Any:
    """A value that can be divided by and looped to."""
    if shape:
        return [_ones(element, shape[1:])] * shape[0]
    if isinstance(element, Numeric):
        one = 1.0 if element.scalar.startswith("float") else 1
        return [one] * element.lanes if element.lanes > 1 else one
    is_union = len({field.offset for field in element.fields}) < len(element.fields)
    return {field.name: _ones(field.type, field.shape) for field in element.fields[: 1 if is_union else None]}


def _identifier(wanted: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", wanted).lstrip("_")
    if not name[:1].isalpha():
        name = f"arg{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED else name
