"""Chooses a range, and a shape for each buffer, with which a kernel stays in bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product, repeat

from pipeline.ir.footprints.launch import BoundLaunch, BoundMemory, KernelLaunch
from pipeline.ir.footprints.mistakes import find_mistakes
from pipeline.ir.kernels import Kernel, Parameter
from pipeline.scaffold.groups import group_size, overrun_array
from pipeline.scaffold.habits import Habits
from pipeline.scaffold.reach import INDEX_LIMIT, Reach, reach_of
from pipeline.scaffold.roles import Product, Roles, moves_with_work_item, roles_of, strides_of

LEAST_SIDE = INDEX_LIMIT
_SIDES = (1024, 1024, 64, LEAST_SIDE)  # by how many sizes may multiply
_MARGINS = (0, 1, 2, 3, 4, 6)
_UNKNOWN_INTEGERS = (1, 0, LEAST_SIDE)
_MOST_FACTORS = 4
_MOST_MULTIPLE = 64
_MOST_EXTRA = 16
_MOST_APPENDED = 16  # by a work-item, to a list whose length an atomic counter keeps
_MOST_BYTES = 1 << 28
# No product of some of these is close to a small multiple of another, so a count shows what it is made of.
_TELLING_SIZES = (101, 131, 163, 191, 229, 269, 311, 353)
_TELLING_WINDOWS = (7, 11, 13, 17)


@dataclass(frozen=True)
class SizeFormula:
    """A product of sizes, times `multiple`, over `divisor`, plus `extra`."""

    factors: Product = ()
    multiple: int = 1
    divisor: int = 1
    extra: int = 0

    def value(self, sizes: Mapping[str, int]) -> int:
        return self.multiple * math.prod(sizes[name] for name in self.factors) // self.divisor + self.extra


Shape = tuple[SizeFormula, ...]


@dataclass(frozen=True)
class Cover:
    """How much of its sizes a range takes in."""

    margin: int = 0  # work-items left out at each end of each dimension
    spare_groups: int = 0  # left out at the far end of each dimension
    is_one_group: bool = False

    def extents(self, roles: Roles, local: tuple[int, ...] | None) -> Shape:
        if local and self.is_one_group:
            return tuple(SizeFormula(multiple=side) for side in local)
        sides = zip(roles.extents, local or repeat(0), strict=False)
        cut = [SizeFormula(extent, extra=-2 * self.margin - self.spare_groups * side) for extent, side in sides]
        return tuple(cut) or (SizeFormula(),)


@dataclass(frozen=True)
class Sizing:
    values: dict[str, int]  # of each size, and of the other integer arguments but the pitches
    roles: Roles
    cover: Cover
    local: tuple[int, ...] | None
    shapes: dict[str, Shape]
    scratch: dict[str, int]  # elements of local memory for each work-item
    guessed: frozenset[str]  # buffers with accesses that could not be followed
    danger: str  # why it should not run as it stands
    warnings: int = 0  # that `check` would give

    @property
    def oddities(self) -> int:
        """A group that reaches past a whole number of rows is most likely one too many."""
        return sum(any(extent.extra for extent in shape) for shape in self.shapes.values()) if self.local else 0


def usual_side(kernel: Kernel, habits: Habits) -> int:
    roles = roles_of(kernel, habits.dimensions, habits.multipliers, _UNKNOWN_INTEGERS[0])
    return _SIDES[min(max(habits.dimensions, len(roles.sizes)), 3)]


def sizing_of(kernel: Kernel, habits: Habits, side: int) -> Sizing:
    """The first attempt in which the footprints show nothing amiss, or else the least bad."""
    local, attempts = group_size(kernel, habits), []
    covers = [Cover(), Cover(spare_groups=1), Cover(spare_groups=2)] if local and habits.dimensions else [Cover()]
    one_group = [Cover(is_one_group=True)] if local else []
    for cover, unknown in product(one_group if habits.is_one_group else covers + one_group, _UNKNOWN_INTEGERS):
        sizing = _attempt(kernel, habits, side, local, cover, unknown)
        is_cut_down = cover.is_one_group and not habits.is_one_group
        rank = (bool(sizing.danger), sizing.warnings, _misfits(kernel, sizing), is_cut_down, sizing.oddities)
        if not any(rank):
            return sizing
        attempts.append((rank, sizing))
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _misfits(kernel: Kernel, sizing: Sizing) -> int:
    """Shapes that hold only by chance: they have a made-up size twice, which no argument tells the kernel."""
    made_up = set(sizing.roles.sizes) - {parameter.name for parameter in kernel.parameters}
    factors = ([name for extent in shape for name in extent.factors] for shape in sizing.shapes.values())
    return sum(names.count(name) > 1 for names in factors for name in made_up) if sizing.local else 0


def _attempt(
    kernel: Kernel, habits: Habits, side: int, local: tuple[int, ...] | None, cover: Cover, unknown: int
) -> Sizing:
    dimensions = len(local) if local and math.prod(local) > 1 else habits.dimensions
    roles = roles_of(kernel, dimensions, habits.multipliers, unknown)
    # With all sizes equal, taking one for another does no harm.
    step = math.lcm(*(local or ()))
    side = max(-(-min(side, _SIDES[dimensions]) // step), cover.spare_groups + 1) * step
    values = dict.fromkeys(roles.sizes, side) | roles.fixed

    if roles.extents and not local:
        cover = _interior(kernel, roles, values)
    launch = _launch(kernel, roles, values, cover, local)
    telling = values | {name: size * step for name, size in zip(roles.sizes, _TELLING_SIZES, strict=False)}
    telling |= dict(zip(roles.windows, _TELLING_WINDOWS, strict=False))
    reaches, told = reach_of(launch), reach_of(_launch(kernel, roles, telling, cover, local))

    shapes, scratch, guessed = {}, {}, set()
    danger = (array := overrun_array(kernel, reaches)) and f"with these values it reaches outside its array {array}"
    for parameter in kernel.parameters:
        name = parameter.name
        if name in reaches and reaches[name].start < 0:
            danger = f"with these values it reaches before the start of {name}"
        if parameter.kind == "image":
            shapes[name] = _image_shape(roles, parameter.image_dimensions)
        elif parameter.kind == "local":
            scratch[name] = _scratch_each(parameter, reaches[name], local or ())
        elif name in reaches:
            needs = [(telling, _count(parameter, told[name])), (values, _count(parameter, reaches[name]))]
            # If a moving address gets no further with larger sizes, a guard stopped the work-items that were tried.
            is_cut_short = needs[0][1] == needs[1][1] and moves_with_work_item(kernel, name) and not cover.is_one_group
            is_followed = reaches[name].is_followed and not is_cut_short
            least = () if is_followed else _generous_shape(roles, side)
            if least and habits.counters and parameter.may_write and name not in habits.counters:
                least += (SizeFormula(multiple=_MOST_APPENDED),)
            if not reaches[name].is_followed and _size(least, values) <= habits.float_scale:
                least = (SizeFormula(multiple=habits.float_scale + 1),)
            strides = strides_of(kernel, name)
            if cover.is_one_group and is_followed and len(rows := strides & set(roles.sizes)) == 1:
                least = (SizeFormula(tuple(rows)),) * 2  # the group works on a block of a matrix
            shape = _shape(needs, least, _axes(roles, strides, local or ()))
            if reaches[name].end > _MOST_BYTES:
                danger, shape = f"with these values it reaches very far into {name}", _generous_shape(roles, side)
            shapes[name] = shape or (SizeFormula(multiple=max(needs[1][1], _size(least, values))),)
            if not is_followed or not shape:
                guessed.add(name)
    sizing = Sizing(values, roles, cover, local, shapes, scratch, frozenset(guessed), danger or "")
    return sizing if danger else _as_checked(sizing, launch)


def _as_checked(sizing: Sizing, launch: KernelLaunch) -> Sizing:
    """With what `check` would say of it."""
    counts = {name: _size(shape, sizing.values) for name, shape in sizing.shapes.items()}
    counts |= {name: each * math.prod(sizing.local or ()) for name, each in sizing.scratch.items()}
    arguments = {
        each.name: BoundMemory(each.name, counts[each.name] * _itemsize(each), each.name if is_buffer else None, 0)
        for each in launch.kernel.parameters
        if (is_buffer := each.kind in ("global", "constant")) or each.kind == "local"
    }
    mistakes = find_mistakes(BoundLaunch(launch, arguments))
    errors = (f"with these values, {each.message}" for each in mistakes if each.severity == "error")
    return replace(sizing, danger=next(errors, ""), warnings=len(mistakes))


def _scratch_each(parameter: Parameter, reach: Reach, local: tuple[int, ...]) -> int:
    """Twice the group's side has room for a halo, or for the two elements each of a scan."""
    usual = (1 << len(local)) * (1 if parameter.type else 16)
    return max(usual, -(-_count(parameter, reach) // math.prod(local)))


def _launch(
    kernel: Kernel, roles: Roles, values: Mapping[str, int], cover: Cover, local: tuple[int, ...] | None
) -> KernelLaunch:
    pitches = {name: SizeFormula(extent).value(values) for name, extent in roles.pitches.items()}
    size = tuple(extent.value(values) for extent in cover.extents(roles, local))
    return KernelLaunch(kernel, {**values, **pitches}, size, (cover.margin,) * len(size), local)


def _interior(kernel: Kernel, roles: Roles, values: Mapping[str, int]) -> Cover:
    """A stencil with no guard is meant to be launched on the interior only."""
    for cover in map(Cover, _MARGINS):
        if all(reach.start >= 0 for reach in reach_of(_launch(kernel, roles, values, cover, None)).values()):
            return cover
    return Cover()


def _itemsize(parameter: Parameter) -> int:
    return parameter.type.itemsize if parameter.type else 1


def _count(parameter: Parameter, reach: Reach) -> int:
    return -(-reach.end // _itemsize(parameter))


def _outermost_first(roles: Roles) -> list[str]:
    return [name for extent in roles.extents for name in extent][::-1]


def _image_shape(roles: Roles, dimensions: int) -> Shape:
    if len(roles.extents) == 1:
        return (SizeFormula(multiple=_SIDES[dimensions]),) * dimensions
    extents = [*map(SizeFormula, roles.extents), *[SizeFormula(multiple=LEAST_SIDE)] * dimensions]
    return tuple(reversed(extents[:dimensions]))


def _generous_shape(roles: Roles, side: int) -> Shape:
    """One element for each work-item; in one dimension, a row for each if there is a size to spare."""
    names = _outermost_first(roles)
    spare = [name for name in roles.sizes if name not in names]
    names += spare[: max(2 - len(names), 0)]
    return tuple(SizeFormula((name,)) for name in names) or (SizeFormula(multiple=side),)


def _size(shape: Shape, sizes: Mapping[str, int]) -> int:
    return math.prod(extent.value(sizes) for extent in shape)


def _shape(needs: list[tuple[dict[str, int], int]], least: Shape, axes: list[SizeFormula]) -> Shape | None:
    """The smallest tidy shape that holds each count of `needs` with its sizes, and is no less than `least`."""
    (telling, count), (values, real_count) = needs

    def holds(shape: Shape) -> bool:
        return all(_size(shape, sizes) >= wanted for sizes, wanted in needs)

    def cost(shape: Shape) -> float:
        """Waste, with a price on each oddity, so that a chance fit loses to a plain one."""
        multiples = sum(0.1 + 0.01 * extent.multiple for extent in shape if not extent.factors)
        extras = sum(0.02 * extent.extra + 0.002 * (extent.divisor > 1) for extent in shape)
        return _size(shape, telling) / max(count, 1) + multiples + extras + 0.001 * len(shape)

    if least and holds(least):
        return least
    floor = _size(least, values)
    if count == real_count:
        return (SizeFormula(multiple=max(count, floor)),)
    shapes = filter(holds, _candidates(axes, telling, count))
    fitting = [shape for shape in shapes if floor <= _size(shape, values) <= 8 * max(real_count, floor)]
    return min(fitting, key=cost, default=None)


def _axes(roles: Roles, strides: set[str], local: tuple[int, ...]) -> list[SizeFormula]:
    """The sizes that a shape may be made of, outermost first."""
    names = list(dict.fromkeys([*_outermost_first(roles), *roles.sizes, *roles.windows]))[: len(_TELLING_SIZES)]
    # Sizes that addresses are multiplied by are those of the inner axes.
    inner = strides.union(*(roles.pitches.get(name, ()) for name in strides))
    groups = [SizeFormula(extent, divisor=side) for extent, side in zip(roles.extents, local, strict=False) if side > 1]
    plain = [SizeFormula((name,)) for name in sorted(names, key=lambda name: name in inner)]
    return [*reversed(groups), *plain, *(SizeFormula((name,), multiple=2, extra=1) for name in roles.windows)]


def _candidates(axes: list[SizeFormula], sizes: Mapping[str, int], count: int) -> Iterator[Shape]:
    for number in range(1, _MOST_FACTORS + 1):
        for shape in combinations_with_replacement(axes, number):
            multiple = -(-count // max(_size(shape, sizes), 1))
            if multiple <= 1:
                yield shape
            elif multiple <= _MOST_MULTIPLE:
                yield (*shape, SizeFormula(multiple=multiple))
            for extra in range(1, _MOST_EXTRA + 1) if multiple == 2 else ():
                yield tuple(replace(extent, extra=extent.extra + extra) for extent in shape)
