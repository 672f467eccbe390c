"""The launch of one pass, which reads each element once and writes it once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.compute.fourier import tables
from pipeline.frontend.resolve.compute.fourier.programs import program_of
from pipeline.frontend.resolve.compute.fourier.sizing import Tiling
from pipeline.frontend.resolve.compute.fourier.templates import FINE_TURNS, PassTemplate, Reading, Writing
from pipeline.ir import operations as op
from pipeline.ir.graph import Tabulated
from pipeline.ir.kernels import Kernel, Parameter
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Numeric, Shape, complex_of, in_opencl

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_NARROW_INDEX = 1 << 30


def shape_of(view: View) -> Shape:
    return cast(Shape, view.shape)


def steps_of(view: View) -> Shape:
    """In elements."""
    return tuple(stride // view.element.itemsize for stride in cast(Shape, view.strides))


@dataclass(frozen=True)
class Loads:
    """How a pass reads its lines. Both views have one shape, and it and their strides are known before the run."""

    source: View
    reads: Reading = "complex"
    factor: View | None = None
    factor_sign: int = 1  # of its imaginary parts
    sign: int = 1  # of the product's
    mirror: int = 0  # the length of the whole spectrum, for "mirrored"
    weights: View | None = None


@dataclass(frozen=True)
class Stores:
    """How a pass writes its lines. It keeps as much of each as the target holds."""

    target: View
    writes: Writing = "complex"
    scale: float = 1.0
    sign: int = 1
    weights: View | None = None  # conjugated


class Stretch(NamedTuple):
    """The part of a transform of `whole` elements that one pass does, after earlier ones of `done` between them."""

    length: int
    done: int
    whole: int


class _LineAxis(NamedTuple):
    size: int
    steps: tuple[int, ...]  # of the source, the target and the factor
    is_split: bool = False


class PassEmitter:
    def __init__(self, binder: ArrayBinder, scalar: str) -> None:
        self._binder, self._draft, self.scalar = binder, binder.scope.resolution.draft, scalar
        self._target = binder.scope.resolution.devices.target(binder.origin.device) or Target()
        self.element = Numeric(complex_of(scalar))
        self.tiling = Tiling(self._target, self.element.itemsize)

    def temporary(self, shape: Shape, is_real: bool = False) -> View:
        return self._binder.temporary(self.scalar if is_real else self.element.scalar, shape)

    def table(self, size: int, function: Callable[..., Array], *arguments: Any) -> View:
        """All statements share a table."""
        draft, data = self._draft, Tabulated(function, arguments)
        for name in (name for name, other in draft.data.items() if isinstance(other, Tabulated) and other == data):
            if draft.buffers[name].element == self.element:
                return draft.buffers[name].view
        origin, place = self._binder.origin, self._binder.place
        view = draft.temporary("roots", self.element, (size,), place)
        draft.data[view.buffer] = data
        draft.constants.append(op.Upload(op.Origin(origin.name, place, device=origin.device), view, view.buffer))
        return view

    def emit(self, loads: Loads, stores: Stores, axis: int, stretch: Stretch) -> None:
        views = {"source": loads.source, "target": stores.target} | ({"factor": loads.factor} if loads.factor else {})
        strides = [steps_of(view)[axis] for view in views.values()]
        pieces = stretch.whole // stretch.length
        axes = _line_axes(list(views.values()), axis, pieces)
        template = self._template(loads, stores, axis, stretch, axes)
        halves = loads.reads == "tangled" or stores.writes == "untangled"
        pointers = views | {
            "twiddles": self.table(
                stretch.length + halves * (stretch.length + 1), tables.twiddles, template.radices, halves
            ),
            "weights_in": loads.weights,
            "weights_out": stores.weights,
        }
        if template.is_turned:
            order = stretch.done * stretch.length
            pointers["turns"] = self.table(FINE_TURNS + len(range(0, order, FINE_TURNS)), tables.turns, order)
        lines = prod(each.size for each in axes)
        values: dict[str, Value] = {
            "lines": lines,
            "given": loads.source.shape[axis],
            "kept": shape_of(stores.target)[axis] // (2 if stores.writes == "pairs" else 1),
            "mirror": loads.mirror,
            "pieces": pieces,
            "done": stretch.done,
            "sign": loads.sign,
            "factor_sign": loads.factor_sign,
            "real_scale": stores.scale,
            "imag_scale": stores.scale * stores.sign,
            **{f"size{number}": each.size for number, each in enumerate(axes)},
        }
        for place, (array, view) in enumerate(views.items()):
            values |= {
                f"{array}_start": fold("//", view.offset, view.element.itemsize),
                f"{array}_stride": strides[place],
            }
            values |= {f"{array}_step{number}": each.steps[place] for number, each in enumerate(axes)}
        self._launch(template, pointers, values, -(-lines // template.tile.lines))

    def _template(
        self, loads: Loads, stores: Stores, axis: int, stretch: Stretch, axes: list[_LineAxis]
    ) -> PassTemplate:
        is_split = stretch.length < stretch.whole
        loads_across = is_split or is_strided(loads.source, axis)
        stores_across = stretch.done > 1 or is_strided(stores.target, axis)
        views = [view for view in (loads.source, stores.target, loads.factor) if view]
        reach = max(view.span[1] // view.element.itemsize for view in views)
        beyond = 2 * stretch.whole * max(abs(steps_of(view)[axis]) for view in views)
        wanted = {"pairs": 2 * stretch.whole, "tangled": stretch.whole + 1, "mirrored": loads.mirror // 2 + 1}
        is_short = shape_of(loads.source)[axis] < wanted.get(loads.reads, stretch.whole)
        return PassTemplate(
            self.scalar,
            "int32" if max(reach, beyond, stretch.whole) < _NARROW_INDEX else "int64",
            self.tiling.radices(stretch.length),
            self.tiling.tile(stretch.length, loads_across, stores_across),
            len(axes),
            next((number for number, each in enumerate(axes) if each.is_split), None),
            loads.reads,
            stores.writes,
            is_padded=is_short or loads.weights is not None,
            is_turned=stretch.done > 1,
            has_factor=loads.factor is not None,
            weighs_input=loads.weights is not None,
            weighs_output=stores.weights is not None,
        )

    def _launch(self, template: PassTemplate, pointers: dict[str, Any], values: dict[str, Value], groups: int) -> None:
        binder, parameters = self._binder, []
        arguments: list[op.Argument] = []
        for name, scalar, is_pointer in template.formals():
            type, is_written = in_opencl(Numeric(scalar)), name == "target"
            if is_pointer:
                spelling = f"global {'' if is_written else 'const '}{type.c_name} *restrict"
                parameters.append(Parameter(name, "global", type, spelling, not is_written, is_written))
                arguments.append(op.Memory(pointers[name], "write" if is_written else "read", from_start=True))
            else:
                parameters.append(Parameter(name, "value", type, type.c_name))
                arguments.append(op.ByValue(values[name], type))
                binder.scope.try_out(values[name])
        program, items = f"${template.name()} on {binder.origin.device}", template.group
        if program not in self._draft.programs:
            self._draft.programs[program] = program_of(program, binder.place, template, self._target.address_bits)
        kernel = Kernel(template.name(), tuple(parameters), required_local=(items, 1, 1), oblivious=True)
        launched = op.Range((groups * items,), (items,))
        binder.operations.append(op.Launch(binder.origin, program, kernel, tuple(arguments), launched, (binder.text,)))


def is_strided(view: View, axis: int) -> bool:
    """Whether neighbouring lines lie closer together than the elements of one."""
    steps = [abs(step) for step in steps_of(view)]
    return any(size > 1 and 0 < step < steps[axis] for size, step in zip(shape_of(view), steps, strict=True))


def as_pairs(view: View, axis: int) -> View | None:
    """A view of reals as one of complex numbers, if each pair along the axis is side by side and aligned."""
    shape, steps, element = shape_of(view), steps_of(view), Numeric(complex_of(view.scalar))
    others = [step for number, step in enumerate(steps) if number != axis and shape[number] > 1]
    if not isinstance(view.offset, int) or view.offset % element.itemsize or steps[axis] != 1:
        return None
    if any(size % 2 for size in (shape[axis], *others)):
        return None
    halved = (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])
    strides = (*view.strides[:axis], element.itemsize, *view.strides[axis + 1 :])
    return replace(view, element=element, shape=halved, strides=strides)


def _line_axes(views: list[View], axis: int, pieces: int) -> list[_LineAxis]:
    """The axes that count the lines: as few as the views allow, but at least two, so that passes share kernels."""
    found: list[_LineAxis] = []
    for number, size in enumerate(shape_of(views[0])):
        steps = tuple(steps_of(view)[number] for view in views)
        if number == axis:
            found += [_LineAxis(pieces, (0,) * len(views), is_split=True)] if pieces > 1 else []
        elif size == 1:
            continue
        elif found and not found[-1].is_split and found[-1].steps == tuple(step * size for step in steps):
            found[-1] = _LineAxis(found[-1].size * size, steps)
        else:
            found.append(_LineAxis(size, steps))
    return [_LineAxis(1, (0,) * len(views))] * (2 - len(found)) + found
