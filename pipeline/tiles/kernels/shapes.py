"""Other shapes for a launch's buffers, in which its work-items go through all of them in step.

A kernel sees only bytes. One that halves a picture takes four elements for each that it gives, so its buffers have
rows to match if the source is taken as four columns. This too is a guess, for which the reaches are then proved.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from fractions import Fraction
from math import gcd, lcm, prod

from pipeline.ir.footprints.bounds import is_in_bounds
from pipeline.ir.footprints.sets.affine import OutOfSteps
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.support.dtypes import Shape
from pipeline.tiles.kernels.digits import slopes_of
from pipeline.tiles.kernels.questions import BoundArray, LaunchFacts, PlacedArray


def shapes_in_step(facts: LaunchFacts, placed: Mapping[int, PlacedArray]) -> dict[str, Shape]:
    """For those of these arrays that the work-items move through. A shape may leave out an end that is never read."""
    try:
        paces = _paces(facts, placed)
    except OutOfSteps:
        return {}
    ids = lcm(*(pace.denominator for pace in paces.values()))
    rows = {number: int(pace * ids) for number, pace in paces.items()}
    common = gcd(*rows.values())
    # The rows are as long as they can be, if each is to divide its array.
    needed = (row // gcd(row, prod(facts.arrays[number].shape)) for number, row in rows.items())
    divisor = lcm(*(gcd(each, common) for each in needed))
    shapes: dict[str, Shape] = {}
    for number, array in ((number, facts.arrays[number]) for number in rows):
        row = rows[number] // divisor
        length, rest = divmod(prod(array.shape), row)
        name, skipped = placed[number]
        if rest and not _only_reads_the_start(facts, array, length * row * array.itemsize - skipped * array.stride(0)):
            return {}
        shapes[name] = (length, row) if row > 1 else (length,)
    return shapes


def _paces(facts: LaunchFacts, numbers: Collection[int]) -> dict[int, Fraction]:
    """In elements for each id, along the dimension that takes the longest steps."""
    executions, slopes = Executions(facts.launch), {}
    dimensions = [number for number, size in enumerate(facts.sizes) if size > facts.granule(number)]
    for number in numbers:
        accesses = (access for name, _ in facts.arrays[number].starts for access in executions.traced.of(name))
        slopes[number] = slopes_of([case for access in accesses for case in executions.of(access)], dimensions)
    outer = max(dimensions, key=lambda n: max((own.get(n, 0) for own in slopes.values()), default=0), default=0)
    return {n: own[outer] / facts.arrays[n].itemsize for n, own in slopes.items() if own.get(outer, 0) > 0}


def _only_reads_the_start(facts: LaunchFacts, array: BoundArray, nbytes: int) -> bool:
    return all(
        not any(access.writes for access in facts.code.traced.of(name))
        and is_in_bounds(facts.launch, name, nbytes - start)
        for name, start in array.starts
    )
