"""Accesses that are certain to be out of bounds."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.diagnostics import Note, counted
from pipeline.ir.footprints.accesses import accesses_of
from pipeline.ir.footprints.bounds import certain_overruns
from pipeline.ir.footprints.launch import BoundLaunch, KernelMistake, work_item_text


def overrun_mistakes(bound: BoundLaunch) -> Iterator[KernelMistake]:
    kernel = bound.launch.kernel
    declared = {each.name: each for each in accesses_of(kernel.footprint).storages if each.nbytes}
    sizes = {name: each.nbytes for name, each in (declared | dict(bound.arguments)).items() if each.nbytes is not None}
    for overrun in certain_overruns(bound.launch, sizes):
        verb, name = "writes" if overrun.writes else "reads", overrun.parameter
        size, argument = counted(overrun.count, "element"), bound.arguments.get(name)
        if argument is None:
            fact = f"that {declared[name].space} array has {size}"
            remedy = "make the array larger or guard the index, or give local the size that the kernel was written for"
        elif argument.buffer is None:
            fact = f"{name} is given {size} of local memory"
            remedy = 'give it more, as in { local = "local_size[0]" }, or make the work-group smaller'
        else:
            fact = f"{argument.label} has {size}"
            remedy = "make the buffer larger or the range smaller, or guard the index in the kernel"
        if overrun.index < 0 and not (argument and argument.buffer):
            remedy = "guard the index, or give local the size that the kernel was written for"
        yield KernelMistake(
            "out-of-bounds",
            "error",
            f"{kernel.name} {verb} {name.partition('#')[0]}[{overrun.index}], but {fact}",
            remedy,
            (Note(overrun.location, f"{work_item_text(overrun.work_item)} {verb} it here"),),
            parameter=name,
        )
