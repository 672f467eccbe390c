"""A launch's hazards in the spec's own words."""

from __future__ import annotations

from pipeline.diagnostics import Location, Note, counted
from pipeline.ir.footprints.launch import BoundLaunch, KernelMistake, work_item_text
from pipeline.ir.footprints.mistakes.group_sizes import with_usual_groups
from pipeline.ir.kernel.nodes import Module
from pipeline.ir.rehearsal.records import Binding, Divergence, Hazard, Race, Staging, StrayAccess, Touch, UnwrittenRead
from pipeline.ir.rehearsal.run import rehearse

_WITH_BARRIER = "put a barrier between the two, or give each work-item a place of its own"


def mistakes_in(bound: BoundLaunch, module: Module) -> list[KernelMistake]:
    found, kernel = _rehearsed(bound, module), bound.launch.kernel
    if found or not bound.leaves_local_out or kernel.splittable or kernel.required_local:
        return found
    return list(with_usual_groups(bound, lambda chosen: next(iter(_rehearsed(chosen, module)), None)))


def _rehearsed(bound: BoundLaunch, module: Module) -> list[KernelMistake]:
    hazards = rehearse(module, bound.launch.kernel.name, _staging(bound))
    # An overrun may well be the cause of all else.
    strays: list[Hazard] = [each for each in hazards if isinstance(each, StrayAccess)]
    return [_mistake(bound, each) for each in ("out-of-bounds" not in bound.allowed and strays) or hazards]


def _staging(bound: BoundLaunch) -> Staging:
    launch, numbers, pointers = bound.launch, dict[object, int](), {}
    for name, memory in bound.arguments.items():
        is_placed = memory.buffer is not None and memory.start is not None
        number = numbers.setdefault(memory.buffer if is_placed else (name,), len(numbers))
        pointers[name] = Binding(number, memory.start or 0, memory.nbytes)
    scalars = {name: value for name, value in launch.scalars.items() if isinstance(value, int)}
    return Staging(launch.global_size, launch.local_size, launch.offset, scalars, pointers)


def _mistake(bound: BoundLaunch, hazard: Hazard) -> KernelMistake:
    kernel = bound.launch.kernel.name
    match hazard:
        case Race():
            return _race(bound, hazard)
        case Divergence(reaches, misses, has_returned, location):
            fate = "has returned" if has_returned else "does not"
            return KernelMistake(
                "barrier-divergence",
                "warning",
                f"only some work-items of a group reach a barrier in {kernel}",
                "every work-item of a group must reach it: guard the loads and stores instead, and keep it outside",
                _note(location, f"{work_item_text(reaches)} waits here, but {work_item_text(misses)} {fate}"),
            )
        case UnwrittenRead(read, store):
            return KernelMistake(
                "unwritten-local",
                "warning",
                f"{kernel} reads {_element(read)}, which is local memory that nothing has written",
                "write every element that is read, or give local the size that the kernel was written for",
                _touch_note(read) + _note(store.location, f"the value reaches {_element(store)} here"),
                parameter=read.storage,
            )
        case StrayAccess(touch, position, length):
            memory = bound.arguments.get(touch.storage)
            holder = memory.label if memory else "that array"
            return KernelMistake(
                "out-of-bounds",
                "error",
                f"{kernel} {_verb(touch)} {touch.storage}[{position}], but {holder} has {counted(length, 'element')}",
                "make it larger or the range smaller, or guard the index in the kernel",
                _note(touch.location, f"{work_item_text(touch.work_item)} {_verb(touch)} it here"),
                parameter=touch.storage,
            )


def _race(bound: BoundLaunch, race: Race) -> KernelMistake:
    write, other = race.write, race.other
    how = "they store different values" if other.writes else "one reads what the other writes"
    memory = bound.arguments.get(write.storage)
    if write.storage != other.storage and memory:
        how += f", since {memory.label} is given as both {other.storage} and {write.storage}"
        remedy = "use two buffers, and swap them if the result is to replace the input"
    elif race.in_one_group:
        remedy = _WITH_BARRIER
    else:
        remedy = "check the index and its guard; else write to a second buffer, or use an atomic"
    return KernelMistake(
        "race",
        "warning",
        f"two work-items of {bound.launch.kernel.name} race on {_element(write)}: {how}",
        remedy,
        _touch_note(write) + _touch_note(other),
        parameter=write.storage,
    )


def _element(touch: Touch) -> str:
    return touch.storage + touch.subscript


def _verb(touch: Touch) -> str:
    return "writes" if touch.writes else "reads"


def _touch_note(touch: Touch) -> tuple[Note, ...]:
    return _note(touch.location, f"{work_item_text(touch.work_item)} {_verb(touch)} {_element(touch)} here")


def _note(location: Location | None, text: str) -> tuple[Note, ...]:
    return (Note(location, text),) if location else ()
