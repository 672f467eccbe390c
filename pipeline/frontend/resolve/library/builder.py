"""What the function of a library step reads its arguments from, and adds its tasks to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

from pipeline.expr.values import UNKNOWN, Late, Value, fold, is_list, items_of
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.spec_files import STANDARD_LIBRARY
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.frontend.resolve.values.evaluation import evaluate, known_now
from pipeline.ir.operations import Neighbourhood
from pipeline.ir.target import Target
from pipeline.support.dtypes import Shape
from pipeline.support.limits import STEP_ELEMENTS

_HEADERS = STANDARD_LIBRARY / "headers"


class StepBuilder:
    """Tables are given as a spec writes them, so a string is an expression. Any host value may stand for a number.

    A method that needs something `UNKNOWN`, or finds a mistake, ends the function by raising.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.place = scope.place / "tasks"
        self.tables: dict[str, Any] = {
            "params": {"_requires": [], "_ensures": []},
            "kernels": {},
            "buffers": {},
            "tasks": [],
        }
        self.late_values: dict[str, Value] = {}  # by the private params that stand for them in the tables
        self.is_refused = False
        self.tiling: tuple[Neighbourhood | None, ...] | str | None = None

    # Reading

    @property
    def target(self) -> Target:
        """The device that the step runs on. A check with no device gets a nominal one."""
        return self._scope.resolution.devices.target(self._scope.caller.device) or Target()

    def value(self, expression: str, **names: Value) -> Value:
        """An expression over the step's params and buffers, and `names`. It may be late, or `UNKNOWN`."""
        bound = {name: fold("list", *one) if isinstance(one, list | tuple) else one for name, one in names.items()}
        return evaluate(self._scope, expression, self.place, bound)

    def constant(self, expression: str) -> Any:
        """An expression as plain Python. It is a mistake if it depends on the run."""
        return known_now(self.value(expression), expression)

    def shape(self, buffer: str) -> Shape:
        shape: Shape = known(self.value(f"{buffer}.shape"))
        return shape

    def is_given(self, name: str) -> bool:
        """Whether there is data for an input that the spec lists in `_optional`. If not, the buffer does not exist."""
        scope = self._scope
        return name in (scope.resolution.request.inputs if scope.is_root else scope.caller.inputs or {})

    def may_be_cut(self, buffer: str, parts: int = 1) -> bool:
        """Whether the run is a tiled one, and the buffer, or each of so many parts, is too large to be sure to fit."""
        size, target = prod(self.shape(buffer)) // parts, self.target
        nbytes = size * view_of(self._scope, buffer).element.itemsize
        is_large = nbytes > min(target.global_mem_size // 16, target.max_allocation)
        return size > STEP_ELEMENTS or (is_large and self._scope.resolution.request.keeps_steps)

    def length(self, value: Value) -> Value:
        """How many items a value has. A number has none."""
        return len(items_of(value)) if is_list(value) else fold("length", fold("per_axis", value, 0))

    def per_axis(self, param: str) -> tuple[Value, ...]:
        """A param that is one number or a list, as a number for each axis of src. Any of them may be late."""
        value, ndim = self.value(param), self.value("src.ndim")
        given = items_of(value) if is_list(value) else (value,)
        if not all(isinstance(item, int | float | Late) for item in given):
            self.require(False, f"{param} must be a number, or a list of numbers")
        listed = value if is_list(value) else fold("per_axis", value, ndim)
        self.require(fold("==", fold("length", listed), ndim), f"{param} must be one number, or {{src.ndim}} of them")
        if ndim is UNKNOWN:
            return given if is_list(value) else (UNKNOWN,)
        if is_list(listed):
            return (*items_of(listed), *[1] * ndim)[:ndim]  # a late list that is too short fails only later
        return tuple(fold("item", listed, axis) for axis in range(ndim))

    # Building

    def require(self, holds: Value, message: str) -> None:
        """As an entry of `_requires`: a late condition is tested during the run. The message may have holes."""
        self.tables["params"]["_requires"].append([self.written(holds), {"text": message}])
        if not isinstance(holds, Late) and not holds:
            self.is_refused = True
            raise Undetermined

    def ensure(self, condition: str, message: str) -> None:
        """As an entry of `_ensures`: the device tests it after the last task."""
        self.tables["params"]["_ensures"].append([condition, {"text": message}])

    def is_local(self, axes: Iterable[Neighbourhood | None]) -> None:
        """Say that dst can be made tile by tile: for each axis, what it needs of src, or None for all."""
        self.tiling = tuple(axes)

    def is_joined_by(self, joiner: str) -> None:
        """Say that the step can work on tiles, whose results this entry of `tiles.measures.JOINERS` joins."""
        self.tiling = joiner

    def keep_apart(self) -> None:
        """As `_apart = true` in the step's spec."""
        self.tables["params"]["_apart"] = True

    def program(self, name: str, files: Sequence[str], options: str = "", **defines: str | int) -> None:
        """Each file lies beside the step's spec, or else in `std/headers/`."""
        paths = [
            re.sub("[{}]", r"\g<0>\g<0>", str(_HEADERS / file))  # a doubled brace is no hole
            if (_HEADERS / file).is_file() and not (self._scope.folder / file).is_file()
            else file
            for file in files
        ]
        self.tables["kernels"][name] = {"file": paths, "defines": defines, "options": [options] if options else []}

    def buffer(self, name: str, **keys: Value) -> None:
        """Declare a buffer, or add keys to one that the step's spec declares."""
        self.tables["buffers"][name] = self.written(keys)

    def task(self, **keys: Value) -> None:
        self.tables["tasks"].append(self.written(keys))

    def written(self, value: Value) -> Any:
        """A value as it would stand in a spec."""
        if isinstance(value, dict):
            return {key: self.written(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.written(item) for item in value]
        if not isinstance(value, Late):
            return value
        name = f"_late{len(self.late_values)}"
        self.late_values[name] = value
        self.tables["params"][name] = 0
        return name
