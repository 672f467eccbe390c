"""Whether fusing gains. Times are in microseconds."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.ir.target import Target
from pipeline.planner.fusion.stages import Stage, are_connected

LAUNCH = 10
# Less than this does not repay the fused kernel's making, in a plan that runs once and in one that runs many times.
LEAST_SAVING = {False: 2000, True: 50}
LEAST_SHARE = 0.1  # of the time apart: the model is too rough to trust with less
LEAST_ITEMS_TO_RECOMPUTE = 1 << 20  # in a smaller range, the slow work-items at the edges decide the time
MOST_EDGE_INSTANCES = 160  # kernels that one work-item at an edge runs; the compiler may write out each
CPUS_LOSE_VECTORS = True  # to a loop, an atomic or the code for edges, and then all the stages are slower

# How a GPU's work-item keeps several loads in flight.
ELEMENTS_AN_ITEM = 4
CPU_ELEMENTS_AN_ITEM = 1  # its compiler makes vectors of neighbouring work-items by itself
LEAST_ITEMS_A_UNIT = 8192  # with fewer, one element to an item is needed to fill the device
MOST_STREAMING_WEIGHT = 400
GROUP = 256
GROUP_WIDTH = 64  # in a range of several dimensions

_MOST_BYTES_AN_ITEM = 64
_CORES_THAT_FILL_MEMORY = 8


def launch_time(target: Target, nbytes: float, operations: float) -> float:
    units = target.compute_units
    if target.is_cpu:
        return LAUNCH + nbytes / (8_000 * min(units, _CORES_THAT_FILL_MEMORY)) + operations / (16_000 * units)
    return LAUNCH + max(nbytes / (20_000 * units), operations / (150_000 * units))


def bytes_reached(span: tuple[int, int], items: int) -> int:
    return min(span[1] - span[0], items * _MOST_BYTES_AN_ITEM)


def bytes_moved(stage: Stage) -> int:
    parameters = stage.launch.kernel.parameters
    return sum(
        bytes_reached(each.span, stage.items) * (parameters[position].may_read + parameters[position].may_write)
        for position, each in stage.bindings.items()
    )


def best_saving(stages: Sequence[Stage], target: Target) -> float:
    """The most that fusing the first few could save, as far as shows without a look at the kernels."""
    for count in range(len(stages), 1, -1):
        if are_connected(stages[:count]):
            times = [launch_time(target, bytes_moved(stage), 0) for stage in stages[:count]]
            return sum(times) - min(times)
    return 0


def settings() -> list[object]:
    """What a cached verdict rests on, should a caller change one."""
    return [(name, value) for name, value in globals().items() if name.isupper()]
