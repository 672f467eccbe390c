"""Choose work-group sizes. A range is never padded; an awkward one is split where the kernel cannot tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from math import log2, prod

from pipeline.ir.geometry import Piece, Sizes
from pipeline.ir.target import Target

UNBOUNDED = (1 << 24, 1, 1)  # stands for the range of `groups = "auto"` while its work-group size is chosen

_WARP = 32
_GPU_GROUP = 256
_CPU_GROUP = 1024
_RESIDENT_ITEMS = 2048  # work-items that a GPU's compute unit holds at once
_WORTH_SPLITTING = 4096
_AMPLE_GROUP = 160  # with fewer work-items in a group, starting groups takes longer than streaming their data
_LAUNCH_COST = 100  # in starts of a group


@dataclass(frozen=True)
class GroupConstraints:
    """What a launch allows. `fits` says whether its local memory is enough for a work-group size."""

    target: Target  # its limit on a group's size is the kernel's own
    largest_group: int  # as the driver reports it; only tuning goes beyond, since NVIDIA understates it
    splittable: bool = False
    has_local_memory: bool = False
    varies: bool = False  # the range changes from pass to pass
    fits: Callable[[Sizes], bool] = lambda local: True
    tuned: Sizes | None = None  # what `pipeline tune` found; it is used wherever it divides the range and fits


def choose_pieces(sizes: Sizes, offset: Sizes | None, constraints: GroupConstraints) -> list[Piece]:
    local = choose_local(sizes, constraints)
    may_split = constraints.splittable and prod(sizes) >= _WORTH_SPLITTING
    if not may_split or local == constraints.tuned or _is_good(local, sizes, constraints):
        return [Piece(sizes, local, offset)]
    splits = [_split(sizes, offset, axis, constraints) for axis, size in enumerate(sizes) if size > _WARP]
    ways = [[Piece(sizes, local, offset)], *filter(None, splits)]
    return min(ways, key=lambda pieces: _cost(pieces, sizes[0], constraints))


def _split(sizes: Sizes, offset: Sizes | None, axis: int, constraints: GroupConstraints) -> list[Piece] | None:
    """A body whose length along `axis` is a multiple of a power of two, and the rest."""
    block = _power_of_two(min(_aim(sizes, constraints), sizes[axis] // 2))
    cut = sizes[axis] // block * block
    if cut == sizes[axis]:
        return None
    start = offset or (0,) * len(sizes)
    body, tail = _with(sizes, axis, cut), _with(sizes, axis, sizes[axis] - cut)
    return [
        Piece(body, choose_local(body, constraints), offset),
        Piece(tail, choose_local(tail, constraints), _with(start, axis, start[axis] + cut)),
    ]


def _cost(pieces: list[Piece], row: int, constraints: GroupConstraints) -> float:
    """A rough time, only good for comparing ways to launch one range. It counts what starting a group takes."""
    cost = 0.0
    for sizes, local, _ in pieces:
        counts_warps = not constraints.target.is_cpu and prod(local) > _WARP
        # A narrow group uses little of each cache line that it loads, unless the rows are as narrow.
        lines_used = 1.0 if local[0] == row else max(1 / 8, min(1.0, local[0] / _WARP))
        speed = _AMPLE_GROUP if local == constraints.tuned else min(prod(local), _AMPLE_GROUP * lines_used)
        cost += _LAUNCH_COST + prod(sizes) / speed / (_busy_lanes(local) if counts_warps else 1.0)
    return cost


def choose_local(sizes: Sizes, constraints: GroupConstraints) -> Sizes:
    """The best work-group size that divides `sizes` and fits; all ones if none does."""
    if constraints.tuned and _allows(constraints.tuned, sizes, constraints):
        return constraints.tuned
    return next(filter(constraints.fits, _ranked(sizes, _aim(sizes, constraints), constraints)), (1,) * len(sizes))


def worth_trying(sizes: Sizes, constraints: GroupConstraints) -> list[Sizes]:
    """Work-group sizes for a search: the likeliest of each magnitude first, then the second likeliest, and so on."""
    aim = _aim(sizes, constraints)
    # An array in local memory may be too short for more work-items than the kernel gets untuned.
    most = aim if constraints.has_local_memory else constraints.target.max_work_group_size
    by_magnitude: defaultdict[int, list[Sizes]] = defaultdict(list)
    for local in filter(constraints.fits, _ranked(sizes, most, constraints)):
        by_magnitude[prod(local).bit_length()].append(local)
    least = min(_WARP.bit_length(), max(by_magnitude, default=0) - 2)
    magnitudes = sorted((bits for bits in by_magnitude if bits >= least), key=lambda bits: abs(bits - aim.bit_length()))
    return [local for rank in zip_longest(*(by_magnitude[bits] for bits in magnitudes)) for local in rank if local]


def filling_groups(local: Sizes | None, dimensions: int, constraints: GroupConstraints) -> tuple[Sizes, Sizes]:
    """The global and local size with which a grid-stride kernel fills the device."""
    target = constraints.target
    local = local or choose_local(UNBOUNDED[:dimensions], constraints)
    a_unit = 4 if target.is_cpu else max(1, min(32, _RESIDENT_ITEMS // prod(local)))
    return _with(local, 0, local[0] * target.compute_units * a_unit), local


def _ranked(sizes: Sizes, most: int, constraints: GroupConstraints) -> list[Sizes]:
    """The work-group sizes of up to `most` work-items that divide `sizes`, the best first."""
    # Kernels with local memory often assume a power of two, and PoCL compiles anew for each size it meets.
    powers_only = constraints.has_local_memory or (constraints.varies and constraints.target.is_cpu)
    divisors = [
        [n for n in range(1, min(size, most, limit) + 1) if size % n == 0 and not (powers_only and n & (n - 1))]
        for size, limit in zip(sizes, constraints.target.max_work_item_sizes, strict=False)
    ]
    return sorted(_combinations(divisors, most), key=lambda local: _merit(local, constraints), reverse=True)


def _allows(local: Sizes, sizes: Sizes, constraints: GroupConstraints) -> bool:
    target = constraints.target
    return (
        len(local) == len(sizes)
        and all(size % group == 0 for size, group in zip(sizes, local, strict=True))
        and all(group <= most for group, most in zip(local, target.max_work_item_sizes, strict=False))
        and prod(local) <= target.max_work_group_size
        and constraints.fits(local)
    )


def _aim(sizes: Sizes, constraints: GroupConstraints) -> int:
    target = constraints.target
    if not target.is_cpu or constraints.has_local_memory:
        return min(_GPU_GROUP, constraints.largest_group)
    # Large groups run as vectorised loops, but every core should get some.
    return min(_CPU_GROUP, constraints.largest_group, max(16, _power_of_two(prod(sizes) // (2 * target.compute_units))))


def _merit(local: Sizes, constraints: GroupConstraints) -> tuple[float, ...]:
    size = prod(local)
    if constraints.target.is_cpu:
        return (min(local[0], 256) * (1.0 if local[0] % 8 == 0 else 0.7), size, local[0])
    rows = 1.0 if local[0] % _WARP == 0 else 0.6 + 0.3 * min(local[0], _WARP) / _WARP
    # Among equals, a tile some rows high lets a stencil share what it loads.
    return (_busy_lanes(local) * rows * min(size, _GPU_GROUP // 2), size, -abs(log2(local[0]) - 6))


def _busy_lanes(local: Sizes) -> float:
    """The share of a group's warps that its work-items fill."""
    return prod(local) / (-(-prod(local) // _WARP) * _WARP)


def _is_good(local: Sizes, sizes: Sizes, constraints: GroupConstraints) -> bool:
    aim = _aim(sizes, constraints)
    if constraints.target.is_cpu:
        return local[0] >= min(sizes[0], aim // 2, 64) and prod(local) >= min(aim // 2, 64)
    return (local[0] % _WARP == 0 or sizes[0] < 8 * _WARP) and prod(local) >= aim // 2


def _combinations(divisors: list[list[int]], most: int) -> Iterator[Sizes]:
    if not divisors:
        yield ()
        return
    for size in divisors[0]:
        if size <= most:
            yield from ((size, *rest) for rest in _combinations(divisors[1:], most // size))


def _power_of_two(number: int) -> int:
    return 1 << max(0, number.bit_length() - 1)


def _with(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])
