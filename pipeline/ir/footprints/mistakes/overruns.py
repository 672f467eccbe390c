"""Accesses that are certain to be out of bounds."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.diagnostics import Note, counted
from pipeline.ir.footprints.bounds import certain_overruns
from pipeline.ir.footprints.launch import BoundLaunch, KernelMistake, work_item_text


def overrun_mistakes(bound: BoundLaunch) -> Iterator[KernelMistake]:
    sizes = {name: each.nbytes for name, each in bound.arguments.items() if each.nbytes is not None and each.buffer}
    for overrun in certain_overruns(bound.launch, sizes):
        verb, name = "writes" if overrun.writes else "reads", overrun.parameter
        size = counted(overrun.count, "element")
        yield KernelMistake(
            "out-of-bounds",
            "error",
            f"{bound.launch.kernel.name} {verb} {name}[{overrun.index}], but {bound.arguments[name].label} has {size}",
            "make the buffer larger or the range smaller, or guard the index in the kernel",
            (Note(overrun.location, f"{work_item_text(overrun.work_item)} {verb} it here"),),
            parameter=name,
        )
