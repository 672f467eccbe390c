"""The axes along which some tasks can all be cut, and the halo that each then needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import lcm

from pipeline.ir.graph import Buffer
from pipeline.tiles.cuts import Direction, Margin, widest
from pipeline.tiles.planning.dataflow import Node, Version


@dataclass(frozen=True, eq=False)
class SharedAxis:
    axes: Mapping[str, int]
    directions: Mapping[Node, Direction]
    margins: Mapping[Version, Margin]
    halo: Margin
    length: int
    shortest: int
    period: int
    wraps: bool


def shared_axes(nodes: Sequence[Node], buffers: Mapping[str, Buffer]) -> list[SharedAxis]:
    """Outer axes first. The tasks are in their order."""
    found: list[SharedAxis] = []
    for members in _linked(nodes):
        axes = dict(members)
        if len(axes) == len(members) and (shared := _checked(axes, nodes, buffers)):
            mates = (other for other in found if _go_in_step(other, shared, buffers))
            if mate := next(mates, None):
                found[found.index(mate)] = _joined(mate, shared)
            else:
                found.append(shared)
    return sorted(found, key=lambda shared: _depth(shared, buffers))


def _linked(nodes: Sequence[Node]) -> list[list[tuple[str, int]]]:
    neighbours: dict[tuple[str, int], dict[tuple[str, int], None]] = defaultdict(dict)
    for node in nodes:
        for direction in node.cuttable.directions if node.cuttable else ():
            for member in direction.axes.items():
                neighbours[member].update(dict.fromkeys(direction.axes.items()))
    groups, seen = [], set()
    for first in neighbours:
        if first not in seen:
            groups.append(group := [first])
            seen.add(first)
            for member in group:
                group += [other for other in neighbours[member] if other not in seen]
                seen.update(neighbours[member])
    return groups


def _checked(axes: dict[str, int], nodes: Sequence[Node], buffers: Mapping[str, Buffer]) -> SharedAxis | None:
    lengths = {name: buffers[name].shape[axis] for name, axis in axes.items()}
    length = max(lengths.values())
    directions: dict[Node, Direction] = {}
    margins: dict[Version, Margin] = {}
    withheld: set[Version] = set()
    halo, shortest = Margin(), min(lengths.values())
    for node in nodes:
        if not withheld.isdisjoint(node.reads):
            return None
        if not (own := {name: axes[name] for name in node.buffers if name in axes}):
            continue
        assert node.cuttable is not None
        direction = next((each for each in node.cuttable.directions if each.axes == own), None)
        if direction is None:
            return None
        directions[node] = direction
        before = dict.fromkeys(own, Margin()) | {read.buffer: margins[read] for read in node.reads if read in margins}
        least = direction.shortest or min(lengths[name] for name in own)
        shortest = min(shortest, least)
        for name, margin in node.cuttable.margins(direction, before).items():
            margins[Version(name, node.number)] = margin
            halo = widest([halo, margin.grown(0, length - lengths.get(name, least))])
        withheld.update(Version(name, node.number) for name in direction.withholds)
    edges = {direction.edges for direction in directions.values()}
    if {"ends", "wrap"} <= edges or ("wrap" in edges and shortest < length):
        return None
    period = lcm(*(direction.period for direction in directions.values()))
    return SharedAxis(axes, directions, margins, halo, length, shortest, period, "wrap" in edges)


def _depth(shared: SharedAxis, buffers: Mapping[str, Buffer]) -> int:
    """The axis of its largest buffer, counted from the end."""
    name = max(shared.axes, key=lambda name: buffers[name].nbytes)
    return shared.axes[name] - len(buffers[name].shape)


def _go_in_step(first: SharedAxis, second: SharedAxis, buffers: Mapping[str, Buffer]) -> bool:
    """Tasks that have nothing to do with each other can share tiles, if their buffers are as long."""
    if (first.length, first.wraps, _depth(first, buffers)) != (second.length, second.wraps, _depth(second, buffers)):
        return False
    return first.directions.keys().isdisjoint(second.directions)


def _joined(first: SharedAxis, second: SharedAxis) -> SharedAxis:
    return SharedAxis(
        {**first.axes, **second.axes},
        {**first.directions, **second.directions},
        {**first.margins, **second.margins},
        widest([first.halo, second.halo]),
        first.length,
        min(first.shortest, second.shortest),
        lcm(first.period, second.period),
        first.wraps,
    )
