"""Proves that a launch writes every byte of an argument."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pipeline.ir.effects import Branch, Effect, Footprint, Loop, Stop, Touch, all_effects
from pipeline.ir.footprints.linear import Box, Launch, Linear
from pipeline.ir.footprints.regions import Region, intersection, passes, union, where
from pipeline.ir.kernels import Kernel

_MOST_WORK = 1024  # every branch may reshape the region of every store


class _Store(NamedTuple):
    offset: Linear
    size: int
    axes: int


class _Pattern(NamedTuple):
    """A run of `length` bytes at `start`, repeated along each (stride, count) of `repeats`."""

    repeats: tuple[tuple[int, int], ...]
    start: int
    length: int


_Stores: TypeAlias = dict[_Store, Region]  # each with the work-items that surely perform it


def overwrites(
    kernel: Kernel,
    parameter: str,
    scalars: Mapping[str, int],
    global_size: tuple[int, ...],
    offset: tuple[int, ...],
    nbytes: int,
) -> bool:
    """Whether the launch provably writes all `nbytes` through `parameter`, and reads none through it.

    The same buffer may still be read through another parameter: that is for the caller to rule out.
    """
    if kernel.footprint is None or min(global_size, default=0) <= 0:
        return False
    if not any(each.name == parameter and not each.may_read for each in kernel.parameters):
        return False
    launch = Launch.of(kernel.footprint, scalars, global_size, offset)
    return _bytes_written(kernel.footprint, parameter, launch) >= nbytes


@lru_cache(maxsize=1024)
def _bytes_written(footprint: Footprint, parameter: str, launch: Launch) -> int:
    """How many bytes from the argument's start are surely written, with no gap."""
    effects = list(all_effects(footprint.effects))
    branches = sum(isinstance(each, Branch) for each in effects)
    touches = sum(isinstance(each, Touch) and each.parameter == parameter for each in effects)
    if branches * touches > _MOST_WORK:
        return 0
    stores = _sure_stores(footprint.effects, {}, parameter, launch, launch.box)
    patterns = {_pattern(store, box) for store, region in stores.items() for box in region}
    while (simpler := _merged(map(_folded, patterns))) != patterns:
        patterns = simpler
    from_start = (each for each in patterns if not each.repeats and each.start <= 0)
    return max((each.start + each.length for each in from_start), default=0)


def _sure_stores(effects: tuple[Effect, ...], later: _Stores, parameter: str, launch: Launch, box: Box) -> _Stores:
    """The stores of a work-item that enters `effects`, given the `later` ones of one that leaves them."""
    stores = dict(later)
    for effect in reversed(effects):
        if isinstance(effect, Stop):
            stores = {}
        elif isinstance(effect, Branch):
            then = _sure_stores(effect.then, stores, parameter, launch, box)
            otherwise = _sure_stores(effect.otherwise, stores, parameter, launch, box)
            stores = then if then == otherwise else _either(effect, then, otherwise, launch, box)
        elif isinstance(effect, Loop):
            whole, running = passes(launch, effect, box)
            for store, region in _sure_stores(effect.body, {}, parameter, launch, whole).items():
                stores[store] = union(stores.get(store, []), intersection(region, running))
        elif effect.parameter == parameter and effect.writes and not effect.partial:
            offset = launch.linear(effect.offset, box)
            if offset is not None:
                store = _Store(offset, effect.size, len(box))
                stores[store] = union(stores.get(store, []), [box])
    return stores


def _either(branch: Branch, then: _Stores, otherwise: _Stores, launch: Launch, box: Box) -> _Stores:
    """A store is sure where the side that makes it is surely taken, and where both sides make it."""
    taken = where(launch, branch.condition, True, [box]) if then else []
    not_taken = where(launch, branch.condition, False, [box]) if otherwise else []
    stores = {}
    for store in then | otherwise:
        one, other = then.get(store, []), otherwise.get(store, [])
        stores[store] = union(intersection(one, other), intersection(one, taken), intersection(other, not_taken))
    return stores


def _pattern(store: _Store, box: Box) -> _Pattern:
    axes = zip(store.offset.slopes, box, strict=False)
    repeats = [(abs(slope), last - first + 1) for slope, (first, last) in axes if slope and first < last]
    return _Pattern(tuple(sorted(repeats)), store.offset.extremes(box)[0], store.size)


def _folded(pattern: _Pattern) -> _Pattern:
    """Repeats that leave no gap make one longer run."""
    repeats, start, length = pattern
    while repeats and repeats[0][0] <= length:
        stride, count = repeats[0]
        length += stride * (count - 1)
        repeats = repeats[1:]
    return _Pattern(repeats, start, length)


def _merged(patterns: Iterable[_Pattern]) -> set[_Pattern]:
    """Runs that meet, and repeat alike, make one longer run."""
    merged: list[_Pattern] = []
    for pattern in sorted(patterns):
        last = merged[-1] if merged else None
        if last and last.repeats == pattern.repeats and pattern.start <= last.start + last.length:
            merged[-1] = last._replace(length=max(last.length, pattern.start + pattern.length - last.start))
        else:
            merged.append(pattern)
    return set(merged)
