"""Chooses a range, and a shape for each buffer, with which a kernel stays in bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations_with_replacement

from pipeline.ir.kernels import Kernel, Parameter
from pipeline.scaffold.groups import group_size
from pipeline.scaffold.habits import Habits
from pipeline.scaffold.reach import Reach, reach_of
from pipeline.scaffold.roles import Product, Roles, moves_with_work_item, roles_of, strides_of

LEAST_SIDE = 16
_SIDES = (1024, 1024, 64, LEAST_SIDE)  # by how many sizes may multiply
_MARGINS = (0, 1, 2, 3, 4, 6)
_UNKNOWN_INTEGERS = (1, 0, LEAST_SIDE)
_MOST_FACTORS = 4
_MOST_MULTIPLE = 64
_MOST_EXTRA = 16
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
class Sizing:
    values: dict[str, int]  # of each size, and of the other integer arguments but the pitches
    roles: Roles
    margin: int  # work-items left out at each end of each dimension
    local: tuple[int, ...] | None
    shapes: dict[str, Shape]
    scratch: dict[str, int]  # elements of local memory for each work-item
    guessed: frozenset[str]  # buffers with accesses that could not be followed
    danger: str  # why it should not run as it stands


def sizing_of(kernel: Kernel, habits: Habits) -> Sizing:
    local = group_size(kernel, habits)
    attempts = (_attempt(kernel, habits, local, unknown) for unknown in _UNKNOWN_INTEGERS)
    first = next(attempts)
    return next((sizing for sizing in chain([first], attempts) if not sizing.danger), first)


def _attempt(kernel: Kernel, habits: Habits, local: tuple[int, ...] | None, unknown: int) -> Sizing:
    dimensions = len(local) if local and math.prod(local) > 1 else habits.dimensions
    roles = roles_of(kernel, dimensions, habits.multipliers, unknown)
    # With all sizes equal, taking one for another does no harm.
    step = math.lcm(*(local or ()))
    side = -(-_SIDES[min(max(dimensions, len(roles.sizes)), 3)] // step) * step
    values = dict.fromkeys(roles.sizes, side) | roles.fixed

    margin, reaches = _margin(kernel, roles, values, local or ())
    telling = values | {name: size * step for name, size in zip(roles.sizes, _TELLING_SIZES, strict=False)}
    telling |= dict(zip(roles.windows, _TELLING_WINDOWS, strict=False))
    told = _reaches(kernel, roles, telling, margin, local or ())

    shapes, scratch, guessed, danger = {}, {}, set(), ""
    for parameter in kernel.parameters:
        name = parameter.name
        if parameter.kind == "image":
            shapes[name] = _image_shape(roles, parameter.image_dimensions)
        elif parameter.kind == "local":
            scratch[name] = _scratch_each(parameter, reaches[name], local or ())
        elif name in reaches:
            needs = [(telling, _count(parameter, told[name])), (values, _count(parameter, reaches[name]))]
            # If a moving address gets no further with larger sizes, a guard stopped the work-items that were tried.
            is_cut_short = needs[0][1] == needs[1][1] and moves_with_work_item(kernel, name)
            is_followed = habits.accesses.get(name, {None}) <= reaches[name].followed and not is_cut_short
            least = () if is_followed else _generous_shape(roles, side)
            shape = _shape(needs, least, _axes(roles, strides_of(kernel, name), local or ()))
            if reaches[name].surely_before_start:
                danger = f"with these values it reaches before the start of {name}"
            elif reaches[name].end > _MOST_BYTES:
                danger, shape = f"with these values it reaches very far into {name}", _generous_shape(roles, side)
            shapes[name] = shape or (SizeFormula(multiple=max(needs[1][1], _size(least, values))),)
            if not is_followed or not shape or reaches[name].start < 0:
                guessed.add(name)
    return Sizing(values, roles, margin, local, shapes, scratch, frozenset(guessed), danger)


def _scratch_each(parameter: Parameter, reach: Reach, local: tuple[int, ...]) -> int:
    """Twice the group's side has room for a halo, or for the two elements each of a scan."""
    usual = (1 << len(local)) * (1 if parameter.type else 16)
    return max(usual, -(-_count(parameter, reach) // math.prod(local)))


def _reaches(
    kernel: Kernel, roles: Roles, values: Mapping[str, int], margin: int, local: tuple[int, ...]
) -> dict[str, Reach]:
    pitches = {name: SizeFormula(extent).value(values) for name, extent in roles.pitches.items()}
    size = tuple(SizeFormula(extent).value(values) - 2 * margin for extent in roles.extents) or (1,)
    return reach_of(kernel, {**values, **pitches}, size, (margin,) * len(size), local)


def _margin(
    kernel: Kernel, roles: Roles, values: Mapping[str, int], local: tuple[int, ...]
) -> tuple[int, dict[str, Reach]]:
    """A stencil with no guard is meant to be launched on the interior only."""
    for margin in _MARGINS if roles.extents and not local else ():
        reaches = _reaches(kernel, roles, values, margin, local)
        if all(reach.start >= 0 for reach in reaches.values()):
            return margin, reaches
    return 0, _reaches(kernel, roles, values, 0, local)


def _count(parameter: Parameter, reach: Reach) -> int:
    return -(-reach.end // (parameter.type.itemsize if parameter.type else 1))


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
