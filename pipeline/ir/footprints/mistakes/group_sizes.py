"""Work-groups of a size that the kernel was not written for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pipeline.diagnostics import Note
from pipeline.ir.footprints.accesses import MemoryAccess, accesses_of
from pipeline.ir.footprints.coverage import must_touch, writes_all
from pipeline.ir.footprints.launch import BoundLaunch, KernelLaunch, KernelMistake
from pipeline.ir.footprints.mistakes.overruns import overrun_mistakes
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.ir.footprints.sets.queries import answer

# Where `local` is left out, the planner aims at this many work-items, in rows as wide as a GPU or a CPU likes them.
_USUAL_GROUP = 256
_USUAL_WIDTHS = (64, 256)


def group_size_mistakes(bound: BoundLaunch) -> Iterator[KernelMistake]:
    launch = bound.launch
    if launch.kernel.splittable or bound.is_inner_pass:
        return
    if launch.local_size:
        yield from _holes(bound)
    elif bound.leaves_local_out:
        yield from with_usual_groups(bound, lambda each: next(overrun_mistakes(each), None) or next(_holes(each), None))


def with_usual_groups(
    bound: BoundLaunch, first_mistake: Callable[[BoundLaunch], KernelMistake | None]
) -> Iterator[KernelMistake]:
    """What goes wrong on either kind of device. It is not certain, since tuning may choose another size."""
    launch = bound.launch
    powers_only = any(each.space == "local" for each in accesses_of(launch.kernel.footprint).storages)
    found = []
    for local in dict.fromkeys(_usual_group(launch.global_size, width, powers_only) for width in _USUAL_WIDTHS):
        mistake = first_mistake(bound._replace(launch=launch._replace(local_size=local)))
        if mistake is None or mistake.code in bound.allowed:
            return
        found.append((local, mistake))
    local, mistake = found[0]
    message = f"local is left out, so work-groups may be of {_shown(local)}, and then {mistake.message}"
    remedy = mistake.help if mistake.code == "group-size" else "give local the size that the kernel was written for"
    yield KernelMistake("group-size", "warning", message, remedy, mistake.notes)


def _usual_group(sizes: Sequence[int], width: int, powers_only: bool) -> tuple[int, ...]:
    def largest(size: int, most: int) -> int:
        return max(n for n in range(1, most + 1) if size % n == 0 and not (powers_only and n & (n - 1)))

    room, others = _USUAL_GROUP // largest(sizes[0], width), []
    for size in sizes[1:]:
        others.append(largest(size, room))
        room //= others[-1]
    widest = _USUAL_GROUP
    for size in others:
        widest //= size
    return largest(sizes[0], widest), *others


def _holes(bound: BoundLaunch) -> Iterator[KernelMistake]:
    """An element that is surely left out, of a buffer that the same range would fill with groups of another size."""
    launch = bound.launch
    for parameter in launch.kernel.parameters:
        name, argument = parameter.name, bound.arguments.get(parameter.name)
        if not (parameter.may_write and parameter.type and argument and argument.buffer and argument.nbytes):
            continue
        for local, access in _sizes_written_for(launch, name).items():
            if not writes_all(launch._replace(local_size=local), name, argument.nbytes):
                continue
            runs = [each for each in must_touch(launch, name, reads=False) if each.start <= 0]
            byte = max((run.start + run.length for run in runs), default=0)
            if byte < argument.nbytes and _is_never_written(launch, name, byte) and access.location:
                index = byte // parameter.type.itemsize
                yield KernelMistake(
                    "group-size",
                    "warning",
                    f"{launch.kernel.name} leaves holes in {argument.label}: with work-groups of "
                    f"{_shown(launch.local_size or ())}, no work-item writes {name}[{index}]",
                    f"set local = {_shown(local)}, with which this range writes all of it",
                    (Note(access.location, f"this index is written for work-groups of {_shown(local)}"),),
                    key="local" if not bound.leaves_local_out else "kernel",
                )
                return


def _sizes_written_for(launch: KernelLaunch, storage: str) -> dict[tuple[int, ...], MemoryAccess]:
    """Other group sizes, with which a store's index would run on from one group to the next."""
    assert launch.local_size
    executions, found = Executions(launch, only_certain=True), {}
    for access in (each for each in executions.traced.of(storage) if each.writes):
        for cell, offset in executions.of(access):
            local = list(launch.local_size)
            for axis, size in enumerate(launch.global_size):
                group, stride = answer("group_id", axis, cell).terms, offset.coefficient(axis)
                if len(group) == 1 and group[0][0] != axis and stride:
                    more, rest = divmod(offset.coefficient(group[0][0]), stride)
                    if not rest and (meant := local[axis] + more) > 1 and size % meant == 0:
                        local[axis] = meant
            if tuple(local) != launch.local_size:
                found[tuple(local)] = access
    return found


def _is_never_written(launch: KernelLaunch, storage: str, byte: int) -> bool:
    executions = Executions(launch)
    return executions.traced.follows(storage) and not any(
        cell.between(offset, byte - access.size + 1, byte)
        for access in executions.traced.of(storage)
        if access.writes
        for cell, offset in executions.of(access)
    )


def _shown(local: Sequence[int]) -> str:
    return str(local[0] if len(local) == 1 else list(local))
