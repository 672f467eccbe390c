"""Puts the kernels' tasks, params and buffers together under names that a spec can hold."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.ir.kernels import Kernel, Parameter, Source
from pipeline.scaffold.habits import Habits
from pipeline.scaffold.sizing import LEAST_SIDE, SizeFormula, Sizing, sizing_of
from pipeline.scaffold.toml_text import comment, entry
from pipeline.support.dtypes import ElementType, Numeric, Struct

_RESERVED = ("global_size", "local_size", "device")
_SAMPLER = {"sampler": {"address": "clamp_to_edge", "filter": "nearest"}}


@dataclass
class _Buffer:
    dtype: str
    shape: list[int | str]
    image: bool
    contents: dict[str, Any]
    holds_integers: bool
    output: str | bool = False
    guessed: bool = False


class SpecDraft:
    def __init__(self, types: Mapping[str, ElementType]) -> None:
        self._types = types
        self._params: dict[str, Any] = {}
        self._buffers: dict[str, _Buffer] = {}
        self._tasks: list[list[str]] = []

    @property
    def has_guesses(self) -> bool:
        return any(buffer.guessed for buffer in self._buffers.values())

    def obstacle(self, kernel: Kernel) -> str:
        """Why no task can be written for the kernel, if there is a reason."""
        for parameter in kernel.parameters:
            is_nameless = parameter.kind in ("global", "constant") and self._dtype(parameter.type) is None
            if parameter.kind == "unsupported" or is_nameless or (parameter.kind == "value" and not parameter.type):
                return f"a spec cannot supply its parameter {parameter.name} ({parameter.spelling})"
        return ""

    def add(self, kernel: Kernel, habits: Habits, source: Source) -> None:
        if obstacle := self.obstacle(kernel):
            self._tasks.append([comment(f"{kernel.name} is left out: {obstacle}.")])
            return
        sizing = sizing_of(kernel, habits)
        names = {name: self._param(kernel, name, value) for name, value in sizing.values.items()}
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
            table = {"dtype": buffer.dtype, "shape": _one_or_list(buffer.shape), "image": buffer.image}
            table |= {**buffer.contents, "output": buffer.output}
            shown = {key: value for key, value in table.items() if value is not False}
            buffers.append(entry(name, shown, "shape guessed" if buffer.guessed else ""))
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
            return _written(SizeFormula(sizing.roles.pitches[parameter.name]), names)
        if parameter.kind == "sampler":
            return _SAMPLER
        if parameter.kind == "local":
            sides = [f"local_size[{axis}]" for axis in range(len(sizing.local or ()))]
            return {"local": " * ".join([str(sizing.scratch[parameter.name]), *sides])}
        if parameter.kind == "value":
            assert parameter.type is not None
            ones = _ones(parameter.type)
            return ones if isinstance(ones, dict) else self._param(kernel, parameter.name, ones)
        shape = [_written(extent, names) for extent in sizing.shapes[parameter.name]]
        name = self._buffer(kernel, parameter, habits, shape, others)
        self._buffers[name].guessed |= parameter.name in sizing.guessed
        return name

    def _param(self, kernel: Kernel, wanted: str, value: Any) -> str:
        name = self._name(kernel, wanted, lambda name: repr(self._params.get(name)) == repr(value))
        self._params[name] = value
        return name

    def _buffer(
        self, kernel: Kernel, parameter: Parameter, habits: Habits, shape: list[int | str], others: dict[str, Any]
    ) -> str:
        image = parameter.kind == "image"
        dtype = habits.texels.get(parameter.name, "float4") if image else self._dtype(parameter.type)
        assert dtype is not None
        holds_integers = not dtype.startswith(("float", "double", "half"))
        contents: dict[str, Any] = {}
        if isinstance(parameter.type, Struct) or parameter.name in habits.counters:
            contents = {"fill": 0} if parameter.may_read else {}
        elif parameter.may_read:
            # Integers may be indices, so they are kept below every size.
            contents = {"random": {"seed": len(self._buffers) + 1} | ({"high": LEAST_SIDE} if holds_integers else {})}
        new = _Buffer(dtype, shape, image, contents, holds_integers)

        def can_share(name: str) -> bool:
            """A kernel reads what an earlier one left under the same name, unless that may be a wild index."""
            old = self._buffers.get(name)
            if old is None or not parameter.may_read or name in others.values():
                return False
            is_alike = (old.dtype, old.shape, old.image) == (dtype, shape, image)
            return is_alike and bool(old.contents or old.output) and not (old.holds_integers and old.output)

        name = self._name(kernel, parameter.name, can_share)
        buffer = self._buffers.setdefault(name, new)
        if parameter.may_write:
            buffer.output = True if isinstance(parameter.type, Struct) else f"out/{name}.npy"
        return name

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
    sizes = [_written(SizeFormula(extent, extra=-2 * sizing.margin), names) for extent in sizing.roles.extents]
    lines.append(entry("global", _one_or_list(sizes or [1]), "dimension 0 first" if len(sizes) > 1 else ""))
    if sizing.margin:
        remark = "the kernel reads its neighbours, so the edge is left out"
        lines.append(entry("offset", _one_or_list([sizing.margin] * len(sizes)), remark))
    if sizing.local and not kernel.required_local:
        lines.append(entry("local", _one_or_list(list(sizing.local)), "guessed; it must divide global"))
    return lines


def _written(extent: SizeFormula, names: dict[str, str]) -> int | str:
    if not extent.factors:
        return extent.value({})
    multiple = [str(extent.multiple)] if extent.multiple > 1 else []
    product = " * ".join([*multiple, *(names[factor] for factor in extent.factors)])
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
