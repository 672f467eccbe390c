"""How a length is split into passes and stages, and how many lines go into a tile."""

from __future__ import annotations

from functools import cache
from math import isqrt

from pipeline.frontend.resolve.compute.fourier.templates import GroupTile, VectorTile
from pipeline.ir.target import Target

LARGEST_PRIME = 31  # that has a butterfly of its own

_GROUP_RADIX, _SHORT_RADIX = 16, 4
_GROUP_ITEMS = 256
_ROW_GROUP_ITEMS = 128  # enough where each line is contiguous
_GROUP_TILE_BYTES = 32 << 10
_SECTOR_BYTES = 32  # the least that a tile takes side by side from a strided axis
_BANKS = 16  # of local memory, counted in eight bytes

_VECTOR_RADIX = 8
_VECTOR_TILE_BYTES = 256 << 10
_CACHE_LINE_BYTES = 64


def has_small_primes(length: int, largest: int = LARGEST_PRIME) -> bool:
    for prime in range(2, largest + 1):
        while length % prime == 0:
            length //= prime
    return length == 1


def fast_length(least: int) -> int:
    """The next product of twos, threes and fives."""
    odd = (3**threes * 5**fives for threes in range(least.bit_length() + 1) for fives in range(least.bit_length() + 1))
    return int(min(factor << (-(-least // factor) - 1).bit_length() for factor in odd))


@cache
def factors(length: int, most: int) -> tuple[int, ...]:
    """The fewest factors of up to `most`, as even as can be, from the largest down. A larger prime stands alone."""
    if length <= most:
        return (length,)
    small = [each for each in range(2, min(most, isqrt(length)) + 1) if length % each == 0]
    if not small:
        small = [each for each in range(2, LARGEST_PRIME + 1) if length % each == 0 and each < length][:1]
    choices = [tuple(sorted((each, *factors(length // each, most)), reverse=True)) for each in small]
    return min(choices, key=lambda choice: (len(choice), choice), default=(length,))


class Tiling:
    """The limits of one device, for complex numbers of `itemsize` bytes."""

    def __init__(self, target: Target, itemsize: int) -> None:
        self._itemsize = itemsize
        self._in_vectors = target.is_cpu and not target.cuts_loops_short
        self._items = min(_GROUP_ITEMS, target.max_work_group_size, target.max_work_item_sizes[0])
        # Mesa counts local memory twice, so a device that has only 32 KiB is asked for half of it at most.
        local = target.local_mem_size // (2 if target.local_mem_size <= 1 << 15 else 1)
        # A group's tile is padded by up to a quarter.
        room = min(_VECTOR_TILE_BYTES, local) if self._in_vectors else min(_GROUP_TILE_BYTES, local * 3 // 4)
        self._elements = room // itemsize

    def passes(self, length: int, is_strided: bool) -> tuple[int, ...]:
        """The length that each pass transforms."""
        return (length,) if length <= self._longest(is_strided) else factors(length, self._longest(True))

    def _longest(self, is_strided: bool) -> int:
        if self._in_vectors:
            return self._elements * self._itemsize // _CACHE_LINE_BYTES
        whole = min(self._elements, self._items * _GROUP_RADIX)
        return max(_GROUP_RADIX, whole * self._itemsize // _SECTOR_BYTES if is_strided else whole)

    def radices(self, length: int) -> tuple[int, ...]:
        if self._in_vectors:
            return factors(length, _VECTOR_RADIX)
        # Work-items that each had a whole line would load far apart.
        most = _GROUP_RADIX if length > _GROUP_RADIX else _SHORT_RADIX
        # The first stage writes at a stride of its radix. These two kinds keep clear of bank conflicts.
        return tuple(sorted(factors(length, most), key=lambda radix: (radix != 16, radix % 2 == 0)))

    def tile(self, length: int, loads_across: bool, stores_across: bool) -> GroupTile | VectorTile:
        if self._in_vectors:
            return VectorTile(_CACHE_LINE_BYTES // self._itemsize)
        radices = self.radices(length)
        butterflies = length // max(radices)
        is_strided = loads_across or stores_across
        most = max(1, self._items // (_SECTOR_BYTES // self._itemsize if is_strided else 1))
        items = -(-butterflies // -(-butterflies // most))
        group = self._items if is_strided else min(self._items, _ROW_GROUP_ITEMS)
        lines = max(1, min(group // items, self._elements // length))
        lines = 1 << (lines.bit_length() - 1) if is_strided else lines
        # The gaps make the stride of the first stage's stores odd.
        run = radices[0] if radices[0] % 2 == 0 and radices[0] >= 6 and len(radices) > 1 else 0
        pitch = length + length // run if run else length
        # Lines that neighbouring work-items reach together start in different banks.
        if items == 1 or (loads_across and lines >= _BANKS):
            padded = pitch | 1
        else:
            padded = pitch + ((_BANKS // lines if loads_across else items) - pitch) % _BANKS
        is_affordable = lines > 1 and lines * padded <= self._elements * 5 // 4
        return GroupTile(lines, items, loads_across, stores_across, run, padded if is_affordable else pitch)
