"""What the resolver asks. Answers are stored, so a second check runs nothing."""

from __future__ import annotations

from pipeline.ir.footprints.launch import BoundLaunch, KernelMistake
from pipeline.ir.footprints.verdicts import stored_answer


def rehearsed_mistakes(bound: BoundLaunch) -> list[KernelMistake]:
    launch, footprint = bound.launch, bound.launch.kernel.footprint
    if footprint is None or (code := footprint.module) is None:
        return []

    def work_out() -> list[KernelMistake]:
        from pipeline.ir.rehearsal.messages import mistakes_in

        return mistakes_in(bound, code.get())

    found = stored_answer(("rehearsal", footprint.key, launch[1:], bound[1:]), work_out)
    return [mistake for mistake in found if mistake.code not in bound.allowed]
