"""Chooses a range, and a shape for each buffer, with which a kernel stays in bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

from pipeline.ir.kernels import Kernel, Parameter
from pipeline.scaffold.habits import Habits
from pipeline.scaffold.reach import Reach, reach_of
from pipeline.scaffold.roles import Product, Roles, roles_of, strides_of

LEAST_SIDE = 16
_SIDES = (1024, 1024, 64, LEAST_SIDE)  # by how many sizes may multiply
_GROUP_SIDES = (1, 64, 8, 4)  # by dimensions
_LARGEST_GROUP_SIDES = (1, 256, 16, 4)
_MARGINS = (0, 1, 2, 3, 4, 6)
_MOST_FACTORS = 4
_MOST_MULTIPLE = 64
_MOST_EXTRA = 16
_MOST_BYTES = 1 << 28
# No product of some of these is close to a small multiple of another, so a count shows what it is made of.
_TELLING_SIZES = (101, 131, 163, 191, 229, 269, 311, 353)
_TELLING_WINDOWS = (7, 11, 13, 17)


@dataclass(frozen=True)
class Extent:
    """A product of sizes, times `multiple`, plus `extra`."""

    factors: Product = ()
    multiple: int = 1
    extra: int = 0

    def value(self, sizes: Mapping[str, int]) -> int:
        return self.multiple * math.prod(sizes[name] for name in self.factors) + self.extra


Shape = tuple[Extent, ...]


@dataclass(frozen=True)
class Sizing:
    values: dict[str, int]  # of each size, and of the other integer arguments but the pitches
    roles: Roles
    margin: int  # work-items left out at each end of each dimension
    local: tuple[int, ...] | None
    shapes: dict[str, Shape]
    guessed: frozenset[str]  # buffers with accesses that could not be followed
    danger: str  # why it should not run as it stands


def sizing_of(kernel: Kernel, habits: Habits) -> Sizing:
    required = kernel.required_local or ()
    dimensions = max([habits.dimensions, *(axis + 1 for axis, size in enumerate(required) if size > 1)])
    roles = roles_of(kernel, dimensions)
    local = required[: max(dimensions, 1)] or _local_size(kernel, habits, dimensions)
    # With all sizes equal, taking one for another does no harm.
    side = _SIDES[min(max(dimensions, len(roles.sizes)), 3)]
    step = math.lcm(*(local or ()))
    values = dict.fromkeys(roles.sizes, -(-side // step) * step) | roles.fixed

    margin, reaches = _margin(kernel, roles, values, _MARGINS[:1] if local else _MARGINS)
    telling = values | dict(zip(roles.sizes, _TELLING_SIZES, strict=False))
    telling |= dict(zip(roles.windows, _TELLING_WINDOWS, strict=False))
    told = _reaches(kernel, roles, telling, margin)

    shapes, guessed, danger = {}, set(), ""
    for parameter in kernel.parameters:
        name = parameter.name
        if parameter.kind == "image":
            extents = [Extent(extent) for extent in roles.extents] + [Extent(multiple=side)] * 3
            shapes[name] = tuple(reversed(extents[: parameter.image_dimensions]))
        if name not in reaches:
            continue
        if not habits.accesses.get(name, {None}) <= reaches[name].followed:
            guessed.add(name)
        least = _generous_shape(roles, side) if name in guessed else ()
        needs = [(telling, _count(parameter, told[name])), (values, _count(parameter, reaches[name]))]
        shapes[name] = _shape(needs, least, roles, strides_of(kernel, name))
        if reaches[name].surely_before_start:
            danger = f"with these values it reaches before the start of {name}"
        elif reaches[name].end > _MOST_BYTES:
            danger = f"with these values it reaches very far into {name}"
            shapes[name] = _generous_shape(roles, side)
    return Sizing(values, roles, margin, local, shapes, frozenset(guessed), danger)


def _local_size(kernel: Kernel, habits: Habits, dimensions: int) -> tuple[int, ...] | None:
    if not habits.works_in_groups and not any(parameter.kind == "local" for parameter in kernel.parameters):
        return None
    dimensions = max(dimensions, 1)
    sides = []
    for tile in habits.tiles:
        rows = tile.size // max(tile.stride, 1)
        is_flat = tile.stride < rows
        sides.append(int(rows ** (1 / dimensions) + 1e-9) if is_flat else rows)
    side = min(*sides, _LARGEST_GROUP_SIDES[dimensions]) if sides else _GROUP_SIDES[dimensions]
    # A tile with a halo or with padding is a little larger than its group, whose side is a power of two.
    return (1 << (max(side, 1).bit_length() - 1),) * dimensions if habits.dimensions else (1,)


def _reaches(kernel: Kernel, roles: Roles, values: Mapping[str, int], margin: int) -> dict[str, Reach]:
    pitches = {name: Extent(extent).value(values) for name, extent in roles.pitches.items()}
    size = tuple(Extent(extent).value(values) - 2 * margin for extent in roles.extents) or (1,)
    return reach_of(kernel, {**values, **pitches}, size, (margin,) * len(size))


def _margin(
    kernel: Kernel, roles: Roles, values: Mapping[str, int], margins: tuple[int, ...]
) -> tuple[int, dict[str, Reach]]:
    """A stencil with no guard is meant to be launched on the interior only."""
    for margin in margins if roles.extents else ():
        reaches = _reaches(kernel, roles, values, margin)
        if all(reach.start >= 0 for reach in reaches.values()):
            return margin, reaches
    return 0, _reaches(kernel, roles, values, 0)


def _count(parameter: Parameter, reach: Reach) -> int:
    return -(-reach.end // (parameter.type.itemsize if parameter.type else 1))


def _outermost_first(roles: Roles) -> list[str]:
    return [name for extent in roles.extents for name in extent][::-1]


def _generous_shape(roles: Roles, side: int) -> Shape:
    """One element for each work-item; in one dimension, a row for each if there is a size to spare."""
    names = _outermost_first(roles)
    spare = [name for name in roles.sizes if name not in names]
    names += spare[: max(2 - len(names), 0)]
    return tuple(Extent((name,)) for name in names) or (Extent(multiple=side),)


def _shape(needs: list[tuple[dict[str, int], int]], least: Shape, roles: Roles, strides: set[str]) -> Shape:
    """The smallest tidy shape that holds each count of `needs` with its sizes, and is no less than `least`."""
    (telling, count), (values, real_count) = needs

    def size(shape: Shape, sizes: Mapping[str, int]) -> int:
        return math.prod(extent.value(sizes) for extent in shape)

    def holds(shape: Shape) -> bool:
        return all(size(shape, sizes) >= wanted for sizes, wanted in needs)

    if least and holds(least):
        return least
    floor = size(least, values) if least else 1
    if count == real_count:
        return (Extent(multiple=max(count, floor)),)

    def cost(shape: Shape) -> float:
        """Waste, with a price on each oddity: `n` is better than `n - 1`, and than a chance fit."""
        multiples = sum(0.1 + 0.01 * extent.multiple for extent in shape if not extent.factors)
        extras = sum(0.02 * extent.extra for extent in shape)
        return size(shape, telling) / max(count, 1) + multiples + extras + 0.001 * len(shape)

    shapes = (shape for shape in _candidates(roles, strides, telling, count) if holds(shape))
    fitting = [shape for shape in shapes if floor <= size(shape, values) <= 8 * max(real_count, floor)]
    return min(fitting, key=cost, default=(Extent(multiple=max(real_count, floor)),))


def _candidates(roles: Roles, strides: set[str], sizes: Mapping[str, int], count: int) -> Iterator[Shape]:
    names = list(dict.fromkeys([*_outermost_first(roles), *roles.sizes, *roles.windows]))[: len(_TELLING_SIZES)]
    inner = strides.union(*(roles.pitches.get(name, ()) for name in strides))
    # Sizes that addresses are multiplied by are those of the inner axes.
    axes = [Extent((name,)) for name in sorted(names, key=lambda name: name in inner)]
    axes += [Extent((name,), 2, 1) for name in roles.windows]
    for number in range(1, _MOST_FACTORS + 1):
        for shape in combinations_with_replacement(axes, number):
            product = math.prod(extent.value(sizes) for extent in shape)
            if product >= count:
                yield shape
                continue
            if (multiple := -(-count // product)) <= _MOST_MULTIPLE:
                yield (*shape, Extent(multiple=multiple))
            for extra in range(1, _MOST_EXTRA + 1) if multiple == 2 else ():
                yield tuple(replace(extent, extra=extent.extra + extra) for extent in shape)
