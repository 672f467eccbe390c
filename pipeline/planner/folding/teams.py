"""The work-groups that run a folded loop, and how they are shared out to play each launch's groups."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from math import prod
from typing import Literal

from pipeline.ir.geometry import Sizes
from pipeline.ir.target import Target
from pipeline.planner.folding.launches import PlayedLaunch
from pipeline.planner.linking.refusal import Refusal

_WARP = 32
_NAMED_BARRIERS = 15  # beside the one for the whole group
_OWN_LOCAL_BYTES = 1024  # what the folded kernel and the driver keep for themselves
_USUAL_GROUP = 256
_LIGHT_WORK = 50_000  # operations that one group does in the time that groups take to wait for each other
_WORK_FOR_ONE_ITEM = 25_000  # up to so many operations, a CPU's plain loop beats its vector code with barriers
_MANY_TURNS = 8  # from so many items for each real one, a second group on each unit repays the longer waits


@dataclass(frozen=True)
class Team:
    size: int  # of each work-group
    groups: int


ALONE = Team(1, 1)  # it needs no barriers


@dataclass(frozen=True)
class Seating:
    """A real group has `slots`, each of `stride` work-items, of which the first play one group of shape `tile`.

    A team of one work-item plays the items of each group in turn.
    """

    tile: Sizes
    stride: int
    slots: int
    barrier: Literal["group", "slot"] | None = None  # the real one, or one for the slot alone


def team_for(launches: Collection[PlayedLaunch], target: Target) -> Team:
    cooperating = next((launch.body.name for launch in launches if launch.cooperates), None)
    if cooperating and target.is_pocl_cpu:
        raise Refusal(f"{cooperating} has barriers or local memory, and PoCL miscompiles some loops with barriers")
    is_tiny = all(launch.items * launch.weight <= _WORK_FOR_ONE_ITEM for launch in launches)
    if target.is_pocl_cpu or (target.is_cpu and not target.takes_tickets and is_tiny and not cooperating):
        return ALONE
    largest = min(target.max_work_group_size, target.max_work_item_sizes[0])
    demand = max(1, *(launch.items * _stride(launch, target) // launch.group_size for launch in launches))
    groups = 1
    if target.takes_tickets and not all(map(_is_light, launches)):
        shares = max(-(-launch.items // (launch.group_size if launch.local else _WARP)) for launch in launches)
        is_large = max(launch.mean_items for launch in launches) >= _MANY_TURNS * largest * target.compute_units
        groups = min(shares, target.compute_units * (1 + is_large))
    least = max((_stride(launch, target) for launch in launches if launch.sees_groups), default=1)
    size = max(least, min(largest, largest if target.has_ptx else _USUAL_GROUP, _power_of_two(-(-demand // groups))))
    size = next((launch.group_size for launch in launches if _needs_the_real_barrier(launch, target)), size)
    if size > largest:
        raise Refusal(f"its work-groups are too large for {target.name}")
    return Team(size, groups)


def may_be_slower(launch: PlayedLaunch, team: Team) -> bool:
    """A launch of one group takes as long folded as not, unless one work-item has to play them all."""
    return launch.items > 1 if team == ALONE else not _has_one_group(launch)


def _has_one_group(launch: PlayedLaunch) -> bool:
    return launch.items <= (launch.group_size if launch.local else _USUAL_GROUP)


def _is_light(launch: PlayedLaunch) -> bool:
    return _has_one_group(launch) or (not launch.has_loops and launch.items * launch.weight <= _LIGHT_WORK)


def _needs_the_real_barrier(launch: PlayedLaunch, target: Target) -> bool:
    """PTX has barriers for a part of a warp, and for whole warps."""
    size = launch.group_size
    return launch.cooperates and not (target.has_ptx and (size < _WARP or size % _WARP == 0))


def _stride(launch: PlayedLaunch, target: Target) -> int:
    return max(_WARP, launch.group_size) if launch.cooperates and target.has_ptx else launch.group_size


def seating_for(launch: PlayedLaunch, team: Team, target: Target) -> Seating:
    name, size = launch.body.name, launch.group_size
    if team.size == 1 and not launch.cooperates:
        own_tile = _own_tile(launch, Team(min(_USUAL_GROUP, _power_of_two(launch.items)), 1), target)
        return Seating(launch.local if launch.local and launch.sees_groups else own_tile, 1, 1)
    if not launch.sees_groups and (not launch.local or size > team.size or target.is_cpu):
        tile = _own_tile(launch, team, target)
        return Seating(tile, prod(tile), team.size // prod(tile))
    assert launch.local
    if size > team.size or (size != team.size and _needs_the_real_barrier(launch, target)):
        raise Refusal(f"{name} has groups of {size}, and another kernel needs groups of {team.size} for its barriers")
    if not launch.cooperates:
        return Seating(launch.local, size, team.size // size)
    room = (target.local_mem_size - _OWN_LOCAL_BYTES) // max(1, sum(launch.local_memory))
    if not room:
        raise Refusal(f"{name} leaves no local memory to spare")
    if size == team.size:
        return Seating(launch.local, size, 1, "group")
    stride = _stride(launch, target)
    slots = min(room, team.size // stride, _NAMED_BARRIERS if size > _WARP else room)
    return Seating(launch.local, stride, slots, "slot")


def _own_tile(launch: PlayedLaunch, team: Team, target: Target) -> Sizes:
    """A CPU runs a whole row as vector code. On a GPU, small tiles spread a small range over all the groups."""
    left = team.size
    if not target.is_cpu:
        left = min(left, _USUAL_GROUP, max(_WARP, _power_of_two(launch.items // team.groups)))
    tile = []
    for size in launch.sizes[:-1]:
        fitting = _power_of_two(size) if isinstance(size, int) else _WARP
        tile.append(min(left, fitting, left if target.is_cpu else 2 * _WARP))
        left //= tile[-1]
    return (*tile, left)


def _power_of_two(number: int) -> int:
    """The least that is no smaller."""
    return 1 << max(0, number - 1).bit_length()
